"""Turn a selection into the sequence of lines, gaps and notes that a view is written from."""

import itertools
from typing import Literal, NamedTuple

from capsule_core._internal.capture import Capture
from capsule_core._internal.pipeline.parse import Row
from capsule_core._internal.selection import Selection

UNSAMPLED = "not examined"
_LINE: Literal["line"] = "line"
_LABELS_PER_GAP = 3
# About as many characters as cost the tokens of a marker.
_MARKER_CHARS = 36


class Piece(NamedTuple):
    """Lines *first* to *last* of the original, and what stands for them."""

    role: Literal["line", "gap", "earlier", "note"]
    first: int
    last: int
    row: Row
    """The line itself; for the other roles, the label or text as its body."""
    raw: str = ""
    """A line as it was printed, or a gap's marker."""


def to_pieces(capture: Capture, rows: list[Row], selection: Selection, *, strict: bool) -> list[Piece]:
    """Turn a selection into pieces. Unless *strict*, lines that cost less than their marker are shown after all."""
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
    waiting: list[int] = []
    next_number = numbers[0] if numbers else 1

    def close_gap(before: int) -> None:
        cheap = sum(len(lines[at]) + 4 for at in waiting) <= _MARKER_CHARS + len(next(iter(labels), ""))
        if cheap and not strict and UNSAMPLED not in labels:
            pieces.extend(map(shown, waiting))
        elif labels:
            pieces.append(_gap(next_number, before - 1, _joined(labels), [rows[at] for at in waiting]))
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
    return pieces + noted(len(lines))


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
            details.append(f"file {_span(rows[0].number, rows[0].number + last - first)}")
    explanation = ", ".join(filter(None, details))
    marker = f"[{_span(first, last)} omitted{where}{': ' if explanation else ''}{explanation}]"
    return Piece("gap", first, last, Row("plain", label), marker)


def _span(first: int, last: int) -> str:
    return f"line {first}" if first == last else f"lines {first}-{last}"


def _joined(labels: dict[str, None]) -> str:
    """Join a gap's labels, adding "and other lines" if it also holds lines that they do not describe."""
    named = [label for label in labels if label and label != UNSAMPLED]
    listed = ", ".join(named[:_LABELS_PER_GAP])
    return f"{listed} and other lines" if named and min(len(named), _LABELS_PER_GAP) < len(labels) else listed
