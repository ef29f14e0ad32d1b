"""Gather a batch of files into a segment."""

import bisect
import itertools
import zlib
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from capsule_plugins.project.index.chunks import NO_SYMBOL, chunks_of, split_name
from capsule_plugins.project.index.roles import role_of
from capsule_plugins.project.index.segment import CHUNK, KINDS, SYMBOL, Integers, Postings, Segment, ranges, run_starts
from capsule_plugins.project.index.words import LONGEST_WORD, blanked, has_words, spellings, terms_of
from capsule_plugins.project.language import TITLED, Outline

_FIRST_BYTES = np.array([(1 << 8 * count) - 1 for count in range(9)], np.uint64)
_ODD_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class Counts(NamedTuple):
    """Entry n says that text `rows[n]` holds `vocabulary[words[n]]`, `counts[n]` times."""

    vocabulary: list[bytes]
    words: Integers
    rows: Integers
    counts: Integers


def count_words(texts: Sequence[bytes]) -> Counts:
    """Count the words of many texts at once. Python sees each distinct word once, and NumPy each use."""
    data = blanked(b" ".join([b"", *texts, b" " * 8]))
    in_word = np.frombuffer(data, np.uint8) != ord(" ")
    edges = np.flatnonzero(in_word[1:] != in_word[:-1]) + 1
    starts, ends = edges[::2].copy(), edges[1::2].copy()
    text_ends = np.cumsum(np.fromiter(map(len, texts), np.int64, len(texts)) + 1)
    rows = np.repeat(np.arange(len(texts)), np.diff(starts.searchsorted(text_ends + 1), prepend=0))
    # With each word's place in the low bits, one sort groups equal words and keeps them in order of row.
    bits = np.uint64(len(starts).bit_length())
    packed = np.sort(_hashes(data, starts, ends - starts) >> bits << bits | np.arange(len(starts), dtype=np.uint64))
    places = (packed - (packed >> bits << bits)).astype(np.int64)
    firsts = run_starts(packed >> bits)
    words = np.repeat(np.arange(len(firsts)), np.diff(firsts, append=len(packed)))
    rows = rows[places]
    pairs = run_starts(words << 32 | rows)
    bounds = map(slice, starts[places[firsts]].tolist(), ends[places[firsts]].tolist())
    return Counts(list(map(data.__getitem__, bounds)), words[pairs], rows[pairs], np.diff(pairs, append=len(packed)))


def _hashes(data: bytes, starts: Integers, lengths: Integers) -> Integers:
    """Mix in eight bytes of every word at a time, leaving behind the words that have ended."""
    eights: Integers = np.ndarray((len(data) - 7,), "<u8", data, strides=(1,))
    hashes = (eights[starts] & _FIRST_BYTES[lengths.clip(max=8)]) * _ODD_MULTIPLIER
    longer = np.arange(len(starts))
    for offset in range(8, LONGEST_WORD + 1, 8):
        longer = longer[lengths[longer] > offset]
        more = eights[starts[longer] + offset] & _FIRST_BYTES[(lengths[longer] - offset).clip(max=8)]
        hashes[longer] = (hashes[longer] ^ hashes[longer] >> np.uint64(29) ^ more) * _ODD_MULTIPLIER
    return (hashes ^ hashes >> np.uint64(32)) * _ODD_MULTIPLIER  # type: ignore[no-any-return]


def _by_term(counted: Counts) -> Postings:
    vocabulary, words, rows, counts = counted
    expansions = list(map(terms_of, vocabulary))
    sizes = np.fromiter(map(len, expansions), np.int64)
    terms = np.fromiter(itertools.chain.from_iterable(expansions), np.uint32)
    places = ranges((np.cumsum(sizes) - sizes)[words], sizes[words])
    return Postings.of(terms[places], np.repeat(rows, sizes[words]), np.repeat(counts, sizes[words]))


def _by_spelling(counted: Counts, wanted_rows: NDArray[np.bool_]) -> Postings:
    vocabulary, words, rows, counts = counted
    keys, wanted = np.fromiter(map(zlib.crc32, vocabulary), np.uint32), wanted_rows[rows]
    return Postings.of(keys[words[wanted]], rows[wanted], counts[wanted])


def _field_of(texts: Iterable[str]) -> Postings:
    return _by_term(count_words([text.encode(errors="replace") for text in texts]))


class SegmentBuilder:
    """Collects files, and builds their segment."""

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
        self._bodies: list[bytes] = []
        self._labels: list[tuple[str, str]] = []

    def add(self, path: str, text: bytes, outline: Outline, *, is_code: bool) -> None:
        file, text = len(self.paths), b"\n%b\n" % text.removesuffix(b"\n")
        ends = (np.frombuffer(text, np.uint8) == ord("\n")).nonzero()[0].data
        self.paths.append(path)
        self._roles.append(role_of(path, text, is_code=is_code))
        self._is_code.append(is_code)
        self._imports.append("\n".join(outline.imports))
        names, first_chunk, starts = list(map(split_name, outline.symbols)), len(self._chunks), []
        for first, last, place in chunks_of(outline.symbols, len(ends) - 1):
            if has_words(body := text[ends[first - 1] : ends[last]]):
                self._chunks.append((file, first, last, place if place == NO_SYMBOL else place + len(self._names)))
                starts.append(first)
                self._bodies.append(body)
                self._labels.append(("", "") if place == NO_SYMBOL else names[place])
        for symbol, (_, name) in zip(outline.symbols, names, strict=True):
            self._names.append(symbol.name)
            self._symbols.append((file, KINDS.index(symbol.kind), symbol.first, symbol.last, symbol.top))
            if symbol.kind not in TITLED and (place := bisect.bisect(starts, symbol.first)):
                self._defined.append(name.lower())
                self._defined_in.append(first_chunk + place - 1)

    def finish(self) -> Segment:
        symbols, chunks = np.array(self._symbols, SYMBOL), np.array(self._chunks, CHUNK)
        body, defined_in = count_words(self._bodies), np.array(self._defined_in, np.int64)
        fields = {
            "body": _by_term(body),
            "name": _field_of(name for _, name in self._labels),
            "owner": _field_of(owner for owner, _ in self._labels),
            "path": _field_of(path.rpartition(".")[0] or path for path in self.paths),
            "spelling": _by_spelling(body, np.array(self._is_code, bool)[chunks["file"]]),
            "defines": Postings.of(spellings(self._defined), defined_in, np.ones_like(defined_in)),
        }
        return Segment(self.paths, self._roles, self._imports, self._names, symbols, chunks, fields)
