"""All segments of a project as one table of files, one of symbols and one of chunks."""

import functools
from pathlib import Path

import numpy as np

from capsule_plugins.project.index.builder import SegmentBuilder
from capsule_plugins.project.index.chunks import NO_SYMBOL, split_name
from capsule_plugins.project.index.database import Contents
from capsule_plugins.project.index.graph import ImportGraph
from capsule_plugins.project.index.registry import Languages
from capsule_plugins.project.index.segment import KINDS, Floats, Integers
from capsule_plugins.project.index.words import spellings
from capsule_plugins.project.language import TITLED, Symbol


class Index:
    """The tables of files, symbols and chunks, each known by its row. Rows of earlier versions are not `live`."""

    def __init__(self, root: Path, contents: Contents, languages: Languages, before: "Index | None") -> None:
        self.root, self.contents, self.languages = root, contents, languages
        segments = dict(contents.segments) or {0: SegmentBuilder().finish()}
        self._segments = list(segments.values())
        self.paths = [path for each in self._segments for path in each.paths]
        self.names = [name for each in self._segments for name in each.names]
        self.roles = np.array([role for each in self._segments for role in each.roles], np.int8)
        self.live = np.array(
            [
                (record := contents.records.get(path)) is not None and record.segment == number
                for number, segment in segments.items()
                for path in segment.paths
            ],
            bool,
        )
        self.row_of = {self.paths[row]: row for row in np.flatnonzero(self.live).tolist()}

        files, symbols, chunks = np.array(
            [(len(each.paths), len(each.symbols), len(each.chunks)) for each in self._segments]
        ).T
        self._file_starts, self._chunk_starts = np.cumsum(files) - files, np.cumsum(chunks) - chunks
        self.symbols = np.concatenate([each.symbols for each in self._segments])
        self.symbols["file"] += np.repeat(self._file_starts, symbols)
        self.chunks = np.concatenate([each.chunks for each in self._segments])
        self.chunks["file"] += np.repeat(self._file_starts, chunks)
        owned = self.chunks["symbol"] != NO_SYMBOL
        self.chunks["symbol"] += np.repeat(np.cumsum(symbols) - symbols, chunks) * owned
        self.file_of: Integers = self.chunks["file"].astype(np.intp)
        self.live_chunks = self.live[self.file_of]
        self._earlier_graph: ImportGraph | None = vars(before).get("graph", before._earlier_graph) if before else None

    @functools.cached_property
    def graph(self) -> ImportGraph:
        imports = [specs for each in self._segments for specs in each.imports]
        earlier, self._earlier_graph = self._earlier_graph, None
        return ImportGraph(self, imports, earlier)

    def symbol(self, row: int) -> Symbol:
        _, kind, first, last, top = self.symbols[row].item()
        return Symbol(self.names[row], KINDS[kind], first, last, top)

    def symbols_in(self, file: int) -> range:
        return range(*self._symbol_files.searchsorted([file, file + 1]))

    def chunks_in(self, file: int) -> range:
        return range(*self.file_of.searchsorted([file, file + 1]))

    def defined_as(self, name: str) -> list[int]:
        """Give the symbols with this last name, in any case."""
        found = []
        for chunk in self.find("defines", spellings([name.lower()]))[1].tolist():
            file, first, last, _ = self.chunks[chunk].item()
            rows = self.symbols_in(file)
            starts = self.symbols["first"][rows.start : rows.stop]
            here = np.flatnonzero((starts >= first) & (starts <= last)) + rows.start
            found += [row for row in here.tolist() if split_name(self.symbol(row))[1].lower() == name.lower()]
        return [row for row in found if self.symbol(row).kind not in TITLED]

    def find(self, field: str, keys: Integers) -> tuple[Integers, Integers, Integers]:
        """Give (place in *keys*, row, count) of every live hit in one of a segment's fields."""
        by_file = field == "path"
        starts, live = (self._file_starts, self.live) if by_file else (self._chunk_starts, self.live_chunks)
        places, local_rows, counts = zip(*(each.fields[field].find(keys) for each in self._segments), strict=True)
        rows = np.concatenate([row.astype(np.intp) + start for row, start in zip(local_rows, starts, strict=True)])
        keep = live[rows]
        return np.concatenate(places)[keep], rows[keep], np.concatenate(counts)[keep]

    def lengths(self, field: str) -> Floats:
        """Give the number of terms in one field of every row."""
        return np.concatenate([each.lengths[field] for each in self._segments])

    @functools.cached_property
    def alphabetical(self) -> Integers:
        """Each file's place by path. It breaks ties, so that answers do not depend on the order of edits."""
        return np.argsort(sorted(range(len(self.paths)), key=self.paths.__getitem__))

    @functools.cached_property
    def _symbol_files(self) -> Integers:
        return self.symbols["file"].astype(np.intp)
