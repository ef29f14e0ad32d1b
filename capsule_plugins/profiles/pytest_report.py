"""pytest's report: progress, failures grouped by cause, warnings and the short summary."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from capsule_plugins.profiles.draft import Draft, indent_of, is_tally
from capsule_plugins.profiles.failures import Repeats, steady
from capsule_plugins.profiles.frames import is_library
from capsule_plugins.profiles.lazy import pattern

_SECTION = pattern(r"={1,200} (.{1,200}?) =+$")
_PREAMBLE = pattern(r"(?:rootdir|configfile|cachedir|plugins|testpaths|asyncio|benchmark): |hypothesis profile ")
_PROGRESS = pattern(r"(?:\S+\.\w+ )?([.sxXFE]++) *+\[ *\d+%\]$")
_PASSED = pattern(r"(?:\[gw\d+\] \[ *\d+%\] )?(?:PASSED \S+::|(?=\S+::).* PASSED *+(?:\[ *\d+%\])?$)")
_NOT_RUN = pattern(r" (?:SKIPPED|XFAIL)\b(.{0,200}?) *+(?:\[ *\d+%\])?$")
_FAILED = pattern(r" (?:FAILED|ERROR) *+\[ *\d+%\]$")
_TITLE = pattern(r"_+ ((?!_ ).+) _+$")
_CAPTURED = pattern(r"-+ (?:Captured|generated|coverage)")
_LOCATION = pattern(r"([^\s:]+(?::\\[^\s:]+)?:\d+):(?: in \S+| [\w.]+| ?)$")
_ARGUMENT = pattern(r"\w+ += ")
_WARNING = pattern(r"  \S+:\d+: (\w+: .*)")
_FEW_TESTS = 8
_FEW_CAUSES = 3
_TEST_LINES = 12
_SOURCE_LINES = 4
_MOST_SUMMARY_LINES = 50


def fold(draft: Draft) -> bool:
    sections = list(_sections(draft))
    if len(sections) == 1 and "pytest" not in draft.capture.programs and "%]\n" not in draft.text:
        return False
    for title, span in sections:
        if title == "test session starts":
            _fold_progress(draft, span)
        elif title in ("FAILURES", "ERRORS"):
            _fold_failures(draft, span)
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
                _fold_failures(draft, span)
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
    passed, reasons = [], set()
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
            # The reason is cut to the width that the test's name leaves.
            if (reason := not_run[1][:5]) in reasons:
                draft.hide([index], "skipped tests")
            reasons.add(reason)
    if len(passed) > _FEW_TESTS:
        draft.hide(passed, "passing tests")
        # With xdist, each test is also announced by its bare name.
        names = {lines[index].rstrip().partition(" PASSED ")[2] for index in passed} - {""}
        draft.hide((index for index in span if names and lines[index].rstrip() in names), "passing tests")


def _fold_failures(draft: Draft, span: range) -> None:
    lines = draft.lines
    titles = {i: title[1] for i in span if lines[i].startswith("_") and (title := _TITLE.match(lines[i]))}
    repeats = Repeats(draft, named_elsewhere="short test summary info" in draft.text)
    shown: set[str] = set()
    for start, end in pairwise([*sorted({span.start, *titles}), span.stop]):
        report_end = next((i for i in range(start, end) if _CAPTURED.match(lines[i])), end)
        report = range(start + (start in titles), report_end)
        errors = [index for index in report if lines[index].startswith("E ")]
        if not errors:
            continue
        places = [(i, place[1]) for i in report if (place := _LOCATION.match(lines[i]))]
        own = [place for _, place in places if not is_library(place)]
        cause = tuple(steady(lines[index][1:].strip()) for index in errors)
        # A bare `assert False` or `assert 1 == 0` says too little to tell two places apart.
        vague = sum(map(len, cause)) < 40
        first = repeats.first_of((cause, own[-1] if vague and own else ""), end)
        if first is None:
            draft.keep([start, *errors] if start in titles else errors, essential=True)
            _trim(draft, report, places, generous=repeats.causes <= _FEW_CAUSES)
            repeats.shown_places.update(own)
            shown.update(map(steady, lines[start:end]))
            continue
        repeats.add(first, titles.get(start, ""), own)
        captured = range(report_end, end)
        known = {*errors, *(index for index, _ in places)}
        body = [i for i in report if i in known or _is_listing(lines[i]) or _is_import_hint(lines[i])]
        if all(steady(lines[index]) in shown for index in captured):
            body += [start, *captured]
        else:
            # What this test printed is new, and has to stand under its own title.
            draft.keep([start])
            shown.update(map(steady, lines[report_end:end]))
        draft.hide([*body, *(i for i in report if steady(lines[i]) in shown)], "repeated failures")
    repeats.write_notes()


def _is_listing(line: str) -> bool:
    """Source, arguments and separators, which is all that pytest puts between a title and an error."""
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
            wanted.update(_statement(lines, index, report, (_TEST_LINES if in_test else _SOURCE_LINES) * generous))
            in_test = False
        elif place not in library and _ARGUMENT.match(line) and (" at 0x" not in line or line.count(" = ") > 1):
            wanted.add(index)
    draft.keep(wanted)
    draft.keep((index for index, _ in places if index not in library), essential=True)
    draft.hide(library, "source")
    draft.hide((index for index in report if _is_listing(lines[index])), "source")


def _statement(lines: Sequence[str], marked: int, report: range, before: int) -> Iterator[int]:
    """The marked line, the lines that continue it, and up to *before* lines of the same function."""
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


def _fold_warnings(draft: Draft, span: range) -> None:
    """Show each distinct warning once. The tests that raised it are listed above it."""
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
