"""The store's objects, under `PREFIX/v1/TENANT/`. No worker edits another's object, so none needs a lock.

bodies/ID              the bytes, in zstd
uses/ID.TIME.WHAT      one `put`: its origin and its references
series/NAME            the last two ids of a series
pins/OWNER             ids to keep, and until when
claims/ID.PROJECT      empty
"""

import collections
import hashlib
import json
import tempfile
import threading
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import zstandard

from capsule_core import UnknownCapsuleError
from capsule_core.plugin import CacheSettings, DamagedCapsuleError, Origin, SettingsError, StoreError, Usage, parse_id
from capsule_core.stores import Content, Entry, choose_victims, chunks_of, id_of, trusted_now
from capsule_plugins.s3.objects import Claims, Objects, hashed

FORMAT = 1
_IN_MEMORY_BYTES = 16 << 20
_LISTING_SECONDS = 300


class S3Store:
    """Keeps one *tenant*'s originals in a *bucket*, through your boto3 S3 *client*. Other tenants' ids are unknown."""

    project = Path("/shared")
    """The default project of every engine on this store, so that workers agree whatever their folders."""

    def __init__(self, client: Any, bucket: str, *, tenant: str, prefix: str = "capsule") -> None:
        if not isinstance(tenant, str) or not tenant:
            raise SettingsError(f"The tenant is {tenant!r}. Give the name of whoever owns the conversations.")
        self._objects = Objects(client, bucket, f"{prefix.strip('/')}/v{FORMAT}/{hashed(tenant)}/".lstrip("/"))
        self.claims = Claims(self._objects)
        self._listed: tuple[float, dict[str, int]] | None = None
        self._lock = threading.Lock()

    def put(self, content: Content, *, kind: str = "output", series: str = "", references: Iterable[str] = ()) -> str:
        digest, compressor = hashlib.sha256(), zstandard.ZstdCompressor().compressobj()
        with tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES) as body:
            for chunk in chunks_of(content):
                digest.update(chunk)
                body.write(compressor.compress(chunk))
            body.write(compressor.flush())
            capsule_id, size = id_of(sha256 := digest.hexdigest()), body.tell()
            taken = {
                name.lower(): value for name, value in (self._objects.metadata(f"bodies/{capsule_id}") or {}).items()
            }
            if taken.get("sha256", sha256) != sha256:
                raise StoreError(f"{capsule_id} already names other bytes, so these were not stored.")
            # The use comes first: it keeps another worker's collector off the body.
            self._note_use(capsule_id, kind, series, sorted(references), is_first=not taken)
            body.seek(0)
            self._objects.put(f"bodies/{capsule_id}", body, sha256=sha256)
        with self._lock:
            if self._listed:
                self._listed[1][capsule_id] = size
        return capsule_id

    def chunks(self, capsule_id: str) -> Iterator[bytes]:
        capsule_id, digest = parse_id(capsule_id), hashlib.sha256()
        with tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES) as body:

            def decompressed() -> Iterator[bytes]:
                body.seek(0)
                return zstandard.ZstdDecompressor().read_to_iter(body, write_size=1 << 20)

            if not self._objects.download(f"bodies/{capsule_id}", body):
                raise UnknownCapsuleError(capsule_id)
            try:
                for chunk in decompressed():
                    digest.update(chunk)
            except zstandard.ZstdError:
                raise DamagedCapsuleError(capsule_id) from None
            if id_of(digest.hexdigest()) != capsule_id:
                raise DamagedCapsuleError(capsule_id)
            yield from decompressed()

    def origins(self, capsule_id: str) -> list[Origin]:
        latest: dict[tuple[str, str], Origin] = {}
        for use in self._read_all(sorted(self._objects.under(f"uses/{parse_id(capsule_id)}."), reverse=True)):
            latest.setdefault((use["kind"], use["series"]), Origin(use["kind"], use["series"], use["predecessor"]))
        return list(latest.values())

    def pin(self, owner: str, capsule_ids: Iterable[str], *, days: float = 30) -> None:
        pin = {"until": time.time() + days * 86_400, "ids": list(capsule_ids)}
        self._objects.put(f"pins/{hashed(owner)}", json.dumps(pin).encode())

    def delete(self, capsule_id: str) -> bool:
        was_there = self._objects.metadata(f"bodies/{(capsule_id := parse_id(capsule_id))}") is not None
        uses = list(self._objects.under(f"uses/{capsule_id}."))
        series = {f"series/{hashed(use['series'])}" for use in self._read_all(uses) if use["series"]}
        ended = [key for key in series if json.loads(self._objects.read(key) or "[]")[-1:] == [capsule_id]]
        self._objects.delete(f"bodies/{capsule_id}", *uses, *ended)
        self._listed = None
        return was_there

    def clear(self) -> int:
        keys = self._objects.under("")
        self._objects.delete(*keys)
        self._listed = None
        return sum(key.startswith("bodies/") for key in keys)

    def sizes(self) -> dict[str, int]:
        """Give each capsule's id with the bytes that it takes."""
        sizes = {key.removeprefix("bodies/"): each["Size"] for key, each in self._objects.under("bodies/").items()}
        self._listed = (time.monotonic(), dict(sizes))
        return sizes

    def usage(self) -> Usage:
        """Count what a recent listing showed, and what this worker has stored since."""
        with self._lock:
            listed = self._listed
            sizes = listed[1] if listed and time.monotonic() - listed[0] < _LISTING_SECONDS else self.sizes()
            return Usage(len(sizes), sum(sizes.values()))

    def collect(self, limits: CacheSettings) -> int:
        sizes, uses = self.sizes(), collections.defaultdict(list)
        for key in sorted(self._objects.under("uses/")):
            uses[key.removeprefix("uses/").partition(".")[0]].append(key)
        used = {name: int(keys[-1].split(".")[1]) / 1e9 for name, keys in uses.items()}
        entries = sorted((Entry(name, size, used.get(name, 0)) for name, size in sizes.items()), key=lambda e: -e.used)
        now = trusted_now(entries, limits, time.time())
        # Listings show whether anything is over a limit. Only then is it worth reading each use.
        if not choose_victims(entries, predecessors={}, references={}, pinned=(), limits=limits, now=now):
            return 0
        notes = {name: list(self._read_all(keys)) for name, keys in uses.items()}
        pins = self._read_all(self._objects.under("pins/"))
        victims = choose_victims(
            entries,
            predecessors={name: filter(None, (use["predecessor"] for use in each)) for name, each in notes.items()},
            references={name: [one for use in each for one in use["references"]] for name, each in notes.items()},
            pinned=[name for pin in pins if pin["until"] >= now for name in pin["ids"]],
            limits=limits,
            now=now,
        )
        # Another worker may have stored one of them again in the meantime.
        names = (victim.capsule_id for victim in victims)
        return sum(self.delete(name) for name in names if sorted(self._objects.under(f"uses/{name}.")) == uses[name])

    def _note_use(self, capsule_id: str, kind: str, series: str, references: list[str], *, is_first: bool) -> None:
        earlier: list[str] = []
        if series:
            key = f"series/{hashed(series)}"
            earlier = [other for other in json.loads(self._objects.read(key) or "[]") if other != capsule_id][-1:]
            self._objects.put(key, json.dumps([*earlier, capsule_id]).encode())
        use = {"kind": kind, "series": series, "references": references}
        what, older = hashed(json.dumps(use)), () if is_first else self._objects.under(f"uses/{capsule_id}.")
        name = f"uses/{capsule_id}.{time.time_ns():020}.{what}"
        self._objects.put(name, json.dumps({**use, "predecessor": next(iter(earlier), None)}).encode())
        self._objects.delete(*(key for key in older if key.endswith(what) and key != name))

    def _read_all(self, keys: Iterable[str]) -> Iterator[Any]:
        return (json.loads(data) for data in map(self._objects.read, keys) if data)
