"""The ways in which one match can be shown."""

import itertools
from collections.abc import Mapping
from typing import NamedTuple

from capsule_plugins.project.index.chunks import NO_SYMBOL, split_name
from capsule_plugins.project.index.words import terms_of, words_of
from capsule_plugins.project.project import Project
from capsule_plugins.project.query.task import Task

Span = tuple[int, int]
_SHORT_COMMENT = 2
_HEAD_LINES, _TAIL_LINES = 3, 2
_SMALLEST_GAP = 3
_QUOTE_WORTH = 2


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


def excerpt(project: Project, match: Match, term_weights: Mapping[int, float], task: Task, room: int) -> list[Span]:
    """Give the head and tail of a long body, and between them its best lines, in about *room* characters."""
    lines = project.lines(match.file)[match.first - 1 : match.last]
    ends = [0, *itertools.accumulate(len(line) + 1 for line in lines)]
    head = max(n for n in range(min(_HEAD_LINES, len(lines)) + 1) if ends[n] <= room / 3)
    tail = min(n for n in range(max(head, len(lines) - _TAIL_LINES), len(lines) + 1) if ends[-1] - ends[n] <= room / 6)
    room -= ends[head] + ends[-1] - ends[tail]
    hits = [term_weights.keys() & set().union(*map(terms_of, words_of(line))) for line in lines]
    uses = {term: sum(term in line for line in hits) for term in set().union(*hits)}
    # A term that is all over the body does not tell its lines apart.
    worth = [sum(term_weights[term] / uses[term] ** 0.5 for term in sorted(line)) for line in hits]
    quotes = [task.quotes(words_of(line)) for line in lines]
    most_quotes = max(quotes, default=0) or 1
    quoted = [at for at, count in enumerate(quotes) if count == most_quotes]
    for at in quoted:
        worth[at] += sum(term_weights[term] for term in sorted(hits[at])) * _QUOTE_WORTH / len(quoted)
    totals = [0.0, *itertools.accumulate(worth)]
    best, stop = (0.0, head, head), head
    for start in range(head, tail):
        stop = max(stop, start)
        while stop < tail and ends[stop + 1] - ends[start] <= room:
            stop += 1
        # The middle counts twice, which centres the window on its hits.
        margin = (stop - start) // 4
        score = totals[stop] - totals[start] + totals[stop - margin] - totals[start + margin] + 1e-9
        if stop > start and score > best[0] + 1e-10:
            best = (score, start, stop)
    spans: list[Span] = []
    for start, stop in ((0, head), best[1:], (tail, len(lines))):
        if stop > start and spans and start - spans[-1][1] < _SMALLEST_GAP and ends[start] - ends[spans[-1][1]] < 100:
            spans[-1] = (spans[-1][0], stop)
        elif stop > start:
            spans.append((start, stop))
    return [(match.first + start, match.first + stop - 1) for start, stop in spans]
