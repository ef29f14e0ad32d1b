"""Read an output of any size in bounded memory: its two ends, and the error lines between."""

from collections.abc import Iterator
from typing import NamedTuple

from capsule_core._internal.error_words import ERROR_WORDS
from capsule_core._internal.patterns import literal_finder
from capsule_core._internal.store.base import Content, chunks_of

WHOLE_UP_TO_BYTES = 4 << 20
_END_BYTES = 128 << 10
_LINE_BYTES = 4_000
_HITS_PER_WORD_AND_CHUNK = 40
_MOST_HITS = 2_000
# A word may go on past the total up to this, so that a flood of one cannot crowd out another.
_RESERVED_HITS_PER_WORD = 50
_DIGITS = b"0123456789"


class Sample(NamedTuple):
    text: str
    numbers: list[int]
    """The number in the original of each line of `text`."""


def take_sample(content: Content) -> Sample:
    kept: dict[int, bytes] = {}
    shapes: dict[bytes, set[bytes]] = {word.encode(): set() for word in ERROR_WORDS}
    ending: list[tuple[int, bytes]] = []
    number = 1
    for block in _whole_lines(content):
        if number == 1:
            head = block[: block.find(b"\n", _END_BYTES) + 1 or None]
            kept.update(enumerate(head.split(b"\n")[:-1], 1))
        kept.update(_error_lines(block, number, shapes))
        ending = [*ending[-1:], (number, block)]
        number += block.count(b"\n")
    tail = b"".join(block for _, block in ending)
    lines = tail[tail.rfind(b"\n", 0, max(len(tail) - _END_BYTES, 0)) + 1 :].split(b"\n")[:-1]
    kept.update(enumerate(lines, number - len(lines)))
    numbers = sorted(kept)
    return Sample("".join(f"{_clipped(kept[each])}\n" for each in numbers), numbers)


def _whole_lines(content: Content) -> Iterator[bytes]:
    """Give blocks that end at a line's end. A line that outgrows a chunk loses its middle."""
    start = b""
    for chunk in chunks_of(content):
        end = chunk.rfind(b"\n") + 1
        if end:
            yield start + chunk[:end]
            start = chunk[end:]
        else:
            start = (start + chunk)[:_LINE_BYTES] + (start + chunk)[_LINE_BYTES:][-_LINE_BYTES:]
    if start:
        yield start + b"\n"


def _error_lines(
    block: bytes, first_number: int, shapes_by_word: dict[bytes, set[bytes]]
) -> Iterator[tuple[int, bytes]]:
    lowered = block.lower()
    is_full = sum(map(len, shapes_by_word.values())) >= _MOST_HITS
    for number in sorted(literal_finder(tuple(shapes_by_word)).Match(lowered) or ()):
        word = ERROR_WORDS[number].encode()
        shapes = shapes_by_word[word]
        if is_full and len(shapes) >= _RESERVED_HITS_PER_WORD:
            continue
        end = 0
        for _ in range(_HITS_PER_WORD_AND_CHUNK):
            if (at := lowered.find(word, end)) < 0:
                break
            start, end = block.rfind(b"\n", 0, at) + 1, block.find(b"\n", at)
            if (shape := block[start:end][:200].translate(None, _DIGITS)) not in shapes:
                shapes.add(shape)
                yield first_number + block.count(b"\n", 0, start), block[start:end][: 2 * _LINE_BYTES]


def _clipped(line: bytes) -> str:
    if len(line) <= _LINE_BYTES:
        return line.decode(errors="replace")
    head, tail = (part.decode(errors="ignore") for part in (line[:1000], line[-500:]))
    return f"{head}[… rest of this line omitted …]{tail}"
