"""Turn a selection into the sequence of lines, gaps and notes that a view is written from."""

import itertools
from collections import Counter
from typing import Literal, NamedTuple

import attrs

from capsule_core._internal.capture import Capture
from capsule_core._internal.patterns import pattern
from capsule_core._internal.pipeline.parse import Row
from capsule_core._internal.selection import Message, Selection

UNSAMPLED = "not examined"
ALSO_AT = "also at "
_LINE: Literal["line"] = "line"
_LABELS_PER_GAP = 3
# About as many characters as cost the tokens of a marker.
_MARKER_CHARS = 36
_MANY_GAPS = 5
_POSITION = pattern(r"[:(][\d:,[\])]+$")
_EQUAL = "messages listed by place"
_PLACES_IN_FULL = 12


class Piece(NamedTuple):
    """Lines *first* to *last* of the original, and what stands for them."""

    role: Literal["line", "factored", "gap", "earlier", "note"]
    first: int
    last: int
    row: Row
    """The line itself; for the other roles, the label or text as its body."""
    raw: str = ""
    """A line as it was printed, what is left of a factored line, or a gap's marker if it has one of its own."""


def to_pieces(capture: Capture, rows: list[Row], selection: Selection, *, strict: bool) -> list[Piece]:
    """Turn a selection into pieces. Unless *strict*, lines that cost less than their marker are shown after all."""
    selection = with_places(selection)
    lines, numbers, hidden = capture.lines, capture.numbers, selection.hidden
    if not (hidden or selection.notes or selection.reworded) and isinstance(numbers, range):
        return list(map(Piece, itertools.repeat(_LINE), numbers, numbers, rows, lines))

    def shown(at: int) -> Piece:
        if (reworded := selection.reworded.get(at)) is not None:
            return Piece("line", numbers[at], numbers[at], _reworded_row(rows[at], lines[at], reworded), reworded)
        return Piece("line", numbers[at], numbers[at], rows[at], lines[at])

    def noted(at: int) -> list[Piece]:
        return [Piece("note", 0, 0, Row("plain", note)) for note in selection.notes_at(at)]

    pieces: list[Piece] = []
    labels: dict[str, None] = {}
    gaps: dict[int, list[str]] = {}
    starts = Counter(label for at, label in hidden.items() if label and hidden.get(at - 1) != label)
    scattered = {_EQUAL, *(label for label, count in starts.items() if count >= _MANY_GAPS)}
    waiting: list[int] = []
    next_number = numbers[0] if numbers else 1

    def close_gap(before: int) -> None:
        cheap = sum(len(lines[at]) + 4 for at in waiting) <= _MARKER_CHARS + len(next(iter(labels), ""))
        if cheap and not strict and UNSAMPLED not in labels and scattered.isdisjoint(labels):
            pieces.extend(map(shown, waiting))
        elif labels:
            pieces.append(_gap(next_number, before - 1, _joined(labels), [rows[at] for at in waiting]))
            if scattered.issuperset(labels):
                gaps[len(pieces) - 1] = list(labels)
        labels.clear()
        waiting.clear()

    for at, number in enumerate(numbers):
        if at and number != numbers[at - 1] + 1:
            labels[UNSAMPLED] = None
        if at in selection.notes:
            close_gap(number)
            pieces += noted(at)
            next_number = number
        if at in hidden:
            labels[hidden[at]] = None
            waiting.append(at)
            continue
        if labels:
            close_gap(number)
        pieces.append(shown(at))
        next_number = number + 1
    close_gap(numbers[-1] + 1 if numbers else 1)
    _share_one_marker(pieces, gaps)
    return pieces + noted(len(lines))


def with_places(selection: Selection) -> Selection:
    """Turn each group of equal messages into its first, a note with the places of the others, and their gaps."""
    if not selection.equal:
        return selection
    hidden, notes = dict(selection.hidden), dict(selection.notes)
    for first, *others in selection.equal:
        hidden.update((at, _EQUAL) for message in others for at in message.lines)
        after = first.lines[-1] + 1
        notes[after] = (ALSO_AT + _places(others, first.name), *selection.notes_at(after))
    return attrs.evolve(selection, hidden=hidden, notes=notes, equal=())


def _places(messages: list[Message], name: str) -> str:
    """Join places, each with its name unless that is *name*. Of many, a file is named once before its lines."""
    written, previous = [], ""
    for _, place, own_name in messages:
        file = _POSITION.sub("", place)
        is_short = len(messages) > _PLACES_IN_FULL and file == previous != place and not file.isdecimal()
        written.append(f" {place[len(file) :]}" if is_short else f", {place}")
        if own_name != name:
            written.append(f" (for {own_name})")
        previous = file
    return "".join(written).lstrip(", ")


def _share_one_marker(pieces: list[Piece], gaps: dict[int, list[str]]) -> None:
    """Give these gaps, whose kinds occur again and again, one marker, in place of the first.

    Equal messages need none: their note stands for them.
    """
    noisy = [at for at, labels in gaps.items() if labels != [_EQUAL]]
    for at in gaps:
        pieces[at] = pieces[at]._replace(raw="")
    if noisy:
        kinds = ", ".join(dict.fromkeys(label for at in noisy for label in gaps[at] if label != _EQUAL))
        where = span(pieces[noisy[0]].first, pieces[noisy[-1]].last)
        marker = f"[omitted here and there in {where}: {kinds}]" if noisy[1:] else f"[{where} omitted: {kinds}]"
        pieces[noisy[0]] = pieces[noisy[0]]._replace(raw=marker)


def _reworded_row(row: Row, line: str, reworded: str) -> Row:
    """Give the row of a reworded line. A clipped hit stays a hit, or the view could not be laid out tightly."""
    prefix = line.removesuffix(row.body)
    if row.shape in ("hit", "context", "numbered") and reworded.startswith(prefix):
        return row._replace(body=reworded.removeprefix(prefix))
    return Row("plain", reworded)


def _gap(first: int, last: int, label: str, rows: list[Row]) -> Piece:
    """Make a gap. Its marker has the numbers that `expand` takes, and says so where a file's lines differ."""
    where, details = "", [label]
    shifts = {row.number - number for row, number in zip(rows, itertools.count(first), strict=False) if row.number}
    if shifts - {0}:
        where = " from this output"
        if len(shifts) == 1 and rows[0].shape in ("numbered", "plain") and rows[0].number and rows[-1].number:
            details.append(f"file {span(rows[0].number, rows[0].number + last - first)}")
    explanation = ", ".join(filter(None, details))
    marker = f"[{span(first, last)} omitted{where}{': ' if explanation else ''}{explanation}]"
    return Piece("gap", first, last, Row("plain", label), marker)


def span(first: int, last: int) -> str:
    return f"line {first}" if first == last else f"lines {first}-{last}"


def _joined(labels: dict[str, None]) -> str:
    """Join a gap's labels, adding "and other lines" if it also holds lines that they do not describe."""
    named = [label for label in labels if label and label != UNSAMPLED]
    listed = ", ".join(named[:_LABELS_PER_GAP])
    return f"{listed} and other lines" if named and min(len(named), _LABELS_PER_GAP) < len(labels) else listed
