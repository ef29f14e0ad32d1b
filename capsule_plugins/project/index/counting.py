"""Count the words of many texts at once. Python sees each distinct word once, and NumPy each use."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from capsule_plugins.project.index.segment import Integers, run_starts
from capsule_plugins.project.index.words import LONGEST_WORD, blanked

_FIRST_BYTES = np.array([(1 << 8 * count) - 1 for count in range(9)], np.uint64)
_ODD_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class Counts(NamedTuple):
    """Entry n says that text `rows[n]` holds `vocabulary[words[n]]`, `counts[n]` times."""

    vocabulary: list[bytes]
    words: Integers
    rows: Integers
    counts: Integers


def count_words(texts: Sequence[bytes]) -> Counts:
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
