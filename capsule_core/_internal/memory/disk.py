"""Reader memory on disk, which the server, cold hooks and shell wrappers share.

A reader's file is a row of pairs of 64-bit numbers. The first pair is the format and the time at which the reader
last lost all of its context. Records follow, each appended in one write:

    (0, time)  (1, id)  [(2, oldest time)]  (3, needed id)...  (hash, address)...    a delivery
    (0, time)  (4, id)...                                                            deliveries were forgotten

Times are in milliseconds. Format 1 had the pairs 0 and the lines only.
"""

import array
import contextlib
import itertools
import math
import os
import threading
from collections.abc import Collection, Iterator, Sequence

from capsule_core._internal.memory.base import UNNAMED, WINDOW, Delivery, Seen
from capsule_core._internal.state import State, open_private

FORMAT = 2
FOLDER = "readers"
_TIME, _ID, _OLDEST, _NEEDS, _FORGOTTEN = range(5)
_PAIR_BYTES = 16
_DAY_MILLISECONDS = 86_400_000
# Then the window is read afresh, which drops what has fallen out of it and keeps a server's memory flat.
_LOADED_AT_MOST = WINDOW * 5 // 4
_READERS_LOADED = 16


class _Loaded:
    """A reader's file, as far as it has been read."""

    def __init__(self, header: bytes, read_to: int) -> None:
        self.header, self.read_to, self.seen = header, read_to, Seen()
        self.seen.forget(None, time=_unpack(header)[1] / 1000)


class DiskMemory:
    """Keeps a file for each reader, named by its fingerprint."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._loaded: dict[str, _Loaded] = {}
        self._lock = threading.Lock()

    def add(self, reader: str, delivery: Delivery) -> None:
        self._append(reader, encode_delivery(delivery))

    def forget(self, reader: str, deliveries: Collection[int] | None, *, time: float) -> None:
        if deliveries is None:
            self._start(reader, _milliseconds(time))
        elif deliveries:
            forgotten = itertools.chain.from_iterable((_FORGOTTEN, each) for each in deliveries)
            self._append(reader, [_TIME, _milliseconds(time), *forgotten])

    def recall(self, reader: str) -> Seen:
        with self._lock, contextlib.suppress(FileNotFoundError):
            loaded = self._loaded.pop(reader, None)
            with (self._state.path / FOLDER / reader).open("rb") as file:
                header, size = file.read(_PAIR_BYTES), os.fstat(file.fileno()).st_size
                if size % _PAIR_BYTES or _unpack(header)[:1] not in ([1], [FORMAT]):
                    return Seen()
                is_current = loaded and loaded.header == header and loaded.read_to <= size
                if not loaded or not is_current or len(loaded.seen.hashes) > _LOADED_AT_MOST:
                    loaded = _Loaded(header, max(_PAIR_BYTES, size - _PAIR_BYTES * WINDOW))
                file.seek(loaded.read_to)
                numbers, loaded.read_to = _unpack(file.read(size - loaded.read_to)), size
            for delivery, forgotten in decode_records(numbers):
                if forgotten:
                    loaded.seen.forget(forgotten, time=delivery.time)
                else:
                    loaded.seen.add(delivery)
            self._loaded[reader] = loaded
            if len(self._loaded) > _READERS_LOADED:
                del self._loaded[next(iter(self._loaded))]
            return loaded.seen
        return Seen()

    def _append(self, reader: str, record: list[int]) -> None:
        path = self._state.path / FOLDER / reader
        if not path.exists():
            # Nothing was forgotten, so a delivery that began before this one must still count.
            self._start(reader, max(record[1] - _DAY_MILLISECONDS, 0))
        with open(path, "ab", buffering=0, opener=open_private) as file:
            file.write(array.array("Q", record).tobytes())

    def _start(self, reader: str, milliseconds: int) -> None:
        self._state.write(f"{FOLDER}/{reader}", array.array("Q", [FORMAT, milliseconds]).tobytes())


def encode_delivery(delivery: Delivery) -> list[int]:
    """Give a delivery's record, as a flat list of its pairs."""
    pairs = [(_TIME, _milliseconds(delivery.time)), (_ID, delivery.id)]
    if delivery.oldest < math.inf:
        pairs.append((_OLDEST, _milliseconds(delivery.oldest)))
    pairs += [(_NEEDS, each) for each in delivery.needs]
    pairs += zip(delivery.hashes, delivery.addresses, strict=True)
    return list(itertools.chain.from_iterable(pairs))


def decode_records(numbers: Sequence[int]) -> Iterator[tuple[Delivery, list[int]]]:
    """Give each record as a delivery, with the ids that it forgets. A record that lacks its start is skipped."""
    firsts, seconds = [*numbers[::2], _TIME], numbers[1::2]
    start = firsts.index(_TIME)
    while start < len(seconds):
        end, lines = firsts.index(_TIME, start + 1), start + 1
        facts: dict[int, list[int]] = {_ID: [], _OLDEST: [], _NEEDS: [], _FORGOTTEN: []}
        while firsts[lines] in facts:
            facts[firsts[lines]].append(seconds[lines])
            lines += 1
        delivery = Delivery(
            id=next(iter(facts[_ID]), UNNAMED),
            time=seconds[start] / 1000,
            hashes=firsts[lines:end],
            addresses=seconds[lines:end],
            oldest=min(facts[_OLDEST], default=math.inf) / 1000,
            needs=facts[_NEEDS],
        )
        yield delivery, facts[_FORGOTTEN]
        start = end


def _milliseconds(time: float) -> int:
    return int(time * 1000)


def _unpack(data: bytes) -> list[int]:
    return array.array("Q", data[: len(data) // _PAIR_BYTES * _PAIR_BYTES]).tolist()
