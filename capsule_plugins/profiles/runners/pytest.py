"""The rule for pytest's report: its progress, failures, warnings and short summary."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from capsule_core.rules import Draft, has_test_count, pattern, reports_problem
from capsule_plugins.profiles.lines import indent_of, is_library, may_hold, without_times
from capsule_plugins.profiles.runners.causes import Repeats, hide_repeated_skips

_CUES = ("%]\n", "\nE  ", "test session starts", "warnings summary")
_SECTION = pattern(r"={1,200} (.{1,200}?) =+$")
_PREAMBLE = pattern(r"(?:rootdir|configfile|cachedir|plugins|testpaths|asyncio|benchmark): |hypothesis profile ")
_PROGRESS = pattern(r"(?:\S+\.\w+ )?([.sxXFE]++) *+\[ *\d+%\]$")
_PASSED = pattern(r"(?:\[gw\d+\] \[ *\d+%\] )?(?:PASSED \S+::|(?=\S+::).* PASSED *+(?:\[ *\d+%\])?$)")
_NOT_RUN = pattern(r" (?:SKIPPED|XFAIL)\b(.{0,200}?) *+(?:\[ *\d+%\])?$")
_FAILED = pattern(r" (?:FAILED|ERROR) *+\[ *\d+%\]$")
_WARNING = pattern(r"  \S+:\d+: (\w+: .*)")
_FEW_TESTS = 8
_MOST_SUMMARY_LINES = 50
_TITLE = pattern(r"_+ ((?!_ ).+) _+$")
_CAPTURED = pattern(r"-+ (?:Captured|generated|coverage)")
# `a.py:3: in f`, `a.py:3: KeyError` or `a.py:3:`, perhaps with a drive letter.
_LOCATION = pattern(r"([^\s:]+(?::\\[^\s:]+)?:\d+):(?: in \S+| [\w.]+| ?)$")
_ARGUMENT = pattern(r"\w+ += ")
_FEW_CAUSES = 3
_TEST_LINES = 12
_SOURCE_LINES = 4


def apply(draft: Draft) -> None:
    """Shorten each section of the report."""
    if not may_hold(draft, _CUES):
        return
    sections = list(_sections(draft))
    if len(sections) == 1 and "pytest" not in draft.capture.programs and "%]\n" not in draft.text:
        return
    for title, span in sections:
        if title == "test session starts":
            _hide_progress(draft, span)
        elif title in ("FAILURES", "ERRORS"):
            _collapse_failures(draft, span)
        elif title.startswith("warnings summary"):
            _hide_repeated_warnings(draft, span)
        elif title == "short test summary info":
            _shorten_summary(draft, span)
        elif has_test_count(title) or " error" in title:
            draft.keep([span.start - 1], essential=True)
        elif not title and draft.capture.kinds == {"other"}:
            # `-q` prints no first heading, and `| tail` can start anywhere.
            _hide_progress(draft, span)
            if any(draft.lines[index].startswith("E  ") for index in span):
                _collapse_failures(draft, span)


def _sections(draft: Draft) -> Iterator[tuple[str, range]]:
    """Give the title and the lines of each section. What precedes the first has an empty title."""
    title, start = "", 0
    for index, line in draft.open_lines():
        if line[0] == "=" and (heading := _SECTION.match(line)):
            yield title, range(start, index)
            title, start = heading[1], index + 1
    yield title, range(start, len(draft.lines))


def _hide_progress(draft: Draft, span: range) -> None:
    """Hide the header, the progress lines and the passing tests."""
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
    """Hide the passing tests that `log_cli` prints with their logs, unless a log reports a problem."""
    lines = draft.lines
    starts = [index for index in span[:-1] if "::" in lines[index] and "- live log " in lines[index + 1]]
    for start, limit in pairwise([*starts, span.stop] if len(starts) > _FEW_TESTS else ()):
        end = next((index for index in range(start, limit) if lines[index].startswith("PASSED ")), start)
        if end > start and not any(map(reports_problem, lines[start + 1 : end])):
            draft.hide(range(start, end + 1), "passing tests and their logs")


def _uncut(reasons: dict[int, str]) -> dict[int, str]:
    """Match up the skip reasons that pytest has cut to different widths, and give each as the first of its kind."""
    firsts: dict[str, str] = {}
    whole: dict[str, str] = {}
    for reason in dict.fromkeys(reasons.values()):
        start = reason.removesuffix("...)")
        whole[reason] = firsts.get(start, reason)
        for length in range(len(start) + 1):
            firsts.setdefault(start[:length], whole[reason])
    return {index: whole[reason] for index, reason in reasons.items()}


def _hide_repeated_warnings(draft: Draft, span: range) -> None:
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


def _shorten_summary(draft: Draft, span: range) -> None:
    """Hide the summary's passes, and of very many failures those that repeat a file and a reason."""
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
    draft.keep((index for index in span[-3:] if has_test_count(lines[index])), essential=True)


