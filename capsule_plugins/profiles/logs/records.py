"""The rule for reports of several lines from programs that no other rule knows."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from capsule_core.rules import Draft, is_separator, pattern, reports_problem
from capsule_plugins.profiles.lines import MOST_NAMES, indent_of, listed, places, without_times
from capsule_plugins.profiles.logs.outliers import NO_DIGITS

_PLACE = pattern(r"(?<![\w./@+-])([\w./@+-]{1,200}\.[A-Za-z]\w{0,5})(?:[:(]|\", line | (?=\d+:\d))(\d+)(?:[:,]\d+)?")
_LINE_NUMBER = pattern(r"\.[A-Za-z]\w{0,5}(?:[:( ]|\", line )\d")
# Quoted source behind a numbered margin.
_EXCERPT = pattern(r"[\s>=]*+\d++(?: ++\d++)?(?: *+[|│]|\t|: )")
_INCIDENTAL = pattern(r"^\W*+\d++[).]|\b\d{1,9}(?:\.\d+)? ?m?s\b|\+0x\w+|[━─]+")
_IDENTIFIER = pattern(r"(?<![\w'\"`‘])[^\W_]++(?:_\w*+)++")
_ENCLOSING = pattern(r"""\b(?:function|method|class) ([`'"‘]\w++[`'"’])""")
_PARTICULAR = pattern(r"""[`'"‘][^`'"’]{0,200}[`'"’]|(?<!\w)[^\W_]++(?:_\w*+)++|\b\d+""")
_LETTER = pattern(r"[^\W\d_]")
_FRAME = pattern(r"\s++(?:File|at|from) ")
_CHANGE = pattern(r"(?m)^[+-](?![+-])")
_FEWEST_RECORDS = 6
_FEWEST_ALIKE = 3
_LONGEST_RECORD = 80
_LONGEST_LINE = 500
# More records than this that differ only in names and numbers are a flood, of which the first few are shown.
_FLOOD = 12
_FIRST_OF_FLOOD = 3


class _Record(NamedTuple):
    lines: range
    message: str
    """What it says, without its places, its quoted source and the name in its title."""
    names: Sequence[str]
    places: Sequence[tuple[str, str]]


def apply(draft: Draft) -> None:
    """Let the first report of each sort stand for the others, whose names and places go into a note."""
    if not draft.capture.failed and len(_LINE_NUMBER.findall(draft.text)) < _FEWEST_RECORDS:
        return
    sorts: dict[str, dict[str, list[_Record]]] = defaultdict(lambda: defaultdict(list))
    # The last record has no end that could be told from what follows it, so it stays.
    for start, end in pairwise(_starts(draft.lines)):
        if record := _read(draft, range(start, end)):
            sorts[_PARTICULAR.sub("…", record.message)][record.message].append(record)
    for messages in sorts.values():
        groups = list(messages.values())
        if len(groups) > _FLOOD:
            groups[_FIRST_OF_FLOOD - 1 :] = [[record for group in groups[_FIRST_OF_FLOOD - 1 :] for record in group]]
        for first, *others in groups:
            rest = [record for record in others if draft.kept.isdisjoint(record.lines)]
            if len(rest) >= _FEWEST_ALIKE - 1:
                draft.hide((index for record in rest for index in record.lines), "similar reports")
                draft.note(first.lines.stop, _note(first, rest))


def _starts(lines: Sequence[str]) -> list[int]:
    """Find where records start: at separators, or else at the first word that often begins a paragraph."""
    separators = [index for index, line in enumerate(lines) if is_separator(line)]
    if len(separators) >= _FEWEST_RECORDS:
        return separators
    openings: dict[tuple[int, str], list[int]] = defaultdict(list)
    for index, (before, line) in enumerate(pairwise(["", *lines])):
        begins_paragraph = not before.strip() or (before[0].isspace() and indent_of(before) > indent_of(line))
        if begins_paragraph and _LETTER.search(line) and not _EXCERPT.match(line) and not _FRAME.match(line):
            word = line.split(maxsplit=1)[0]
            openings[indent_of(line), "" if _PLACE.match(word) else word.translate(NO_DIGITS)].append(index)
    return next((starts for starts in openings.values() if len(starts) >= _FEWEST_RECORDS), [])


def _read(draft: Draft, span: range) -> _Record | None:
    """Read a record. Give `None` for lines that are hidden, are a diff, or name neither a place nor a problem."""
    lines = draft.lines[span.start : span.stop]
    if len(span) > _LONGEST_RECORD or max(map(len, lines)) > _LONGEST_LINE:
        return None
    if all(index in draft.hidden or not _LETTER.search(draft.lines[index]) for index in span):
        return None
    found = _PLACE.findall("\n".join(line for line in lines if not _EXCERPT.match(line)))
    bare = (
        _INCIDENTAL.sub("", _PLACE.sub("", without_times(line)))
        for line in lines
        if not (found and _EXCERPT.match(line))
    )
    said = [" ".join(line.split()) for line in bare if _LETTER.search(line) or any(map(str.isdigit, line))]
    message = "\n".join(said)
    if not said or _CHANGE.search("\n".join(lines)) or not (found or reports_problem(message)):
        return None
    names = [name for name in _PARTICULAR.findall(message) if not name.isdigit()]
    # A quoted name is a problem's subject, unless it only says where the problem is: in function `f`.
    for name in [*_IDENTIFIER.findall(said[0]), *_ENCLOSING.findall(said[0])]:
        message = message.replace(name, "…")
    return _Record(span, message, names, found)


def _note(first: _Record, rest: Sequence[_Record]) -> str:
    names = list(dict.fromkeys(name for record in rest for name in record.names if name not in first.names))
    where = [place for record in rest for place in record.places if place not in first.places]
    named = f" (for {listed(names, MOST_NAMES)})" if names else ""
    located = f", at {places(where)}" if where else ""
    return f"{len(rest)} more like this{named}{located}"
