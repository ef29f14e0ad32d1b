"""The rule for pytest's report."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from capsule_core.rules import Draft, has_test_count, pattern
from capsule_plugins.profiles.lines import is_library, may_hold

_CUES = ("%]\n", "\nE  ", "test session starts", "warnings summary", "short test summary")
_SECTION = pattern(r"={1,200} (.{1,200}?) =+$")
_PREAMBLE = pattern(r"(?:rootdir|configfile|cachedir|plugins|testpaths|asyncio|benchmark): |hypothesis profile ")
_PROGRESS = pattern(r"(?:\S+\.\w+ )?([.sxXFE]++) *+\[ *\d+%\]$")
_PASSED = pattern(r"(?:\[gw\d+\] \[ *\d+%\] )?(?:PASSED \S+::|(?=\S+::).* PASSED *+(?:\[ *\d+%\])?$)")
_FAILED = pattern(r"(?:FAILED|ERROR) (.+?)(?: - .*)?")
_WARNED = pattern(r"\S+\.py(?:::\S.*|: \d+ warnings?)")
_WARNING = pattern(r"  \S+:\d+: (\w+: .*)")
_TITLE = pattern(r"_+ ((?!_ ).+) _+$")
_CAPTURED = pattern(r"-+ (?:Captured|generated|coverage)")
# `a.py:3: in f`, `a.py:3: KeyError` or `a.py:3:`, perhaps with a drive letter.
_LOCATION = pattern(r"([^\s:]+(?::\\[^\s:]+)?:\d+):(?:( in \S+)| [\w.]+| ?)$")
_ARGUMENT = pattern(r"\w+ += ")
_IMPORT_HINT = "Hint: make sure your test modules/packages have valid Python names."
_FEW_TESTS = 8
_SOURCE_LINES = 10


def apply(draft: Draft) -> None:
    """Omit the noise in each section of the report."""
    if not may_hold(draft, _CUES):
        return
    lines, sections = draft.lines, list(_sections(draft))
    if len(sections) == 1 and "pytest" not in draft.capture.programs and "%]\n" not in draft.text:
        return
    for title, span in sections:
        if title == "test session starts":
            _hide_progress(draft, span)
        elif title in ("FAILURES", "ERRORS"):
            _trim_failures(draft, span)
        elif title.startswith("warnings summary"):
            _hide_warned_tests(draft, span)
        elif title == "short test summary info":
            _read_summary(draft, span)
        elif has_test_count(title) or " error" in title:
            draft.keep([span.start - 1], essential=True)
        elif not title and draft.capture.kinds == {"other"}:
            # `-q` prints no first heading, and `| tail` can start anywhere.
            _hide_progress(draft, span)
            if any(lines[index].startswith("E  ") for index in span):
                _trim_failures(draft, span)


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
    # Marks of failure are all that is left of a run that was killed before its report.
    reported = "short test summary info" in draft.text or "= FAILURES =" in draft.text
    passed: list[int] = []
    for index in span:
        line = lines[index]
        if span.start and _PREAMBLE.match(line):
            draft.hide([index], "session header")
        elif progress := _PROGRESS.match(line):
            if reported or not set(progress[1]) & {"F", "E"}:
                draft.hide([index], "progress")
        elif "::" in line and _PASSED.match(line):
            passed.append(index)
    if len(passed) > _FEW_TESTS:
        draft.hide(passed, "passing tests")
        # With xdist, each test is also announced by its bare name.
        names = {lines[index].rstrip().partition(" PASSED ")[2] for index in passed} - {""}
        draft.hide((index for index in span if names and lines[index].rstrip() in names), "passing tests")


def _hide_warned_tests(draft: Draft, span: range) -> None:
    """Hide the names of the tests in which a warning arose, but for one above the first of each warning."""
    lines, seen = draft.lines, set[str]()
    for index in span[:-1]:
        if _WARNED.fullmatch(lines[index]):
            warning = _WARNING.match(lines[index + 1])
            if not warning or warning[1] in seen:
                draft.hide([index], "tests that warned")
            else:
                seen.add(warning[1])


def _read_summary(draft: Draft, span: range) -> None:
    lines = draft.lines
    passed = [index for index in span if lines[index].startswith("PASSED ")]
    if len(passed) > _FEW_TESTS:
        draft.hide(passed, "passing tests")
    for index in span:
        if failed := _FAILED.fullmatch(lines[index]):
            draft.name_failure(index, failed[1])
    draft.keep((index for index in span[-3:] if has_test_count(lines[index])), essential=True)


def _trim_failures(draft: Draft, span: range) -> None:
    lines = draft.lines
    titles = [index for index in span if lines[index].startswith("_") and _TITLE.match(lines[index])]
    for index in titles:
        draft.name_failure(index, "")
    for start, end in pairwise([*sorted({span.start, *titles}), span.stop]):
        report = range(start, next((index for index in range(start, end) if _CAPTURED.match(lines[index])), end))
        draft.keep((index for index in report if lines[index].startswith("E ")), essential=True)
        draft.hide((index for index in report if lines[index] == _IMPORT_HINT), "advice")
        frames = list(_frames(lines, report))
        for count, (place, frame) in enumerate(frames, 1):
            listing = [index for index in frame if _is_listing(lines[index])]
            if is_library(lines[place]) and count < len(frames):
                draft.hide([place, *listing], "library frames")
                continue
            draft.keep([place], essential=True)
            marked = next((index for index in frame if lines[index].startswith(">")), frame.start)
            quoted = [index for index in range(frame.start, marked) if lines[index].startswith("    ")]
            draft.hide(quoted[1:-_SOURCE_LINES], "source far above the failing line")
            draft.keep(frame)


def _frames(lines: Sequence[str], report: range) -> Iterator[tuple[int, range]]:
    """Give the place and the lines of each frame. A short frame starts with its place, and a long one ends with it."""
    start = report.start
    for index in report:
        if place := _LOCATION.match(lines[index]):
            end = index + 1
            while place[2] and end < report.stop and lines[end].startswith("    "):
                end += 1
            yield index, range(index if place[2] else start, end)
            start = end


def _is_listing(line: str) -> bool:
    """Say whether a line of a frame is source, an argument or a separator."""
    return not line or line.startswith(("    ", ">", "_ _ ")) or bool(_ARGUMENT.match(line))
