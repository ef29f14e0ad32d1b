"""What each reader has been sent, kept on disk as keyed hashes so that every process knows it.

A reader's file is a row of 64-bit words: the format, the time at which the reader last lost its context,
and then for each delivery its time and one word for each line. Times are in milliseconds.
A line's word has the top bit set, then 43 bits of hash, then the line number shown with it, if any.
"""

import array
import collections
import contextlib
import hashlib
import os
import threading
import time
from collections.abc import Iterable, Sequence

from capsule_core._internal.state import State, open_private

FORMAT = 1
NUMBER_BITS = 20
_LINE = 1 << 63
_HEADER_BYTES = 16
# More lines than this do not fit a context window, and the bound keeps every call equally quick.
_WINDOW = 20_000
_READERS_IN_MEMORY = 16
_STALE_SECONDS = 86_400


class Seen:
    """The latest lines that one reader was sent, in order."""

    def __init__(self) -> None:
        self.words: list[int] = []
        self._latest: dict[int, int] = {}
        """Where each line's hash last stands in `words`."""
        self._fresh_from = 0
        """Words before this one have expired."""
        self.header = b""
        self.read_to = 0
        self._deliveries: collections.deque[int] = collections.deque()

    def extend(self, words: Sequence[int]) -> None:
        places = range(len(self.words), len(self.words) + len(words))
        self.words += words
        self._latest.update(zip([word >> NUMBER_BITS for word in words], places, strict=True))
        self._deliveries += (place for place, word in zip(places, words, strict=True) if 0 < word < _LINE)

    def place_of(self, word: int) -> int | None:
        """Where this line last stands in `words`, unless that has expired."""
        place = self._latest.get(word >> NUMBER_BITS, -1)
        return place if place >= self._fresh_from else None

    def expire(self, before: float) -> None:
        while self._deliveries and (
            self.words[self._deliveries[0]] < before * 1000 or self._deliveries[0] < len(self.words) - _WINDOW
        ):
            self._deliveries.popleft()
        self._fresh_from = self._deliveries[0] if self._deliveries else len(self.words)


class SeenFiles:
    """The files of all readers, each named by its reader's fingerprint."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._loaded: dict[str, Seen] = {}
        self._lock = threading.Lock()

    def hash_lines(self, lines: Iterable[str]) -> list[int]:
        keyed = hashlib.blake2s(key=self._state.key[:32], digest_size=8)
        keyed.update(b"line")
        words = []
        for line in lines:
            digest = keyed.copy()
            digest.update(line.encode(errors="surrogatepass"))
            words.append(int.from_bytes(digest.digest()) >> NUMBER_BITS << NUMBER_BITS | _LINE)
        return words

    def recall(self, reader: str, *, minutes: float) -> Seen:
        with self._lock:
            seen = self._loaded.pop(reader, None) or Seen()
            try:
                with (self._state.path / "readers" / reader).open("rb") as file:
                    header, size = file.read(_HEADER_BYTES), os.fstat(file.fileno()).st_size
                    if size % 8 or _words(header)[:1] != [FORMAT]:
                        return Seen()
                    if header != seen.header or size < seen.read_to or len(seen.words) > 2 * _WINDOW:
                        seen = Seen()
                    start = file.seek(seen.read_to or max(_HEADER_BYTES, size - 8 * _WINDOW))
                    seen.extend(_words(file.read(size - start)))
                    seen.header, seen.read_to = header, size
            except FileNotFoundError:
                return Seen()
            seen.expire(time.time() - minutes * 60)
            self._loaded[reader] = seen
            if len(self._loaded) > _READERS_IN_MEMORY:
                del self._loaded[next(iter(self._loaded))]
            return seen

    def add(self, reader: str, words: Sequence[int], when: float) -> None:
        """Append a delivery, unless the reader has lost its context since *when*."""
        if not reader or not words:
            return
        path = self._state.path / "readers" / reader
        if not path.exists():
            self._start(reader, when)
        with open(path, "a+b", buffering=0, opener=open_private) as file:
            file.seek(0)
            header = _words(file.read(_HEADER_BYTES))
            if len(header) == 2 and header[1] <= when * 1000:
                file.write(array.array("Q", [int(when * 1000), *words]).tobytes())

    def forget(self, reader: str) -> None:
        self._start(reader, time.time())

    def sweep(self, older_than: float = _STALE_SECONDS) -> None:
        for path in self._state.path.glob("readers/*"):
            with contextlib.suppress(FileNotFoundError):
                if time.time() - path.stat().st_mtime >= older_than:
                    path.unlink()

    def _start(self, reader: str, when: float) -> None:
        self._state.write(f"readers/{reader}", array.array("Q", [FORMAT, int(when * 1000)]).tobytes())


def _words(data: bytes) -> list[int]:
    return array.array("Q", data[: len(data) // 8 * 8]).tolist()
