"""Score every chunk and every file against a task's words, by BM25F."""

from collections.abc import Callable, Iterable

import numpy as np

from capsule_plugins.project.index.roles import Role
from capsule_plugins.project.index.segment import Floats, Integers, ranges
from capsule_plugins.project.index.tables import Index
from capsule_plugins.project.query.task import Task

_SATURATION = 1.2
_PRIORS = np.array([1 if role is Role.SOURCE else 0.3 if role is Role.DATA else 0.5 for role in Role])
Hits = tuple[Integers, Integers, Floats]
"""The term, the row, and how much the term counts there."""


def unit(scores: Floats) -> Floats:
    """Scale scores so that the greatest is 1."""
    return scores / float(scores.max(initial=0) or 1)


def _idf(holders: Integers, total: int) -> Floats:
    idf: Floats = np.log(1 + (total - holders + 0.5) / (holders + 0.5))
    return idf


def _discounts(lengths: Floats, live: Integers, strength: float) -> Floats:
    """Give each row's length factor: a term counts for less in a row that is longer than most."""
    usual = lengths[live][lengths[live] > 0]
    return 1 / (1 - strength + strength * lengths / (usual.mean() if len(usual) else 1))


def _saturated(fields: Iterable[Hits], size: int) -> Callable[[Floats], Floats]:
    """Give a function from the terms' weights to the rows' scores."""
    terms, rows, counts = map(np.concatenate, zip(*fields, strict=True))
    pairs, places = np.unique(terms * size + rows, return_inverse=True)
    frequency = np.bincount(places, counts)
    terms, rows, worth = pairs // size, pairs % size, frequency / (frequency + _SATURATION)
    return lambda weights: np.bincount(rows, worth * weights[terms], size).astype(np.float64)


class Matches:
    """The scores of all chunks and files, from 0 to 1. They favour source over tests, prose and data."""

    def __init__(self, index: Index, task: Task) -> None:
        file_of, files, chunks = index.file_of, len(index.paths), len(index.chunks)
        live_files, live_chunks = np.flatnonzero(index.live), np.flatnonzero(index.live_chunks)
        body, name, owner, path = (index.find(field, task.terms) for field in ("body", "name", "owner", "path"))
        body_lengths, name_lengths = index.lengths("body"), index.lengths("name")
        self.priors: Floats = _PRIORS[index.roles]
        self.chunk_counts = np.bincount(file_of, minlength=files)
        in_bodies, in_names = (np.bincount(hits[0], minlength=len(task.terms)) for hits in (body, name))
        # A word that the project names things with says more than one that it only uses in passing.
        emphasis = task.weights * np.exp(0.5 * np.sqrt(in_names / (in_bodies + in_names + 1)))
        self.weights = weights = emphasis * _idf(in_bodies, len(live_chunks))
        """How much each of the task's terms counts in this project."""
        chunk_priors = self.priors[file_of]

        spread = self.chunk_counts[path[1]]
        by_chunk = _saturated(
            [
                (*body[:2], body[2] * _discounts(body_lengths, live_chunks, 0.75)[body[1]]),
                (*name[:2], 2.0 * name[2] * _discounts(name_lengths, live_chunks, 0.5)[name[1]]),
                (*owner[:2], 1.0 * owner[2]),
                (path[0].repeat(spread), ranges(file_of.searchsorted(path[1]), spread), 1.0 * path[2].repeat(spread)),
            ],
            chunks,
        )
        self.chunk = unit(by_chunk(weights) * chunk_priors)
        self.chunk_by_title = unit(by_chunk(weights * task.in_title) * chunk_priors)
        self.name = unit(np.bincount(name[1], weights[name[0]], chunks) * chunk_priors)
        self.owner = unit(np.bincount(owner[1], weights[owner[0]], chunks).astype(np.float64))
        self.name_share: Floats = (
            np.bincount(name[1], name[2] * task.is_own[name[0]], chunks) / name_lengths.clip(min=1)
        ).clip(max=1)
        """How much of each chunk's name the task spells out."""

        def whole_file(hits: tuple[Integers, Integers, Integers], lengths: Floats, weight: float) -> Hits:
            rows, totals = file_of[hits[1]], np.bincount(file_of, lengths, files).astype(np.float64)
            return hits[0], rows, weight * hits[2] * _discounts(totals, live_files, 0.75)[rows]

        pairs, places, sharers = np.unique(body[0] * files + file_of[body[1]], return_inverse=True, return_counts=True)
        holders = np.bincount(pairs // files, minlength=len(task.terms))
        rarity = np.log((self.chunk_counts[file_of[body[1]]] + 1) / (sharers[places] + 0.5))
        worth = body[2] / (body[2] + _SATURATION) * rarity * np.sqrt(weights * task.weights)[body[0]]
        self.distinct: Floats = np.bincount(body[1], worth, chunks).astype(np.float64)
        """A score by the terms that few other chunks of the same file have."""
        by_file = _saturated(
            [whole_file(body, body_lengths, 1), whole_file(name, name_lengths, 2), (*path[:2], 4.0 * path[2])], files
        )
        self.file = unit(by_file(_idf(holders, len(live_files)) * emphasis) * self.priors)
        self.path = unit(np.bincount(path[1], weights[path[0]], files) * self.priors)
