"""Reader memory that lives as long as its process."""

import threading
from collections.abc import Collection

from capsule_core._internal.memory.base import WINDOW, Delivery, Seen

_MOST_READERS = 256


class ProcessMemory:
    """Keeps the latest readers' deliveries in this process. Pass one as `Engine(memory=...)`."""

    def __init__(self) -> None:
        self._readers: dict[str, Seen] = {}
        self._lock = threading.Lock()

    def add(self, reader: str, delivery: Delivery) -> None:
        with self._lock:
            self._use(reader).add(delivery)

    def forget(self, reader: str, deliveries: Collection[int] | None, *, time: float) -> None:
        with self._lock:
            if deliveries is None:
                self._readers.pop(reader, None)
            self._use(reader).forget(deliveries, time=time)

    def recall(self, reader: str) -> Seen:
        return self._readers.get(reader) or Seen()

    def _use(self, reader: str) -> Seen:
        seen = self._readers.pop(reader, None) or Seen()
        self._readers[reader] = seen = seen.trimmed() if len(seen.hashes) > 2 * WINDOW else seen
        if len(self._readers) > _MOST_READERS:
            del self._readers[next(iter(self._readers))]
        return seen
