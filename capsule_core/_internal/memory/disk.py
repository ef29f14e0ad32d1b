"""What each reader has been sent, kept on disk as keyed hashes so that every process knows it.

A reader's file is a row of pairs of 64-bit words. The first pair is the format and the time at which the reader
last lost its context. Then each delivery has the pair (0, its time), and each of its lines a pair of the line's hash
and its address: the hash of its file, with its number in the low bits, or 0. Times are in milliseconds.
"""

import array
import hashlib
import os
import threading
import time
from collections.abc import Iterable, Sequence

from capsule_core._internal.state import State, open_private

FORMAT = 1
NUMBER_MASK = (1 << 22) - 1
_PAIR_BYTES = 16
# More lines than this do not fit a context window, and the bound keeps every call equally quick.
_WINDOW = 20_000
# Then the window is read afresh, which drops what has fallen out of it and keeps a server's memory flat.
_LOADED_AT_MOST = _WINDOW * 5 // 4
_READERS_IN_MEMORY = 16


class Seen:
    """The latest lines that one reader was sent, in order. A line's place is its index in both lists."""

    def __init__(self) -> None:
        self.hashes: list[int] = []
        self.addresses: list[int] = []
        self.header = b""
        self.read_to = 0
        self._latest: dict[int, int] = {}
        self._times: list[int] = []
        self._expired_before = 0.0

    def extend(self, words: Sequence[int]) -> None:
        hashes, addresses = words[::2], words[1::2]
        places = range(len(self.hashes), len(self.hashes) + len(hashes))
        self.hashes += hashes
        self.addresses += addresses
        self._latest.update(zip(hashes, places, strict=True))
        self._latest.update(zip(addresses, places, strict=True))
        when = 0
        self._times += [when := when if line else address for line, address in zip(hashes, addresses, strict=True)]

    def place_of(self, hash_or_address: int) -> int | None:
        """Where this line or address was last shown, unless that has expired."""
        place = self._latest.get(hash_or_address) if hash_or_address else None
        if place is None or self._times[place] < self._expired_before or place < len(self.hashes) - _WINDOW:
            return None
        return place

    def among(self, hashes: Iterable[int]) -> set[int]:
        """Those of these lines that were ever shown: a quick first test."""
        return self._latest.keys() & hashes

    def dated(self, words: list[int], *, like: Iterable[int]) -> list[int]:
        """Make a delivery as old as the lines that it only refers to, or references would renew them for ever."""
        times = [self._times[place] for place in map(self.place_of, set(like)) if place is not None]
        return [0, min(times), *words] if times else words

    def expire(self, before: float) -> None:
        self._expired_before = before * 1000


class SeenFiles:
    """The files of all readers, each named by its reader's fingerprint."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._loaded: dict[str, Seen] = {}
        self._lock = threading.Lock()

    def words(self, lines: Iterable[tuple[str, str, int]]) -> list[int]:
        """Give the pair of words for each (text, file, number). A line that has no file has no address."""
        keyed = hashlib.blake2s(key=self._state.key[:32], digest_size=8)
        keyed.update(b"line")

        def hashed(text: str) -> int:
            digest = keyed.copy()
            digest.update(text.encode(errors="surrogatepass"))
            return int.from_bytes(digest.digest())

        files: dict[str, int] = {}
        words: list[int] = []
        for text, file, number in lines:
            if file and file not in files:
                files[file] = hashed(f"\n{file}") & ~NUMBER_MASK
            words += (hashed(text), files[file] | number if file and 0 < number <= NUMBER_MASK else 0)
        return words

    def recall(self, reader: str, *, minutes: float) -> Seen:
        with self._lock:
            seen = self._loaded.pop(reader, None) or Seen()
            try:
                with (self._state.path / "readers" / reader).open("rb") as file:
                    header, size = file.read(_PAIR_BYTES), os.fstat(file.fileno()).st_size
                    if size % _PAIR_BYTES or _unpacked(header)[:1] != [FORMAT]:
                        return Seen()
                    if header != seen.header or size < seen.read_to or len(seen.hashes) > _LOADED_AT_MOST:
                        seen = Seen()
                    start = file.seek(
                        max(seen.read_to, _PAIR_BYTES, 0 if seen.read_to else size - _PAIR_BYTES * _WINDOW)
                    )
                    seen.extend(_unpacked(file.read(size - start)))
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
            header = _unpacked(file.read(_PAIR_BYTES))
            if header and header[1] <= when * 1000:
                file.write(array.array("Q", [0, int(when * 1000), *words]).tobytes())

    def forget(self, reader: str) -> None:
        self._start(reader, time.time())

    def _start(self, reader: str, when: float) -> None:
        self._state.write(f"readers/{reader}", array.array("Q", [FORMAT, int(when * 1000)]).tobytes())


def _unpacked(data: bytes) -> list[int]:
    return array.array("Q", data[: len(data) // _PAIR_BYTES * _PAIR_BYTES]).tolist()
