"""Choose what stays when a view has to be cut to a size."""

import itertools
import re
from collections.abc import Iterator

import attrs

from capsule_core._internal.capture import Capture
from capsule_core._internal.error_words import counts_failures, reports_error
from capsule_core._internal.pipeline.pieces import ALSO_AT, with_places
from capsule_core._internal.pipeline.shapes import NO_DIGITS, Group, describe, group_by_shape, notable_rows
from capsule_core._internal.selection import Selection
from capsule_core.rules import is_whole

_MARKER_CHARS = 32
_FEW = 4
_NEAR = 2
_MOST_RARE = 100
_MOST_GROUPS = 12


def error_lines(capture: Capture) -> list[int]:
    """List the lines that report an error, one of each shape, so that a flood of one cannot crowd out another."""
    by_shape: dict[str, int] = {}
    for at, line in enumerate(capture.lines):
        if reports_error(line):
            by_shape.setdefault(line[:200].translate(NO_DIGITS), at)
    return list(by_shape.values())


class Truncator:
    """Hides and clips further lines of a selection, the least important first, for a view of *size* characters."""

    def __init__(self, capture: Capture, selection: Selection, size: int) -> None:
        self._capture, self._selection = capture, with_places(attrs.evolve(selection, summary=None))
        self._shown = [at for at in range(len(capture.lines)) if at not in self._selection.hidden]
        is_repetitive = bool(selection.factorable) or (capture.failed and "other" in capture.kinds)
        self._groups = group_by_shape({at: capture.lines[at] for at in self._shown}) if is_repetitive else []
        self._counts = _counts(self._groups, size // 4) if is_whole(capture) else []
        self._order = list(dict.fromkeys(self._by_importance()))

    def within(self, budget: int) -> Selection:
        """Give the selection whose lines, notes and markers take about *budget* characters."""
        lines, selection = self._capture.lines, self._selection
        width = max(budget // 4, 120)
        counts = [each for each in self._counts if budget >= 2 * sum(len(note) for _, note in self._counts)]
        budget -= sum(len(note) + 3 for _, note in counts)
        reworded = dict(selection.reworded)
        kept: set[int] = set()
        notes = {at: tuple(_clipped(note, width) for note in selection.notes_at(at)) for at in selection.notes}
        for at in self._order:
            if at in selection.hidden or not 0 <= at < len(lines):
                continue
            if len(line := reworded.get(at, lines[at])) > width:
                line = reworded[at] = _clipped(line, width)
            new_gaps = 1 - (at - 1 in kept) - (at + 1 in kept)
            beside = [each for each in (at, at + 1) if each in notes and kept.isdisjoint((each - 1, each))]
            cost = len(line) + 1 + new_gaps * _MARKER_CHARS + sum(len(note) + 3 for n in beside for note in notes[n])
            if cost > budget:
                break
            budget -= cost
            kept.add(at)
        hidden = {at: selection.hidden.get(at, "") for at in range(len(lines)) if at not in kept}
        ends = {*kept, len(lines)}
        # The places of equal messages follow their line. Any other note comes before its own.
        notes = {at: each for at, each in notes.items() if at - each[0].startswith(ALSO_AT) in ends}
        if totals := [note for group, note in counts if not kept.issuperset(group)]:
            notes[len(lines)] = (*notes.get(len(lines), ()), *totals)
        return attrs.evolve(selection, hidden=hidden, reworded=reworded, notes=notes)

    def _by_importance(self) -> Iterator[int]:
        capture, shown, groups = self._capture, self._shown, self._groups
        source = "other" not in capture.kinds and not groups
        yield from shown[-1:] + shown[:1]
        if "other" in capture.kinds:
            # In a chain of checks, only the last verdict is at the end.
            yield from _from_both_ends([at for at in shown if counts_failures(capture.lines[at])])[:_FEW]
        # The rarest come first, with their neighbours, so that a flood cannot crowd out one error or its place.
        rank = {at: len(group) if place else 0 for group in groups for place, at in enumerate(group)}
        listed = sorted(self._selection.essential)
        ranks = [rank.get(at, 0) for at in listed]
        near = {at: min(ranks[max(place - _NEAR, 0) : place + _NEAR]) for place, at in enumerate(listed)}
        essential = sorted(_from_both_ends(listed), key=lambda at: (near[at], rank.get(at, 0)))
        # A message may take two lines, one of which is its place.
        essential = [each for at in essential for each in (at, at - 1, at + 1) if each in near]
        yield from (at for at in essential if near[at] <= _FEW)
        if terms := re.findall(r"\w{3,}", capture.query.lower())[:20]:
            mentions = {at: sum(term in capture.lines[at].lower() for term in terms) for at in shown}
            yield from sorted(filter(mentions.__getitem__, shown), key=lambda at: -mentions[at])[:50]
        errors = [] if source and not capture.failed else _from_both_ends(error_lines(capture))
        yield from errors[:12]
        yield from shown[:-6:-1] + shown[:3]
        rare = [at for group in groups if len(group) <= _FEW for at in group]
        yield from rare if len(rare) <= _MOST_RARE else ()
        yield from (at + offset for at in errors[:12] for offset in (1, -1, 2, -2, 3))
        yield from (next(iter(group)) for group in groups if len(group) > _FEW)
        for group in groups[-_MOST_GROUPS:]:
            indexes, columns = list(group), list(zip(*group.values(), strict=True))[1::2]
            yield from (indexes[row] for column in columns if len(group) > _FEW for row in notable_rows(column))
        yield from errors
        yield from essential
        # Source is read from the top. Of other output, the end says more.
        head, tail = iter(shown), reversed(shown)
        turns = (head, head, head, head, tail) if source else (tail, tail, head)
        yield from itertools.chain.from_iterable(zip(*turns, strict=False))


def _counts(groups: list[Group], chars: int) -> list[tuple[Group, str]]:
    """Describe the large groups, the largest first, in at most *chars* characters."""
    notes = []
    for group in reversed(groups[-_MOST_GROUPS:]):
        if len(group) > _FEW and any(len(parts) > 1 for parts in group.values()):
            note = f"{len(group):,} lines in all have the form: {describe(group)}"
            if len(note) <= chars:
                notes.append((group, note))
                chars -= len(note)
    return notes


def _from_both_ends(indexes: list[int]) -> list[int]:
    return list(dict.fromkeys(itertools.chain.from_iterable(zip(indexes, reversed(indexes), strict=True))))


def _clipped(line: str, width: int) -> str:
    if len(line) <= width:
        return line
    head, tail = width * 2 // 3, width // 6
    return f"{line[:head]}[… {len(line) - head - tail:,} characters omitted …]{line[-tail:]}"