def _collapse_failures(draft: Draft, span: range) -> None:
    """Show each cause of failure once, with the source that led to it."""
    lines = draft.lines
    titles = {i: title[1] for i in span if lines[i].startswith("_") and (title := _TITLE.match(lines[i]))}
    repeats = Repeats(draft, named_elsewhere="short test summary info" in draft.text)
    shown: set[str] = set()
    for start, end in pairwise([*sorted({span.start, *titles}), span.stop]):
        report_end = next((i for i in range(start, end) if _CAPTURED.match(lines[i])), end)
        report = range(start + 1 if start in titles else start, report_end)
        errors = [index for index in report if lines[index].startswith("E ")]
        if not errors:
            continue
        places = [(i, place[1]) for i in report if (place := _LOCATION.match(lines[i]))]
        own = [place for _, place in places if not is_library(place)]
        cause = tuple(without_times(lines[index][1:].strip()) for index in errors)
        # A bare `assert False` or `assert 1 == 0` says too little to tell two places apart.
        vague = sum(map(len, cause)) < 40
        first = repeats.first_of((cause, own[-1] if vague and own else ""), end)
        if first is None:
            draft.keep([start, *errors] if start in titles else errors, essential=True)
            _trim(draft, report, places, generous=repeats.causes <= _FEW_CAUSES)
            repeats.shown_places.update(own)
            shown.update(map(without_times, lines[start:end]))
            continue
        repeats.add(first, titles.get(start, ""), own)
        captured = range(report_end, end)
        known = {*errors, *(index for index, _ in places)}
        body = [i for i in report if i in known or _is_listing(lines[i]) or _is_import_hint(lines[i])]
        if all(without_times(lines[index]) in shown for index in captured):
            body += [start, *captured]
        else:
            # What this test printed is new, and has to stand under its own title.
            draft.keep([start])
            shown.update(map(without_times, lines[report_end:end]))
        draft.hide([*body, *(i for i in report if without_times(lines[i]) in shown)], "repeated failures")
    repeats.write_notes()


def _is_listing(line: str) -> bool:
    """Say whether a line is source, an argument or a separator: all that stands between a title and an error."""
    return not line or line.startswith(("    ", ">", "_ _ ")) or bool(_ARGUMENT.match(line))


def _is_import_hint(line: str) -> bool:
    return line.startswith(("ImportError while importing test module", "Hint: make sure", "Traceback:"))


def _trim(draft: Draft, report: range, places: Sequence[tuple[int, str]], *, generous: bool) -> None:
    """Keep each frame's place and failing statement, its arguments, and the last lines of the test itself."""
    lines = draft.lines
    wanted: set[int] = set()
    library = {index for index, place in places[:-1] if is_library(place)}
    for index, _ in places:
        if " in " in lines[index] and index not in library:
            wanted.add(index + 1)
    following = iter(places)
    place = -1
    in_test = True
    for index in report:
        while place < index:
            place = next(following, (report.stop, ""))[0]
        line = lines[index]
        if line.startswith(">") and place not in library:
            before = _TEST_LINES if in_test else _SOURCE_LINES
            wanted.update(_statement(lines, index, report, before if generous else 0))
            in_test = False
        elif place not in library and _ARGUMENT.match(line) and (" at 0x" not in line or line.count(" = ") > 1):
            wanted.add(index)
    draft.keep(wanted)
    draft.keep((index for index, _ in places if index not in library), essential=True)
    draft.hide(library, "source")
    draft.hide((index for index in report if _is_listing(lines[index])), "source")


def _statement(lines: Sequence[str], marked: int, report: range, before: int) -> Iterator[int]:
    """Give the marked line, the lines that continue it, and up to *before* lines of the same function."""
    yield marked
    for index in range(marked - 1, max(report.start, marked - before) - 1, -1):
        if not lines[index].startswith("    ") and lines[index]:
            break
        yield index
        if lines[index].lstrip().startswith(("def ", "async def ")):
            break
    depth = indent_of(" " + lines[marked][1:])
    for index in range(marked + 1, min(report.stop, marked + 1 + _SOURCE_LINES)):
        if indent_of(lines[index]) < depth or lines[index].lstrip().startswith("^"):
            break
        yield index
