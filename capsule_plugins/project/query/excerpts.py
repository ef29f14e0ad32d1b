"""The ways in which one match can be shown."""

import re
from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from capsule_plugins.project.index.chunks import NO_SYMBOL, split_name
from capsule_plugins.project.index.segment import Floats
from capsule_plugins.project.index.words import terms_of, words_of
from capsule_plugins.project.project import Project
from capsule_plugins.project.query.bm25 import unit
from capsule_plugins.project.query.task import Task

Span = tuple[int, int]
_SHORT_COMMENT = 2
_HEAD_LINES, _TAIL_LINES = 3, 2
_WINDOW_LINES = 8
_MARKER_CHARS = 25
"""What one more `@FIRST-LAST` line costs. A gap that is shorter is not worth having."""
_COMMENT = re.compile(rb"\s*(//|/\*|\* |# )")
_LINE_WEIGHTS = np.array([1.1, 2.8, 2.2, 2.0, -1.9])
"""Log-odds that a line is edited: for terms on it, near it and around it, for a quotation, and for a comment."""
_NEAR, _AROUND = 3, 25


class Match(NamedTuple):
    """A range of lines that matches the task."""

    file: int
    first: int
    last: int
    name: str
    likelihood: float
    is_part: bool = False
    """Its lines are not the whole of the symbol that it is named after."""
    owner: str = ""
    """The classes around that symbol."""


def match_of(project: Project, chunk: int, likelihood: float, *, with_comment: bool) -> Match:
    """Turn a chunk into a match, without its blank ends and, unless asked, a long comment above it."""
    file, first, last, row = project.index.chunks[chunk].item()
    lines = project.lines(file)
    while first < last and not lines[first - 1].strip():
        first += 1
    while first < last and not lines[last - 1].strip():
        last -= 1
    if row == NO_SYMBOL:
        return Match(file, first, last, "", likelihood)
    symbol = project.index.symbol(row)
    if first < symbol.first - _SHORT_COMMENT and symbol.first <= last and not with_comment:
        first = symbol.first
    is_part = first > symbol.first or last < symbol.last
    return Match(file, first, last, symbol.name, likelihood, is_part, split_name(symbol)[0])


def enclosing(project: Project, chunk: int, match: Match) -> Match | None:
    """Give the whole class or section, if *match* is the start of one."""
    if match.is_part:
        symbol = project.index.symbol(project.index.chunks["symbol"][chunk])
        if match.first <= symbol.first:
            return match._replace(last=symbol.last, is_part=False)
    return None


def line_chances(lines: list[bytes], term_weights: Mapping[int, float], task: Task) -> Floats:
    """Give, for each line of a body, the relative chance that the task is about it."""
    words, places = list(map(words_of, lines)), defaultdict(list)
    for at, line in enumerate(words):
        for term in term_weights.keys() & set().union(*map(terms_of, line)):
            places[term].append(at)
    on, near, around = np.zeros((3, len(lines)))
    for term, hits in sorted(places.items()):
        distances = _distances(hits, len(lines))
        # A term that is all over the body does not tell its lines apart.
        on[hits] += term_weights[term] / len(hits) ** 0.5
        near += term_weights[term] / len(hits) ** 0.3 * np.exp(-distances / _NEAR)
        around += term_weights[term] / len(hits) ** 0.3 * np.exp(-distances / _AROUND)
    signals = [on, near, around, np.array(list(map(task.quotes, words)), float)]
    chances: Floats = np.exp(_LINE_WEIGHTS @ [*map(unit, signals), [bool(_COMMENT.match(line)) for line in lines]])
    return chances


def _distances(places: list[int], size: int) -> Floats:
    """Give each row's distance to the nearest of *places*, which are in order."""
    rows, padded = np.arange(size), np.array([-np.inf, *places, np.inf])
    after = padded.searchsorted(rows)
    distances: Floats = np.minimum(rows - padded[after - 1], padded[after] - rows)
    return distances


def excerpt(first: int, lines: list[bytes], chances: Floats, room: int) -> list[Span]:
    """Give the head and tail of a long body, and between them its likeliest stretches, in about *room* characters."""
    sizes, shown = np.array([len(line) + 1 for line in lines]), np.zeros(len(lines), bool)
    shown[:_HEAD_LINES] = sizes[:_HEAD_LINES].cumsum() <= room / 3
    shown[::-1][:_TAIL_LINES] |= sizes[::-1][:_TAIL_LINES].cumsum() <= room / 6
    left, length, taken = room - sizes[shown].sum(), min(_WINDOW_LINES, len(lines)), False
    while length:
        window = np.ones(length)
        # The middle counts most, which centres a window on its hits.
        gains = np.convolve(chances * ~shown, np.hanning(length + 2)[1:-1] + 1, "valid")
        is_apart = np.convolve(np.pad(shown, 1), np.ones(length + 2), "valid") == 0
        costs = np.convolve(sizes * ~shown, window, "valid") + _MARKER_CHARS * is_apart
        values = np.where(costs <= left, gains / (costs + _MARKER_CHARS), 0).round(9)
        if values[start := int(values.argmax())] > 0:
            shown[start : start + length], left, taken = True, left - costs[start], True
        else:
            length = 0 if taken else length // 2
    spans: list[Span] = []
    for start, stop in np.flatnonzero(np.diff(shown, prepend=False, append=False)).reshape(-1, 2).tolist():
        if spans and sizes[spans[-1][1] - first + 1 : start].sum() <= _MARKER_CHARS:
            start = spans.pop()[0] - first
        spans.append((first + start, first + stop - 1))
    return spans
