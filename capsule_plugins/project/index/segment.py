"""A segment is the immutable index of one batch of files."""

import functools
import json
import typing
from typing import Any, NamedTuple

import attrs
import numpy as np
import zstandard
from numpy.typing import NDArray

from capsule_plugins.project.language import Kind

Integers = NDArray[np.integer[Any]]
Floats = NDArray[np.floating[Any]]
KINDS: tuple[Kind, ...] = typing.get_args(Kind)
CHUNK = np.dtype([(field, "<i4") for field in ("file", "first", "last", "symbol")])
SYMBOL = np.dtype([(field, "<i4") for field in ("file", "kind", "first", "last", "top")])


def ranges(starts: Integers, lengths: Integers) -> Integers:
    """Join `arange(start, start + length)` for each pair."""
    lengths = lengths.astype(np.int64)
    joined: Integers = np.repeat(starts - (np.cumsum(lengths) - lengths), lengths) + np.arange(lengths.sum())
    return joined


def run_starts(values: Integers) -> Integers:
    return np.flatnonzero(np.append(True, values[1:] != values[:-1])[: len(values)])


class Postings(NamedTuple):
    """For each key, in order, the rows that hold it and how often."""

    keys: Integers
    starts: Integers
    rows: Integers
    counts: Integers

    @classmethod
    def of(cls, keys: Integers, rows: Integers, counts: Integers) -> "Postings":
        # One plain sort of packed numbers is several times faster than sorting by an index.
        packed = np.sort(keys.astype(np.uint64) << 32 | (rows << 8 | counts.clip(max=255)).astype(np.uint64))
        firsts = run_starts(packed >> 8)
        pairs = packed[firsts]
        starts = run_starts(pairs >> 32)
        return cls(
            (pairs[starts] >> 32).astype(np.uint32),
            np.append(starts, len(pairs)).astype(np.int32),
            (pairs >> 8 & 0xFFFFFF).astype(np.min_scalar_type(rows.max(initial=0))),
            np.add.reduceat(packed & 0xFF, firsts).clip(max=255).astype(np.uint8),
        )

    def find(self, wanted: Integers) -> tuple[Integers, Integers, Integers]:
        """Give (place in *wanted*, row, count) of every hit."""
        starts = self.starts[self.keys.searchsorted(wanted)]
        lengths = self.starts[self.keys.searchsorted(wanted, side="right")] - starts
        hits = ranges(starts, lengths)
        return np.repeat(np.arange(len(wanted)), lengths), self.rows[hits], self.counts[hits]


@attrs.frozen(eq=False)
class Segment:
    paths: list[str]
    roles: list[int]
    imports: list[str]
    """For each file, one a line."""
    names: list[str]
    """Of each symbol."""
    symbols: NDArray[np.void]
    chunks: NDArray[np.void]
    fields: dict[str, Postings]
    """Rows are files in `path`, and chunks in the others. `spelling` holds the identifiers that a chunk
    uses, and `defines` the names, in lower case, of the symbols that start in it."""

    @functools.cached_property
    def lengths(self) -> dict[str, Floats]:
        counted = {field: self.fields[field] for field in ("body", "name")}
        return {
            field: np.bincount(postings.rows, postings.counts, len(self.chunks)).astype(np.float64)
            for field, postings in counted.items()
        }

    def dump(self) -> bytes:
        arrays = [array for postings in self.fields.values() for array in postings]
        shapes = [(array.dtype.str, len(array)) for array in arrays]
        header = [self.paths, self.roles, self.imports, self.names, len(self.chunks), list(self.fields), shapes]
        parts = [json.dumps(header).encode(), b"\n", *(each.tobytes() for each in (self.symbols, self.chunks, *arrays))]
        return zstandard.ZstdCompressor(level=1, write_checksum=True).compress(b"".join(parts))

    @classmethod
    def load(cls, blob: bytes) -> "Segment":
        """Read what `dump` wrote. Raises `zstandard.ZstdError` if *blob* is damaged."""
        header, _, data = zstandard.decompress(blob).partition(b"\n")
        paths, roles, imports, names, chunk_count, fields, shapes = json.loads(header)
        arrays, offset = [], 0
        for dtype, length in [(SYMBOL, len(names)), (CHUNK, chunk_count), *shapes]:
            arrays.append(np.frombuffer(data, dtype, length, offset).copy())
            offset += arrays[-1].nbytes
        symbols, chunks, *rest = arrays
        postings = {field: Postings(*rest[4 * n : 4 * n + 4]) for n, field in enumerate(fields)}
        return cls(paths, roles, imports, names, symbols, chunks, postings)
