"""What a task matches, best first, and whether any of it matches well."""

import itertools
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from capsule_plugins.project.excerpts import Match, enclosing, match_of
from capsule_plugins.project.project import Project
from capsule_plugins.project.ranking import rank
from capsule_plugins.project.signals import Candidates, gather
from capsule_plugins.project.task import Task

_WEAK_BELOW = 0.3


class Findings(NamedTuple):
    task: Task
    files: list[int]
    matches: list[Match]
    """The best first."""
    wholes: dict[Match, Match]
    """The class or section that a match begins."""
    term_weights: dict[int, float]
    agreement: float

    @property
    def is_weak(self) -> bool:
        return self.agreement < _WEAK_BELOW


def find(project: Project, task: Task) -> Findings | None:
    candidates = gather(project, task)
    if candidates is None:
        return None
    ranking = rank(candidates, task)
    best_first = np.lexsort((project.index.alphabetical[candidates.files], -ranking.files.round(9)))
    files, places = candidates.files[best_first].tolist(), np.argsort(best_first)[candidates.chunk_files]
    order = np.lexsort((candidates.chunks, places, -np.log(ranking.chunks + 1e-300).round(9)))
    matches, wholes = [], {}
    for n, place in enumerate(order.tolist()):
        chunk, likelihood = candidates.chunks[place], float(ranking.chunks[place])
        matches.append(match := match_of(project, chunk, likelihood, with_comment=task.is_lookup and n == 0))
        if (n == 0 or (task.is_lookup and likelihood > 0.1)) and (whole := enclosing(project, chunk, match)):
            wholes[match] = whole
    return Findings(task, files, matches, wholes, candidates.term_weights, _agreement(candidates, task, order))


def _agreement(candidates: Candidates, task: Task, order: Iterable[int]) -> float:
    """The greatest share of the title's weight that one of the best chunks holds. A word found nowhere weighs most."""
    title = set(task.terms[task.in_title > 0].tolist()) or set(task.terms.tolist())
    weights = candidates.term_weights
    if candidates.chunk_signals["symbol named"].max() >= 1 or (
        task.is_lookup and candidates.file_signals["path named"].any()
    ):
        return 1
    held = [sum(weights[term] for term in title & candidates.terms_found[at]) for at in itertools.islice(order, 10)]
    return max(held) / (sum(weights[term] for term in title) or 1)
