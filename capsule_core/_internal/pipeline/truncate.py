"""Choose what stays when a view has to be cut to a size."""

import itertools
import re
from collections.abc import Iterator

import attrs

from capsule_core._internal.capture import Capture
from capsule_core._internal.error_words import reports_error
from capsule_core._internal.selection import Selection

_MARKER_CHARS = 32
_DIGITS = str.maketrans("", "", "0123456789")


def error_lines(capture: Capture) -> list[int]:
    """List the lines that report an error, one of each shape, so that a flood of one cannot crowd out another."""
    by_shape: dict[str, int] = {}
    for at, line in enumerate(capture.lines):
        if reports_error(line):
            by_shape.setdefault(line[:200].translate(_DIGITS), at)
    return list(by_shape.values())


def truncate(capture: Capture, selection: Selection, budget: int) -> Selection:
    """Hide and clip further lines, until those left and their markers take about *budget* characters."""
    width = max(budget // 4, 120)
    reworded = dict(selection.reworded)
    kept: set[int] = set()
    note_chars = {at: sum(len(note) + 3 for note in selection.notes_at(at)) - 3 for at in selection.notes}
    note_chars = {at: chars for at, chars in note_chars.items() if chars < width}
    for at in _by_importance(capture, selection):
        if at in kept or at in selection.hidden or not 0 <= at < len(capture.lines):
            continue
        line = reworded.get(at, capture.lines[at])
        if len(line) > width:
            line = reworded[at] = _clipped(line, width)
        new_gaps = 1 - (at - 1 in kept) - (at + 1 in kept)
        cost = len(line) + 1 + new_gaps * _MARKER_CHARS + note_chars.get(at, 0)
        if cost > budget:
            break
        budget -= cost
        kept.add(at)
    hidden = {at: selection.hidden.get(at, "") for at in range(len(capture.lines)) if at not in kept}
    notes = {at: selection.notes[at] for at in note_chars if at in kept or at == len(capture.lines)}
    return attrs.evolve(selection, hidden=hidden, reworded=reworded, notes=notes)


def _by_importance(capture: Capture, selection: Selection) -> Iterator[int]:
    shown = [at for at in range(len(capture.lines)) if at not in selection.hidden]
    source = "other" not in capture.kinds
    yield from shown[-1:] + shown[:1]
    yield from _from_both_ends(sorted(selection.essential))
    if terms := re.findall(r"\w{3,}", capture.query.lower())[:20]:
        mentions = {at: sum(term in capture.lines[at].lower() for term in terms) for at in shown}
        yield from sorted(filter(mentions.__getitem__, shown), key=lambda at: -mentions[at])[:50]
    errors = [] if source and not capture.failed else _from_both_ends(error_lines(capture))
    yield from errors[:12]
    yield from shown[:-6:-1] + shown[:3]
    yield from _odd_lines(capture, shown) if capture.failed else ()
    yield from errors
    yield from (at + offset for at in errors[:12] for offset in (1, -1, 2, -2, 3))
    # Source is read from the top. Of other output, the end says more.
    head, tail = iter(shown), reversed(shown)
    turns = (head, head, head, head, tail) if source else (tail, tail, head)
    yield from itertools.chain.from_iterable(zip(*turns, strict=False))


def _odd_lines(capture: Capture, shown: list[int]) -> list[int]:
    """List, in monotonous output, the few lines unlike all others: a cause need not call itself an error."""
    shapes: dict[str, int] = {}
    for at in shown:
        shape = capture.lines[at][:200].translate(_DIGITS)
        shapes[shape] = -1 if shape in shapes else at
    odd = [at for at in shapes.values() if at >= 0]
    return odd if len(odd) <= 20 else []


def _from_both_ends(indexes: list[int]) -> list[int]:
    return list(dict.fromkeys(itertools.chain.from_iterable(zip(indexes, reversed(indexes), strict=True))))


def _clipped(line: str, width: int) -> str:
    head, tail = width * 2 // 3, width // 6
    return f"{line[:head]}[… {len(line) - head - tail:,} characters omitted …]{line[-tail:]}"
