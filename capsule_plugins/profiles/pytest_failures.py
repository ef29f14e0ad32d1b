"""pytest's failures: each cause once, with the source that led to it."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from capsule_core.rules import pattern
from capsule_plugins.profiles.draft import Draft
from capsule_plugins.profiles.failures import Repeats
from capsule_plugins.profiles.frames import is_library
from capsule_plugins.profiles.wording import indent_of, steady

_TITLE = pattern(r"_+ ((?!_ ).+) _+$")
_CAPTURED = pattern(r"-+ (?:Captured|generated|coverage)")
# `a.py:3: in f`, `a.py:3: KeyError` or `a.py:3:`, perhaps with a drive letter.
_LOCATION = pattern(r"([^\s:]+(?::\\[^\s:]+)?:\d+):(?: in \S+| [\w.]+| ?)$")
_ARGUMENT = pattern(r"\w+ += ")
_FEW_CAUSES = 3
_TEST_LINES = 12
_SOURCE_LINES = 4


def fold_failures(draft: Draft, span: range) -> None:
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
