"""What a task matches, best first, and whether any of it matches well."""

import itertools
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from capsule_plugins.project.project import Project
from capsule_plugins.project.query.excerpts import Match, enclosing, match_of
from capsule_plugins.project.query.ranking import rank
from capsule_plugins.project.query.signals import Candidates, gather
from capsule_plugins.project.query.task import Task

_WEAK_BELOW = 0.3
_SURELY_NAMED = 0.5
"""Above this, the first line spells a symbol's name as code, and at most three symbols bear it."""
_MOST_NAMED, _NAMED_LIKELIHOOD = 4, 0.15


class Results(NamedTuple):
    """What a task matches."""

    task: Task
    files: list[int]
    matches: list[Match]
    """The best first."""
    named: list[Match]
    """Those that the first line asks for by name."""
    wholes: dict[Match, Match]
    """The class or section that a match begins."""
    term_weights: dict[int, float]
    agreement: float

    @property
    def is_weak(self) -> bool:
        return self.agreement < _WEAK_BELOW


def find(project: Project, task: Task) -> Results | None:
    """Rank the project's code for *task*. Gives `None` if nothing matches."""
    candidates = gather(project, task)
    if candidates is None:
        return None
    ranking = rank(candidates, task)
    best_first = np.lexsort((project.index.alphabetical[candidates.files], -ranking.files.round(9)))
    files, places = candidates.files[best_first].tolist(), np.argsort(best_first)[candidates.chunk_files]
    order = np.lexsort((candidates.chunks, places, -np.log(ranking.chunks + 1e-300).round(9)))
    by_place = {
        place: match_of(
            project, candidates.chunks[place], ranking.chunks[place], with_comment=task.is_lookup and n == 0
        )
        for n, place in enumerate(order.tolist())
    }
    named = _named(candidates, by_place)
    for place in named:
        by_place[place] = by_place[place]._replace(likelihood=max(ranking.chunks[place], _NAMED_LIKELIHOOD))
    matches = sorted(by_place.values(), key=lambda match: -round(match.likelihood, 9))
    wholes = {
        match: whole
        for place, match in by_place.items()
        if match is matches[0] or (task.is_lookup and match.likelihood > 0.1)
        if (whole := enclosing(project, candidates.chunks[place], match))
    }
    agreement = _agreement(candidates, task, order)
    return Results(task, files, matches, [by_place[n] for n in named], wholes, candidates.term_weights, agreement)


def _named(candidates: Candidates, by_place: dict[int, Match]) -> list[int]:
    """Pick the chunks that the task names. In `Class.method` the method is meant, and not the class's first lines."""
    places = [place for place in by_place if candidates.chunk_signals["symbol named"][place] > _SURELY_NAMED]
    has_method = candidates.chunk_signals["method named"].max() >= 1
    return [place for place in places if not (has_method and by_place[place].is_part)][:_MOST_NAMED]


def _agreement(candidates: Candidates, task: Task, order: Iterable[int]) -> float:
    """Give the greatest share of the title's weight that one of the best chunks holds."""
    title = set(task.terms[task.in_title > 0].tolist()) or set(task.terms.tolist())
    weights = candidates.term_weights
    if candidates.chunk_signals["symbol named"].max() >= 1 or (
        task.is_lookup and candidates.file_signals["path named"].any()
    ):
        return 1
    held = [sum(weights[term] for term in title & candidates.terms_found[at]) for at in itertools.islice(order, 10)]
    return max(held) / (sum(weights[term] for term in title) or 1)
