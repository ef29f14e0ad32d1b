"""Gather a batch of files into a segment."""

import bisect
import itertools
import zlib
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from capsule_plugins.project.chunks import NO_SYMBOL, chunks_of, split_name
from capsule_plugins.project.language import Outline
from capsule_plugins.project.roles import role_of
from capsule_plugins.project.segment import CHUNK, KINDS, SYMBOL, Integers, Postings, Segment, ranges
from capsule_plugins.project.words import spellings, terms_of, words_of


class _Field:
    """Collects the words of row after row. Only numbering them is done word by word; the rest is NumPy's."""

    def __init__(self) -> None:
        self._numbers: defaultdict[bytes, int] = defaultdict(itertools.count().__next__)
        self._words: list[int] = []
        self._lengths: list[int] = []

    def add(self, words: Sequence[bytes]) -> None:
        self._words += map(self._numbers.__getitem__, words)
        self._lengths.append(len(words))

    def add_text(self, text: str) -> None:
        if text:
            self.add(words_of(text.encode(errors="replace")))
        else:
            self._lengths.append(0)

    def counted(self) -> tuple[Integers, Integers, Integers]:
        """Give (word, row, count) for each word of each row."""
        rows = np.repeat(np.arange(len(self._lengths)), np.array(self._lengths, np.intp))
        words = np.fromiter(self._words, np.int64, len(self._words))
        pairs, counts = np.unique(words << 32 | rows, return_counts=True)
        return pairs >> 32, pairs & 0xFFFFFFFF, counts

    def by_term(self, words: Integers, rows: Integers, counts: Integers) -> Postings:
        expansions = list(map(terms_of, self._numbers))
        sizes = np.fromiter(map(len, expansions), np.int64)
        terms = np.fromiter(itertools.chain.from_iterable(expansions), np.uint32)
        places = ranges((np.cumsum(sizes) - sizes)[words], sizes[words])
        return Postings.of(terms[places], np.repeat(rows, sizes[words]), np.repeat(counts, sizes[words]))

    def by_spelling(self, words: Integers, rows: Integers, counts: Integers) -> Postings:
        return Postings.of(np.fromiter(map(zlib.crc32, self._numbers), np.uint32)[words], rows, counts)


class SegmentBuilder:
    def __init__(self) -> None:
        self.paths: list[str] = []
        self._roles: list[int] = []
        self._is_code: list[bool] = []
        self._imports: list[str] = []
        self._names: list[str] = []
        self._symbols: list[tuple[int, ...]] = []
        self._chunks: list[tuple[int, ...]] = []
        self._defined: list[str] = []
        self._defined_in: list[int] = []
        self._body, self._name, self._owner, self._path = _Field(), _Field(), _Field(), _Field()

    def add(self, path: str, text: bytes, outline: Outline, *, is_code: bool) -> None:
        file, lines = len(self.paths), text.removesuffix(b"\n").split(b"\n")
        self.paths.append(path)
        self._roles.append(role_of(path, is_code=is_code))
        self._is_code.append(is_code)
        self._imports.append("\n".join(outline.imports))
        self._path.add_text(path.rpartition(".")[0] or path)
        names, first_chunk, starts = list(map(split_name, outline.symbols)), len(self._chunks), []
        for first, last, place in chunks_of(outline.symbols, len(lines)):
            if words := words_of(b" ".join(lines[first - 1 : last])):
                owner, name = ("", "") if place == NO_SYMBOL else names[place]
                self._chunks.append((file, first, last, place if place == NO_SYMBOL else place + len(self._names)))
                starts.append(first)
                self._body.add(words)
                self._name.add_text(name)
                self._owner.add_text(owner)
        for symbol, (_, name) in zip(outline.symbols, names, strict=True):
            self._names.append(symbol.name)
            self._symbols.append((file, KINDS.index(symbol.kind), symbol.first, symbol.last, symbol.top))
            if place := bisect.bisect(starts, symbol.first):
                self._defined.append(name.lower())
                self._defined_in.append(first_chunk + place - 1)

    def finish(self) -> Segment:
        symbols, chunks = np.array(self._symbols, SYMBOL), np.array(self._chunks, CHUNK)
        words, rows, counts = self._body.counted()
        in_code = np.array(self._is_code, bool)[chunks["file"]][rows]
        defined_in = np.array(self._defined_in, np.int64)
        fields = {
            "body": self._body.by_term(words, rows, counts),
            "name": self._name.by_term(*self._name.counted()),
            "owner": self._owner.by_term(*self._owner.counted()),
            "path": self._path.by_term(*self._path.counted()),
            "spelling": self._body.by_spelling(words[in_code], rows[in_code], counts[in_code]),
            "defines": Postings.of(spellings(self._defined), defined_in, np.ones_like(defined_in)),
        }
        return Segment(self.paths, self._roles, self._imports, self._names, symbols, chunks, fields)
