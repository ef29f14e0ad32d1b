"""A store that lives as long as its process, for library users and tests."""

import hashlib
import threading
import time
from collections.abc import Iterable, Iterator

import attrs

from capsule_core._internal.errors import StoreError, UnknownCapsuleError
from capsule_core._internal.settings import CacheSettings
from capsule_core._internal.store.base import Content, Origin, Usage, chunks_of, id_of, parse_id
from capsule_core._internal.store.collector import Entry, choose_victims, trusted_now


@attrs.define
class _Kept:
    data: bytes
    used: float = 0
    origins: list[Origin] = attrs.Factory(list)
    references: set[str] = attrs.Factory(set)


class MemoryStore:
    """Keeps originals in memory. Pass one as `Engine(store=...)`."""

    in_memory = True
    """An engine that is given no state folder keeps the rest of its state in memory too."""

    def __init__(self) -> None:
        self._oldest_first: dict[str, _Kept] = {}
        self._series: dict[str, list[str]] = {}
        self._pins: dict[str, tuple[float, list[str]]] = {}
        self._size = 0
        self._latest = 0.0
        self._lock = threading.RLock()

    def put(self, content: Content, *, kind: str = "output", series: str = "", references: Iterable[str] = ()) -> str:
        data = b"".join(chunks_of(content))
        capsule_id = id_of(hashlib.sha256(data).hexdigest())
        with self._lock:
            kept = self._oldest_first.get(capsule_id) or _Kept(data)
            if kept.data != data:
                raise StoreError(f"{capsule_id} already names other bytes, so these were not stored.")
            self.delete(capsule_id)
            earlier = [other for other in self._series.get(series, []) if other != capsule_id][-1:]
            if series:
                self._series[series] = [*earlier, capsule_id]
            others = [origin for origin in kept.origins if origin[:2] != (kind, series)]
            kept.origins = [Origin(kind, series, next(iter(earlier), None)), *others]
            kept.references.update(references)
            kept.used = self._now()
            self._oldest_first[capsule_id] = kept
            self._size += len(data)
        return capsule_id

    def chunks(self, capsule_id: str) -> Iterator[bytes]:
        if (kept := self._oldest_first.get(capsule_id := parse_id(capsule_id))) is None:
            raise UnknownCapsuleError(capsule_id)
        yield from chunks_of(kept.data)

    def origins(self, capsule_id: str) -> list[Origin]:
        kept = self._oldest_first.get(capsule_id)
        return list(kept.origins) if kept else []

    def pin(self, owner: str, capsule_ids: Iterable[str], *, days: float = 30) -> None:
        with self._lock:
            self._pins[owner] = (self._now() + days * 86_400, list(capsule_ids))

    def delete(self, capsule_id: str) -> bool:
        with self._lock:
            if kept := self._oldest_first.pop(parse_id(capsule_id), None):
                self._size -= len(kept.data)
        return kept is not None

    def clear(self) -> int:
        with self._lock:
            self._pins.clear()
            self._series.clear()
            return sum(map(self.delete, list(self._oldest_first)))

    def sizes(self) -> dict[str, int]:
        with self._lock:
            return {capsule_id: len(kept.data) for capsule_id, kept in self._oldest_first.items()}

    def usage(self) -> Usage:
        return Usage(len(self._oldest_first), self._size)

    def collect(self, limits: CacheSettings) -> int:
        with self._lock:
            capsules = self._oldest_first
            entries = [Entry(name, len(kept.data), kept.used) for name, kept in reversed(capsules.items())]
            now = trusted_now(entries, limits, time.time())
            victims = choose_victims(
                entries,
                predecessors={
                    name: [origin.predecessor for origin in kept.origins if origin.predecessor]
                    for name, kept in capsules.items()
                },
                references={name: kept.references for name, kept in capsules.items()},
                pinned=[name for until, names in self._pins.values() if until >= now for name in names],
                limits=limits,
                now=now,
            )
            return sum(self.delete(victim.capsule_id) for victim in victims)

    def _now(self) -> float:
        """Give the time, which never runs backwards even if the clock does."""
        self._latest = max(self._latest, time.time())
        return self._latest
