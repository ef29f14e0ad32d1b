"""Weigh the signals into an order of files, and a likelihood for each chunk."""

import itertools
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from capsule_plugins.project.index.segment import Floats
from capsule_plugins.project.project import Project
from capsule_plugins.project.query.excerpts import Match, enclosing, match_of
from capsule_plugins.project.query.signals import Candidates, gather, greatest
from capsule_plugins.project.query.task import Task


class Weights(NamedTuple):
    files: Mapping[str, float]
    chunks: Mapping[str, float]
    """`file` weighs the score of the chunk's file."""


# Log-odds, as `bench/retrieval.py fit` gives them.
WEIGHTS = Weights(
    files={
        "words": 2.5,
        "title": 1.1,
        "path words": 1.5,
        "path named": 1.2,
        "scope": 1.5,
        "size": -1.0,
        "not source": -1.5,
        "not code": -2.2,
        "best chunk": 0.8,
        "name words": 0.3,
        "name letters": 0.8,
        "symbol named": 0.3,
        "method named": 2.0,
        "identifiers": 0.8,
        "code words": 1.7,
        "pairs": 0.8,
        "branches": 2.2,
        "pagerank": 0.6,
    },
    chunks={
        "file": 0.7,
        "words": 1.8,
        "best in file": 2.1,
        "distinct": 1.4,
        "name words": 0.9,
        "name letters": 0.4,
        "owner words": 0.8,
        "symbol named": 0.4,
        "method named": 1.5,
        "identifiers": 0.5,
        "pairs": 0.5,
        "definition": 1.0,
        "preamble": -1.6,
        "branches": 0.4,
        "lines": 2.1,
        "code share": 1.3,
        "rivals": -2.5,
        "not source": -1.7,
    },
)
_LOOKED_UP = 20
"""For a bare name or path, what bears it goes before anything that merely uses it."""
_QUOTED = 14
"""Likewise for the code that prints a message. Few of the fitted tasks are of either kind."""


class Ranking(NamedTuple):
    files: Floats
    """Scores in the candidates' order."""
    chunks: Floats
    """Likelihoods in the candidates' order, as shares of the greatest."""


def file_scores(candidates: Candidates, weights: Mapping[str, float]) -> Floats:
    scores = np.sum([weight * candidates.file_signals[name] for name, weight in weights.items()], axis=0)
    return scores - scores.max()  # type: ignore[no-any-return]


def rank(candidates: Candidates, task: Task) -> Ranking:
    """Weigh the candidates' signals into scores for files and likelihoods for chunks."""
    files = file_scores(candidates, WEIGHTS.files)
    signals = candidates.chunk_signals | {"file": files[candidates.chunk_files]}
    chunks = np.sum([weight * signals[name] for name, weight in WEIGHTS.chunks.items()], axis=0)
    # A file is as likely as its own signals make it, and as its chunks are together.
    files = (files + np.log(np.bincount(candidates.chunk_files, np.exp(chunks - chunks.max())))) / 2
    files = files + _QUOTED * greatest(candidates.phrase_held, candidates.chunk_files, len(files))
    chunks += _QUOTED * candidates.phrase_held
    if task.is_lookup:
        asked = (signals["symbol named"] > 0) * (1 + signals["method named"] + signals["symbol named"])
        by_file = 4.0 * (candidates.file_signals["path named"] > 0)
        np.maximum.at(by_file, candidates.chunk_files, asked)
        files = files + _LOOKED_UP * by_file
        chunks += _LOOKED_UP * (asked + (by_file > 3)[candidates.chunk_files] * 2)
    return Ranking(files, np.exp(chunks - chunks.max()))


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
    by_place = {place: match for place, match in by_place.items() if project.is_showable(*match[:3])}
    if not by_place:
        return None
    matched = {match.file for match in by_place.values()}
    files = [file for file in files if file in matched]
    named = _named(candidates, by_place)
    for place in named:
        by_place[place] = by_place[place]._replace(likelihood=max(ranking.chunks[place], _NAMED_LIKELIHOOD))
    matches = sorted(by_place.values(), key=lambda match: -round(match.likelihood, 9))
    wholes = {
        match: whole
        for place, match in by_place.items()
        if match is matches[0] or (task.is_lookup and match.likelihood > 0.1)
        if (whole := enclosing(project, candidates.chunks[place], match)) and project.is_showable(*whole[:3])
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
    title = set(task.terms[task.in_title > 0].tolist()) or set(task.terms[task.is_own].tolist())
    weights = candidates.term_weights
    if candidates.chunk_signals["symbol named"].max() >= 1 or (
        task.is_lookup and candidates.file_signals["path named"].any()
    ):
        return 1
    held = [sum(weights[term] for term in title & candidates.terms_found[at]) for at in itertools.islice(order, 10)]
    return max(held) / (sum(weights[term] for term in title) or 1)
