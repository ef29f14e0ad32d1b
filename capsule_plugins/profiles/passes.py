"""Folds the lines on which test runners report that a test started, passed or was skipped."""

import re
from collections import defaultdict
from itertools import pairwise

from capsule_core.rules import pattern
from capsule_plugins.profiles.draft import Draft
from capsule_plugins.profiles.failures import hide_repeated_skips
from capsule_plugins.profiles.notable_passes import notable
from capsule_plugins.profiles.outcome import verdict
from capsule_plugins.profiles.wording import indent_of, is_tally, is_trouble

_PASSED = pattern(
    r"""\s*+(?:
        ok\ (?!\ *\t)                                         # TAP and its imitators; not Go's packages
      | [✓✔√]\                                                # jest, vitest, mocha, node, ava
      | ---\ PASS:\ | PASS(?::\ |\ +\S)                       # go, automake, jest's files, nextest
      | \[\ *(?:OK|PASS|PASSED)\ *\]\ (?!\d+\ test)           # GoogleTest and its imitators
      | \[INFO\]\ Tests\ run:\ \d+,\ Failures:\ 0,\ Errors:\ 0,.*\ in\  # surefire, for one class
      | \d+/\d+\ (?:Test\ +\#.*\ Passed|.*\ OK)\ +[\d.]+\ ?s  # ctest, meson
      | test_\w+\ ok$ | \S+\ =\ [\d.]+\ s\ =\ \.$             # sympy, minitest
    )""",
    re.VERBOSE,
)
# A result after dots or padding, perhaps with a time: unittest, cargo, prove, Gradle, Robot Framework, test-unit.
_PASSED_AT_END = pattern(
    r"(?:(?:\.\. ?|  \| |  \[?)(?:ok|OK|PASS|[Pp]assed)(?: \||\])?| PASSED|\t\.:)(?: +\(?[\d.]+ ?m?s?\)?)?$"
)
_END_CHARS = 30
_STARTED = pattern(
    r"\s*+(?:=== (?:RUN|PAUSE|CONT|NAME) |# Subtest: |\[ RUN +\] |Start +\d+: |\[INFO\] Running \S+$"
    r"|\[-{10}\]|test\w* \([\w.]+\)$)"
)
# unittest and cargo, TAP, jest, go. Whatever follows the mark is the reason.
_SKIPPED = pattern(r"\.\.\. ((?:skipped|ignored|expected failure).*)| # ((?i:skip|todo)\b.*)|(○ skipped|--- SKIP:) ")
_DOTS = pattern(r"\.{20,}(?: +\d+ / \d+ \( *\d+%\))?$")
_TAP_DETAIL = pattern(r" +(?:---|\.\.\.|duration_ms: [\d.]+|type: '\w+'|1\.\.\d+)$")
_GO_PACKAGE = pattern(r"ok  \t|\?   \t")
_RSPEC_END = pattern(r"\n\d+ examples, \d+ failures?")
_FEW_TESTS = 10
_FEW_PACKAGES = 20
_PASSING = "passing tests"


def fold(draft: Draft) -> bool:
    found: dict[str, list[int]] = defaultdict(list)
    for index, line in draft.open_lines():
        found[_sort_of(line)].append(index)
    passed, started = found["passed"], found["started"]
    if " examples, " in draft.text and _RSPEC_END.search(draft.text):
        passed += _rspec_examples(draft)
    before = len(draft.hidden)
    if "\nTrying:\n" in draft.text:
        _hide_doctests(draft)
    if len(found["package"]) > _FEW_PACKAGES:
        draft.keep(notable(draft.lines, found["package"]))
        draft.hide(found["package"], "packages that passed or have no tests")
    if len(found["dots"]) > 2:
        draft.hide(found["dots"], "progress")
    if len(passed) > _FEW_TESTS or min(len(passed), len(started)) > _FEW_TESTS // 2:
        draft.keep(notable(draft.lines, passed))
        if verdict(draft.lines) is None:
            # With no totals, these may be a script's steps, or a run that was cut short: how far did it get?
            draft.keep((passed[0], passed[-1]))
        draft.hide(passed, _PASSING)
        hide_repeated_skips(draft, {index: _reason(draft.lines[index]) for index in found["skipped"]})
        _hide_tap_details(draft)
        if "\n# pass  " in draft.text:
            started += _tape_titles(draft)
        _hide_starts(draft, sorted(started))
        _hide_headings(draft)
    return len(draft.hidden) > before


def _sort_of(line: str) -> str:
    if _reason(line):
        return "skipped"
    if (_PASSED_AT_END.search(line[-_END_CHARS:]) or _PASSED.match(line)) and not is_tally(line):
        return "passed"
    if _STARTED.match(line):
        return "started"
    if _GO_PACKAGE.match(line):
        return "package"
    return "dots" if _DOTS.match(line) else "other"


def _reason(line: str) -> str:
    """Why the test on this line was skipped, or nothing if it was not."""
    skip = _SKIPPED.search(line)
    return skip[skip.lastindex or 0] if skip else ""


def _rspec_examples(draft: Draft) -> list[int]:
    """RSpec's documentation format marks only what did not pass."""
    found: list[int] = []
    for index, line in enumerate(draft.lines):
        if line in ("Failures:", "Pending:") or line.startswith(("Finished in ", "Pending: ")):
            return found
        if line.startswith("  ") and "(FAILED - " not in line and "(PENDING" not in line and ":" not in line:
            found.append(index)
    return []


def _hide_doctests(draft: Draft) -> None:
    """`doctest -v` prints each example before it runs, and again if it fails."""
    in_example = False
    for index, line in draft.open_lines():
        in_example = line == "Trying:" or (in_example and (line == "ok" or line.startswith(("Expecting", "    "))))
        if in_example:
            draft.hide([index], "examples tried")


def _tape_titles(draft: Draft) -> list[int]:
    """tape writes each test's title as a comment, which other TAP producers use for what a test printed."""
    titles = [index for index, line in draft.open_lines() if line.startswith("# ")]
    return [start for start, end in pairwise(titles) if all(i in draft.hidden for i in range(start + 1, end))]


def _hide_tap_details(draft: Draft) -> None:
    if "duration_ms" in draft.text:
        for index, line in draft.open_lines():
            if _TAP_DETAIL.match(line) and index - 1 in draft.hidden:
                draft.hide([index], _PASSING)


def _hide_starts(draft: Draft, started: list[int]) -> None:
    """A start stays if its test printed something, or never ended."""
    lines = draft.lines
    for index in reversed(started):
        after = index + 1 + (index + 1 < len(lines) and not lines[index + 1])
        following = lines[after].lstrip() if after < len(lines) else ""
        if after in draft.hidden or following.startswith(("--- FAIL", "not ok", "--- SKIP", "=== RUN")):
            draft.hide([index], _PASSING)


def _hide_headings(draft: Draft) -> None:
    """Hide the title of a suite whose tests are all hidden."""
    lines = draft.lines
    shown_indent = 0
    for index in range(len(lines) - 2, -1, -1):
        line = lines[index]
        if index in draft.hidden or not line:
            continue
        indent = indent_of(line)
        over_passes = index + 1 in draft.hidden and indent_of(lines[index + 1]) == indent + 2
        if over_passes and 0 < indent >= shown_indent and _is_title(line):
            draft.hide([index], _PASSING)
        else:
            shown_indent = indent


def _is_title(line: str) -> bool:
    return not is_trouble(line) and line.lstrip()[:1] not in "✕×✗✖●○-" and not re.match(r" *\d+\) ", line)
