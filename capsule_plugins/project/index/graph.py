"""Which file imports which."""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from capsule_plugins.project.index.sources import UnusableFileError, read_source
from capsule_plugins.project.language import Files

if TYPE_CHECKING:
    from capsule_plugins.project.index.segment import Floats, Integers
    from capsule_plugins.project.index.tables import Index

_RESTART = 0.5
_ITERATIONS = 8


def _text_of(root: Path, path: str) -> str:
    with contextlib.suppress(UnusableFileError):
        return read_source(root, path).text.decode(errors="replace")
    return ""


class ImportGraph:
    """The imports between files. Edge n leads from row `importers[n]` to row `imported[n]`."""

    def __init__(self, index: Index, imports: Sequence[str], earlier: ImportGraph | None) -> None:
        self._size = len(index.paths)
        records, row_of = index.contents.records, index.row_of
        self._manifests: list[str] = [
            records[path].sha256 for path in row_of if path.rpartition("/")[2] in index.languages.manifests
        ]
        # Imports resolve as before unless a file came or went, or a manifest changed.
        if earlier and earlier._manifests == self._manifests and earlier._files.paths == row_of.keys():
            self._files: Files = earlier._files
            known = earlier._resolved
        else:
            self._files, known = Files(row_of, functools.partial(_text_of, index.root), index.root.name), {}
        self._resolved: dict[str, tuple[str, tuple[str, ...]]] = {}
        for path, row in row_of.items():
            if specs := imports[row]:
                was = known.get(path)
                self._resolved[path] = was if was and was[0] == specs else (specs, self._resolve(path, specs, index))
        targets = [paths for _, paths in self._resolved.values()]
        sources = np.fromiter(map(row_of.__getitem__, self._resolved), np.intp)
        self.importers: Integers = np.repeat(sources, np.fromiter(map(len, targets), np.intp))
        self.imported: Integers = np.fromiter(map(row_of.__getitem__, itertools.chain(*targets)), np.intp)
        self.is_imported = np.bincount(self.imported, minlength=self._size) > 0

    def _resolve(self, path: str, specs: str, index: Index) -> tuple[str, ...]:
        return tuple(sorted(index.languages.resolve(path, specs.split("\n"), self._files)))

    def distances(self, files: Iterable[int], *, to_importers: bool, depth: int | None = None) -> Integers:
        """Give, for every file, the fewest imports between it and one of *files*, or -1."""
        start, end = (self.imported, self.importers) if to_importers else (self.importers, self.imported)
        distance = np.full(self._size, -1)
        distance[list(files)] = 0
        for step in range(self._size if depth is None else depth):
            reached = end[(distance[start] == step) & (distance[end] < 0)]
            if not len(reached):
                break
            distance[reached] = step + 1
        return distance

    def pagerank(self, seeds: Floats) -> Floats:
        """How often a walk along imports, either way, that keeps restarting from *seeds* is at each file."""
        start, end = np.append(self.importers, self.imported), np.append(self.imported, self.importers)
        degree = np.bincount(start, minlength=self._size).clip(min=1)
        rank = seeds = seeds / (seeds.sum() or 1)
        for _ in range(_ITERATIONS):
            rank = _RESTART * seeds + (1 - _RESTART) * np.bincount(end, (rank / degree)[start], self._size)
        return rank
