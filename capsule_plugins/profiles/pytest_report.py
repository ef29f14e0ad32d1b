"""pytest's report: its sections, progress, warnings and the short summary."""

import re
from collections.abc import Iterator
from itertools import pairwise

from capsule_core.rules import pattern
from capsule_plugins.profiles.draft import Draft
from capsule_plugins.profiles.failures import hide_repeated_skips
from capsule_plugins.profiles.pytest_failures import fold_failures
from capsule_plugins.profiles.wording import is_tally, is_trouble

_SECTION = pattern(r"={1,200} (.{1,200}?) =+$")
_PREAMBLE = pattern(r"(?:rootdir|configfile|cachedir|plugins|testpaths|asyncio|benchmark): |hypothesis profile ")
_PROGRESS = pattern(r"(?:\S+\.\w+ )?([.sxXFE]++) *+\[ *\d+%\]$")
_PASSED = pattern(r"(?:\[gw\d+\] \[ *\d+%\] )?(?:PASSED \S+::|(?=\S+::).* PASSED *+(?:\[ *\d+%\])?$)")
_NOT_RUN = pattern(r" (?:SKIPPED|XFAIL)\b(.{0,200}?) *+(?:\[ *\d+%\])?$")
_FAILED = pattern(r" (?:FAILED|ERROR) *+\[ *\d+%\]$")
_WARNING = pattern(r"  \S+:\d+: (\w+: .*)")
_FEW_TESTS = 8
_MOST_SUMMARY_LINES = 50


def fold(draft: Draft) -> bool:
    sections = list(_sections(draft))
    if len(sections) == 1 and "pytest" not in draft.capture.programs and "%]\n" not in draft.text:
        return False
    for title, span in sections:
        if title == "test session starts":
            _fold_progress(draft, span)
        elif title in ("FAILURES", "ERRORS"):
            fold_failures(draft, span)
        elif title.startswith("warnings summary"):
            _fold_warnings(draft, span)
        elif title == "short test summary info":
            _fold_summary(draft, span)
        elif is_tally(title) or " error" in title:
            draft.keep([span.start - 1], essential=True)
        elif not title and draft.capture.kinds == {"other"}:
            # `-q` prints no first heading, and `| tail` can start anywhere.
            _fold_progress(draft, span)
            if any(draft.lines[index].startswith("E  ") for index in span):
                fold_failures(draft, span)
    return bool(draft.hidden or draft.essential)


def _sections(draft: Draft) -> Iterator[tuple[str, range]]:
    title, start = "", 0
    for index, line in draft.open_lines():
        if line[0] == "=" and (heading := _SECTION.match(line)):
            yield title, range(start, index)
            title, start = heading[1], index + 1
    yield title, range(start, len(draft.lines))


def _fold_progress(draft: Draft, span: range) -> None:
    lines = draft.lines
    named_later = "short test summary info" in draft.text
    # Marks of failure are all that is left of a run that was killed before its report.
    reported = named_later or "= FAILURES =" in draft.text
    passed: list[int] = []
    reasons: dict[int, str] = {}
    for index in span:
        line = lines[index]
        if span.start and _PREAMBLE.match(line):
            draft.hide([index], "session header")
        elif progress := _PROGRESS.match(line):
            if reported or not set(progress[1]) & {"F", "E"}:
                draft.hide([index], "progress")
        elif "::" not in line:
            continue
        elif _PASSED.match(line):
            passed.append(index)
        elif named_later and _FAILED.search(line):
            draft.hide([index], "results repeated below")
        elif not_run := _NOT_RUN.search(line):
            reasons[index] = not_run[1]
    if "- live log " in draft.text:
        _hide_quiet_logs(draft, span)
    hide_repeated_skips(draft, _uncut(reasons))
    if len(passed) > _FEW_TESTS:
        draft.hide(passed, "passing tests")
        # With xdist, each test is also announced by its bare name.
        names = {lines[index].rstrip().partition(" PASSED ")[2] for index in passed} - {""}
        draft.hide((index for index in span if names and lines[index].rstrip() in names), "passing tests")


def _hide_quiet_logs(draft: Draft, span: range) -> None:
    """With `log_cli`, a test's log stands between its name and its result. That of a pass stays if it warns."""
    lines = draft.lines
    starts = [index for index in span[:-1] if "::" in lines[index] and "- live log " in lines[index + 1]]
    for start, limit in pairwise([*starts, span.stop] if len(starts) > _FEW_TESTS else ()):
        end = next((index for index in range(start, limit) if lines[index].startswith("PASSED ")), start)
        if end > start and not any(map(is_trouble, lines[start + 1 : end])):
            draft.hide(range(start, end + 1), "passing tests and their logs")


def _uncut(reasons: dict[int, str]) -> dict[int, str]:
    """pytest cuts a reason to the width that the test's name leaves. Give each as the first that it may be."""
    firsts: dict[str, str] = {}
    whole: dict[str, str] = {}
    for reason in dict.fromkeys(reasons.values()):
        start = reason.removesuffix("...)")
        whole[reason] = firsts.get(start, reason)
        for length in range(len(start) + 1):
            firsts.setdefault(start[:length], whole[reason])
    return {index: whole[reason] for index, reason in reasons.items()}


def _fold_warnings(draft: Draft, span: range) -> None:
    """Show each distinct warning once, with the last of the tests that are listed above it."""
    lines = draft.lines
    seen: set[str] = set()
    repeated = False
    for index in span:
        line = lines[index]
        if warning := _WARNING.match(line):
            repeated = warning[1] in seen
            seen.add(warning[1])
            if repeated:
                draft.hide([index], "repeated warnings")
        elif line.startswith("-- Docs: ") or re.match(r"\S+\.py(?:::|:\d+$|: \d+ warning)", line):
            following = _WARNING.match(lines[index + 1]) if index + 1 in span else None
            if not following or following[1] in seen:
                draft.hide([index], "repeated warnings" if repeated else "test names")
        elif repeated and line.startswith("  ") and (line in seen or _WARNING.match(lines[index - 1])):
            draft.hide([index], "repeated warnings")
        else:
            seen.add(line)


def _fold_summary(draft: Draft, span: range) -> None:
    lines = draft.lines
    passed = [index for index in span if lines[index].startswith("PASSED ")]
    if len(passed) > _FEW_TESTS:
        draft.hide(passed, "passing tests")
    failed = [index for index in span if lines[index].startswith(("FAILED ", "ERROR "))]
    if len(failed) > _MOST_SUMMARY_LINES:
        seen: set[tuple[str, str]] = set()
        for count, index in enumerate(failed):
            test, _, reason = lines[index].partition(" - ")
            # pytest cuts a reason to the width that the test's name leaves.
            kind = (test.partition("::")[0], reason[:8] if reason.endswith("...") else reason)
            if kind in seen and count >= _MOST_SUMMARY_LINES // 2:
                draft.hide([index], "more failed tests")
            seen.add(kind)
    draft.keep(failed)
    draft.keep((index for index in span[-3:] if is_tally(lines[index])), essential=True)
