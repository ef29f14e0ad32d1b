"""Hide the lines on which test runners other than pytest report that a test started or passed."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import pairwise

from capsule_core.rules import Draft, has_test_count, pattern, reports_problem
from capsule_plugins.profiles.runners.verdict import verdict

# unittest and cargo, TAP, jest, go.
_SKIPPED = pattern(r"\.\.\. (?:skipped|ignored|expected failure)| # (?i:skip|todo)\b|(?:○ skipped|--- SKIP:) ")
_TAP_DETAIL = pattern(r" +(?:---|\.\.\.|duration_ms: [\d.]+|type: '\w+'|1\.\.\d+)$")
_FEW_TESTS = 10
_FEW_PACKAGES = 20
_PASSING = "passing tests"
_DURATION = pattern(r"(?<![\w.])(\d{1,9}(?:\.\d+)?) ?(m?)s(?:ec)?\b")
_TAP_DURATION = pattern(r" +duration_ms: (\d{1,9})")
# A warning, a retry, or words in brackets at the end of the line.
_REMARK = pattern(r"(?i:warn(?:ing)?:|\bflaky\b|\bretr(?:y|ied|ies) ?[x#]?\d)| \([^()]*?[a-z]{3} [^()]*+\)$")
_END_CHARS = 80
_SLOW_SECONDS = 0.25
_TIMES_THE_MEDIAN = 5
_MOST_SLOW = 3
_MOST_REMARKS = 5


def apply(draft: Draft, kinds: Mapping[int, str]) -> None:
    """Hide passing tests and progress, where there are many. *kinds* is what the rule files make of each line."""
    found: dict[str, list[int]] = defaultdict(list)
    for index, kind in kinds.items():
        if not _SKIPPED.search(line := draft.lines[index]) and not (kind == "passed" and has_test_count(line)):
            found[kind].append(index)
    passed, started = found["passed"], found["started"]
    if found["examples"]:
        _hide_doctests(draft)
    if len(found["packages"]) > _FEW_PACKAGES:
        draft.keep(_notable(draft.lines, found["packages"]))
        draft.hide(found["packages"], "packages that passed or have no tests")
    if len(found["progress"]) > 2:
        draft.hide(found["progress"], "progress")
    if len(passed) > _FEW_TESTS or min(len(passed), len(started)) > _FEW_TESTS // 2:
        draft.keep(_notable(draft.lines, passed))
        if verdict(draft.lines) is None:
            # With no totals, these may be a script's steps, or a run that was cut short: how far did it get?
            draft.keep((passed[0], passed[-1]))
        draft.hide(passed, _PASSING)
        _hide_tap_details(draft)
        if "\n# pass  " in draft.text:
            started += _tape_titles(draft)
        _hide_starts(draft, sorted(started))


def _hide_doctests(draft: Draft) -> None:
    """Hide the examples that `doctest -v` announces. It prints one again if it fails."""
    in_example = False
    for index, line in draft.open_lines():
        in_example = line == "Trying:" or (in_example and (line == "ok" or line.startswith(("Expecting", "    "))))
        if in_example:
            draft.hide([index], "examples tried")


def _tape_titles(draft: Draft) -> list[int]:
    """Find the titles over tape's hidden tests. Other TAP producers use such comments for what a test printed."""
    titles = [index for index, line in draft.open_lines() if line.startswith("# ")]
    return [start for start, end in pairwise(titles) if all(i in draft.hidden for i in range(start + 1, end))]


def _hide_tap_details(draft: Draft) -> None:
    if "duration_ms" in draft.text:
        for index, line in draft.open_lines():
            if _TAP_DETAIL.match(line) and index - 1 in draft.hidden:
                draft.hide([index], _PASSING)


def _hide_starts(draft: Draft, started: list[int]) -> None:
    """Hide the line that announces a test, unless the test printed something or never ended."""
    lines = draft.lines
    for index in reversed(started):
        after = index + 2 if index + 1 < len(lines) and not lines[index + 1] else index + 1
        following = lines[after].lstrip() if after < len(lines) else ""
        if after in draft.hidden or following.startswith(("--- FAIL", "not ok", "--- SKIP", "=== RUN")):
            draft.hide([index], _PASSING)


def _notable(lines: Sequence[str], passed: Sequence[int]) -> list[int]:
    """Pick the passing tests that are worth a look: the slow ones, and those with a remark or output."""
    seconds = {index: _seconds(lines, index) for index in passed}
    ranked = sorted(passed, key=seconds.__getitem__)
    least = max(_SLOW_SECONDS, _TIMES_THE_MEDIAN * seconds[ranked[len(ranked) // 2]])
    slow = [index for index in ranked[-_MOST_SLOW:] if seconds[index] >= least]
    remarks = [index for index in passed if _REMARK.search(lines[index][-_END_CHARS:])]
    # An unindented line between two indented passes was printed by the second test.
    printed = [
        index
        for before, index in pairwise(passed)
        if index == before + 2 and _is_printed(lines[index - 1], lines[index])
    ]
    return [*slow, *(index for few in (remarks, printed) if len(few) <= _MOST_REMARKS for index in few)]


def _is_printed(line: str, result: str) -> bool:
    return line[:1].isalnum() and result[:1].isspace() and not reports_problem(line)


def _seconds(lines: Sequence[str], index: int) -> float:
    """Give the time that a test took, or 0 if the runner does not say."""
    if index + 2 < len(lines) and (detail := _TAP_DURATION.match(lines[index + 2])):
        return int(detail[1]) / 1000
    times = _DURATION.findall(lines[index][-_END_CHARS:])
    return float(times[-1][0]) / (1000 if times[-1][1] else 1) if times else 0
