"""Read chosen lines out of a stream of bytes, in bounded memory however long a line is."""

import collections
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from capsule_core._internal.text import terminal_lines

# A match that spans two chunks is found if it is no longer than this.
_OVERLAP = 4_096
_BEFORE_MATCH, _FROM_MATCH = 100, 400


class Line(NamedTuple):
    number: int
    offset: int
    size: int = 0
    start: bytes = b""
    """As much of it as was asked to be kept."""
    match: tuple[int, bytes] | None = None
    """The bytes around the pattern's first match, and where in the line they begin."""


class LineReader:
    """Gives the lines within *spans*, which are sorted and may be open at the end."""

    def __init__(self, chunks: Iterable[bytes], spans: list[tuple[int, int | None]], pattern: Any, keep: int) -> None:
        self._chunks, self._spans, self._pattern, self._keep = chunks, spans, pattern, keep
        self.count = 0
        """The lines passed so far."""

    def __iter__(self) -> Iterator[Line]:
        ends = [last for _, last in self._spans]
        final = None if None in ends else max(filter(None, ends))
        for line in self._lines():
            self.count = line.number
            if any(first <= line.number <= (last or line.number) for first, last in self._spans):
                yield line
            if line.number == final:
                return

    def _lines(self) -> Iterator[Line]:
        line, overlap = Line(1, 0), b""
        for chunk in self._chunks:
            if (skipped := chunk.count(b"\n")) and line.number + skipped <= self._spans[0][0]:
                end = chunk.rfind(b"\n") + 1
                line, overlap, chunk = Line(line.number + skipped, line.offset + line.size + end), b"", chunk[end:]
                self.count = line.number - 1
            *ended, unended = chunk.split(b"\n")
            for piece in ended:
                yield (line := self._extended(line, overlap, piece))
                line, overlap = Line(line.number + 1, line.offset + line.size + 1), b""
            if unended:
                line, overlap = self._extended(line, overlap, unended), (overlap + unended)[-_OVERLAP:]
        if line.size:
            yield line

    def _extended(self, line: Line, overlap: bytes, piece: bytes) -> Line:
        match = line.match
        if self._pattern and not match and (found := self._pattern.search(overlap + piece)):
            first = max(found.start() - _BEFORE_MATCH, 0)
            match = (line.size - len(overlap) + first, (overlap + piece)[first : first + _FROM_MATCH])
        elif self._pattern and not match and self._matches_as_shown(piece):
            match = (line.size, piece[:_FROM_MATCH])
        start = line.start + piece[: self._keep - len(line.start)]
        return Line(line.number, line.offset, line.size + len(piece), start, match)

    def _matches_as_shown(self, piece: bytes) -> bool:
        """A pattern is usually copied from a view, which has no colour and no carriage return."""
        is_dressed = b"\x1b" in piece or b"\r" in piece
        return is_dressed and any(map(self._pattern.search, terminal_lines(piece.decode(errors="replace"))))


def with_context(lines: Iterable[Line], before: int, after: int) -> Iterator[Line]:
    """Keep the lines that match, and those around them."""
    earlier: collections.deque[Line] = collections.deque(maxlen=before)
    owed = 0
    for line in lines:
        if line.match:
            yield from earlier
            earlier.clear()
            owed = after + 1
        if owed:
            owed -= 1
            yield line
        else:
            earlier.append(line)
