"""Weigh the signals into an order of files, and a likelihood for each chunk."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from capsule_plugins.project.index.segment import Floats
from capsule_plugins.project.query.signals import Candidates, greatest
from capsule_plugins.project.query.task import Task


class Weights(NamedTuple):
    files: Mapping[str, float]
    chunks: Mapping[str, float]
    """`file` weighs the score of the chunk's file."""


# Log-odds, as `bench/retrieval.py fit` gives them.
WEIGHTS = Weights(
    files={
        "words": 1.7,
        "title": 3.4,
        "path words": 1.5,
        "path named": 1.5,
        "scope": 1.7,
        "size": -1.4,
        "not source": -1.0,
        "name words": 1.2,
        "symbol named": 0.5,
        "method named": 2.2,
        "code words": 1.9,
        "quoted": 0.9,
        "branches": 2.1,
        "pagerank": 0.8,
    },
    chunks={
        "file": 0.8,
        "words": 2.8,
        "best in file": 2.8,
        "name words": 1.1,
        "symbol named": 0.3,
        "method named": 2.3,
        "quoted": 0.1,
        "definition": 1.9,
        "preamble": -0.8,
        "branches": 1.3,
        "length": 1.5,
        "rivals": -1.6,
        "not source": -0.6,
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
    files = files + _QUOTED * greatest(candidates.phrase_held, candidates.chunk_files, len(files))
    chunks += _QUOTED * candidates.phrase_held
    if task.is_lookup:
        asked = (signals["symbol named"] > 0) * (1 + signals["method named"] + signals["symbol named"])
        by_file = 4.0 * (candidates.file_signals["path named"] > 0)
        np.maximum.at(by_file, candidates.chunk_files, asked)
        files = files + _LOOKED_UP * by_file
        chunks += _LOOKED_UP * (asked + (by_file > 3)[candidates.chunk_files] * 2)
    return Ranking(files, np.exp(chunks - chunks.max()))
