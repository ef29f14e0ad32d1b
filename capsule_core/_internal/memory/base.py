"""What a reader has been sent, delivery by delivery, as keyed hashes of its lines."""

from __future__ import annotations

import copy
import hashlib
import itertools
import math
from typing import TYPE_CHECKING, NamedTuple, Protocol

if TYPE_CHECKING:
    from collections.abc import Collection, Iterable, Sequence

NUMBER_MASK = (1 << 22) - 1
UNNUMBERED = 1 << 21
"""Is added to the number of a line that was shown without it. Alone, it marks a file that the reader wrote to."""
UNNAMED = 0
"""The id of every delivery that was given no name."""
WINDOW = 20_000
"""More lines than this do not fit a context, and the bound keeps every call equally quick."""


class Delivery(NamedTuple):
    """The lines that one message gave a reader, whether as text or by reference. Times are seconds since 1970."""

    id: int
    """A 64-bit hash of its name."""
    time: float
    hashes: Sequence[int]
    """A 64-bit hash of each line's text."""
    addresses: Sequence[int]
    """For each line, a hash of its file with its number in the low bits, or 0."""
    oldest: float = math.inf
    """When the oldest text that it refers to was sent. It expires with that text."""
    needs: Sequence[int] = ()
    """The ids of the deliveries that it refers to, directly or not. It is forgotten with any of them."""


class Memory(Protocol):
    """Keeps deliveries by reader. `capsule_core.testing.MemoryContract` tests an implementation."""

    def add(self, reader: str, delivery: Delivery) -> None:
        """Note that *reader*, which is a fingerprint, has been sent a delivery."""

    def forget(self, reader: str, deliveries: Collection[int] | None, *, time: float) -> None:
        """Note that at *time* the reader lost the deliveries with these ids, or all for `None`."""

    def recall(self, reader: str) -> Seen:
        """Give what the reader has. The caller does not change it."""


class Seen:
    """An index of one reader's latest lines, in the order in which they were sent.

    A line's place is its index in `hashes` and in `addresses`. A zero in both stands before each delivery.
    """

    def __init__(self) -> None:
        self.hashes: list[int] = []
        self.addresses: list[int] = []
        self._deliveries: list[Delivery] = []
        self._lost: set[int] = set()
        """Indexes into `_deliveries`."""
        self._delivery_at: list[int] = []
        self._latest: dict[int, int] = {}
        self._forgotten_at = 0.0
        self._period = (0.0, math.inf)

    def add(self, delivery: Delivery) -> None:
        """Append a delivery. One that was made before the latest `forget` may have gone with it, and counts as lost."""
        index, first = len(self._deliveries), len(self.hashes) + 1
        if delivery.time < self._forgotten_at:
            self._lost.add(index)
        self._deliveries.append(delivery._replace(hashes=(), addresses=()))
        self._delivery_at += [index] * (1 + len(delivery.hashes))
        self.addresses += [0, *delivery.addresses]
        self.hashes += [0, *delivery.hashes]
        places = range(first, len(self.hashes))
        self._latest.update(zip(delivery.hashes, places, strict=True))
        self._latest.update(zip(delivery.addresses, places, strict=True))

    def forget(self, deliveries: Collection[int] | None, *, time: float) -> None:
        """Mark deliveries as lost. They still hide older copies of their lines, which a reference could not mean."""
        ids = None if deliveries is None else set(deliveries)
        for index, delivery in enumerate(self._deliveries):
            if ids is None or delivery.id in ids or not ids.isdisjoint(delivery.needs):
                self._lost.add(index)
        self._forgotten_at = time

    def trimmed(self) -> Seen:
        """Give a new index of only the deliveries that reach into the window."""
        seen, start = Seen(), 0
        for index, places in itertools.groupby(self._delivery_at):
            end = start + len(list(places))
            if end > len(self.hashes) - WINDOW:
                if index in self._lost:
                    seen._lost.add(len(seen._deliveries))
                lines = slice(start + 1, end)
                seen.add(self._deliveries[index]._replace(hashes=self.hashes[lines], addresses=self.addresses[lines]))
            start = end
        seen._forgotten_at = self._forgotten_at
        return seen

    def between(self, start: float, end: float) -> Seen:
        """Give the same index, in which only text that was sent in this period counts."""
        seen = copy.copy(self)
        seen._period = (start, end)
        return seen

    def place_of(self, hash_or_address: int) -> int | None:
        """Give the place at which this line or address was last sent, if the reader still has that."""
        place = self._latest.get(hash_or_address) if hash_or_address else None
        if place is None or place < len(self.hashes) - WINDOW or (index := self._delivery_at[place]) in self._lost:
            return None
        delivery, (start, end) = self._deliveries[index], self._period
        return place if start <= delivery.time <= end and start <= delivery.oldest else None

    def among(self, hashes: Iterable[int]) -> set[int]:
        """Give those of these lines that were ever sent, as a quick first test."""
        return self._latest.keys() & hashes

    def sources_of(self, hashes_and_addresses: Iterable[int]) -> list[Delivery]:
        """Give the deliveries in which these were last sent, without their lines."""
        places = (place for place in map(self.place_of, set(hashes_and_addresses)) if place is not None)
        return [self._deliveries[index] for index in {self._delivery_at[place] for place in places}]


class HashedLines(NamedTuple):
    """Lines in the form in which a `Delivery` keeps them."""

    hashes: Sequence[int] = ()
    addresses: Sequence[int] = ()

    def delivery(self, delivery_id: int, time: float, sources: Sequence[Delivery] = ()) -> Delivery:
        """Make a delivery of these lines, some of which only refer to the *sources*."""
        oldest = min((min(source.time, source.oldest) for source in sources), default=math.inf)
        needs = {each for source in sources for each in (source.id, *source.needs)}
        return Delivery(delivery_id, time, self.hashes, self.addresses, oldest, sorted(needs))


def hash_lines(key: bytes, lines: Iterable[tuple[str, str, int]]) -> HashedLines:
    """Hash each (text, file, number). A line that has no file has no address."""
    keyed = hashlib.blake2s(key=key[:32], digest_size=8)
    keyed.update(b"line")

    def hashed(text: str) -> int:
        digest = keyed.copy()
        digest.update(text.encode(errors="surrogatepass"))
        return int.from_bytes(digest.digest())

    files: dict[str, int] = {}
    hashes, addresses = [], []
    for text, file, number in lines:
        if file and file not in files:
            files[file] = hashed(f"\n{file}") & ~NUMBER_MASK
        hashes.append(hashed(text))
        addresses.append(files[file] | number if file and 0 < number <= NUMBER_MASK else 0)
    return HashedLines(hashes, addresses)
