"""Which projects have stored each capsule, and a store that holds a caller to one project."""

import contextlib
import functools
import hashlib
import os
import time
from collections.abc import Callable, Container, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from capsule_core._internal.errors import DamagedCapsuleError, NeverStoredError, StoreError, UnknownCapsuleError
from capsule_core._internal.settings import CacheSettings
from capsule_core._internal.state import make_private_folder, open_private, sync_folder
from capsule_core._internal.store.base import Content, Origin, Store, Usage, parse_id

if TYPE_CHECKING:
    from capsule_core._internal.store.spool import Spools

FORMAT = 1
_LONGEST_DETOUR = 32
_SETTLED_SECONDS = 3600


class Claims:
    """An empty file for each project and capsule. Unlike a database, a sandbox can read it and no crash damages it."""

    def __init__(self, parent: Path) -> None:
        self._folder = parent / f"claims-{FORMAT}"

    def add(self, project: Path, capsule_id: str) -> None:
        try:
            if not (folder := self._of(project)).is_dir():
                sync_folder(make_private_folder(folder).parent)
            open(folder / capsule_id, "wb", opener=open_private).close()
            sync_folder(folder)
        except OSError as error:
            raise StoreError(f"{self._folder} cannot be written: {error}. Run `capsule doctor`.") from error

    def has(self, project: Path, capsule_id: str) -> bool:
        return (self._of(project) / capsule_id).exists()

    def ids(self) -> set[str]:
        return {path.name for path in self._folder.glob("*/cap_*")}

    def remove(self, capsule_id: str, project: Path | None) -> bool:
        """Drop one project's claim, or every project's, and say whether another is left."""
        for folder in [self._of(project)] if project else self._folder.glob("*/"):
            (folder / capsule_id).unlink(missing_ok=True)
        return any((folder / capsule_id).exists() for folder in self._folder.glob("*/"))

    def sweep(self, kept: Callable[[], Container[str]], *, at_once: bool = False) -> None:
        """Drop the claims on all but the *kept* capsules. A new one stays for now, as it may be newer than the list."""
        alive = kept()
        for path in self._folder.glob("*/cap_*"):
            with contextlib.suppress(FileNotFoundError):
                if path.name not in alive and (at_once or abs(time.time() - path.stat().st_mtime) >= _SETTLED_SECONDS):
                    path.unlink()

    def _of(self, project: Path) -> Path:
        return self._folder / hashlib.sha256(os.fsencode(os.path.normcase(project))).hexdigest()[:32]


class MemoryClaims:
    """The claims of an engine that writes no file."""

    def __init__(self) -> None:
        self._projects: dict[str, set[Path]] = {}

    def add(self, project: Path, capsule_id: str) -> None:
        self._projects.setdefault(capsule_id, set()).add(project)

    def has(self, project: Path, capsule_id: str) -> bool:
        return project in self._projects.get(capsule_id, ())

    def ids(self) -> set[str]:
        return set(self._projects)

    def remove(self, capsule_id: str, project: Path | None) -> bool:
        projects = self._projects.get(capsule_id, set())
        projects -= {project} if project else set(projects)
        return bool(projects)

    def sweep(self, kept: Callable[[], Container[str]], *, at_once: bool = False) -> None:
        claimed, alive = list(self._projects), kept()
        for capsule_id in claimed:
            if capsule_id not in alive:
                self._projects.pop(capsule_id, None)


class ProjectStore:
    """A store as one project sees it. What is put belongs to the project, and a secret is refused.

    If *restricted*, the capsules of other projects look unknown.
    *unclaimed* lists those that release 1.0.0, which made no claims, stored for this project.
    In a host's sandbox, what is put or pinned waits in one of the *spools*.
    """

    def __init__(
        self,
        store: Store,
        claims: Claims | MemoryClaims,
        project: Path,
        *,
        restricted: bool,
        unclaimed: Callable[[], Iterable[str]],
        is_secret: Callable[[Content], bool],
        spools: "Spools",
    ) -> None:
        self._store, self._claims, self._project, self._spools = store, claims, project, spools
        self._restricted, self._unclaimed, self._is_secret = restricted, functools.cache(unclaimed), is_secret

    def reaches(self, capsule_id: str) -> bool:
        """Say whether this project may see a capsule, which need not exist."""
        return not self._restricted or self._claims.has(self._project, capsule_id) or capsule_id in self._unclaimed()

    def put(self, content: Content, *, kind: str = "output", series: str = "", references: Iterable[str] = ()) -> str:
        if self._is_secret(content):
            raise NeverStoredError("The text holds a credential, so it was not stored. Remove that, and try again.")
        return self.put_checked(content, kind=kind, series=series, references=references)

    def put_checked(
        self, content: Content, *, kind: str = "output", series: str = "", references: Iterable[str] = ()
    ) -> str:
        """As `put`, for content that `Engine.never_stores` has just cleared."""
        if self._spools.needed and not references:
            return self._spools.put(content, kind=kind, series=series, project=self._project)
        capsule_id = self._store.put(content, kind=kind, series=series, references=references)
        self._claims.add(self._project, capsule_id)
        return capsule_id

    def chunks(self, capsule_id: str) -> Iterator[bytes]:
        if not self.reaches(capsule_id := parse_id(capsule_id)):
            raise UnknownCapsuleError(capsule_id)
        yield from self._store.chunks(capsule_id)

    def origins(self, capsule_id: str) -> list[Origin]:
        origins = self._store.origins(capsule_id) if self.reaches(parse_id(capsule_id)) else []
        return [origin._replace(predecessor=self._own_predecessor(origin, capsule_id)) for origin in origins]

    def pin(self, owner: str, capsule_ids: Iterable[str], *, days: float = 30) -> None:
        (self._spools if self._spools.needed else self._store).pin(owner, capsule_ids, days=days)

    def delete(self, capsule_id: str) -> bool:
        if not self.reaches(capsule_id := parse_id(capsule_id)):
            return False
        is_shared = self._claims.remove(capsule_id, self._project if self._restricted else None)
        return is_shared or self._store.delete(capsule_id)

    def clear(self) -> int:
        if self._restricted:
            return sum(map(self.delete, self.sizes()))
        count = self._store.clear()
        self._claims.sweep(set, at_once=True)
        return count

    def sizes(self) -> dict[str, int]:
        return {capsule_id: size for capsule_id, size in self._all_sizes().items() if self.reaches(capsule_id)}

    def usage(self) -> Usage:
        if not self._restricted:
            return self._store.usage()
        sizes = self.sizes()
        return Usage(len(sizes), sum(sizes.values()))

    def collect(self, limits: CacheSettings) -> int:
        removed = self._store.collect(limits)
        self._claims.sweep(self._all_ids)
        return removed

    def repair(self) -> list[str]:
        """Have the store mend itself, if it has a `repair` method. Gives this project's damaged capsules."""
        damaged: list[str] = getattr(self._store, "repair", list)()
        return list(filter(self.reaches, damaged))

    def _all_ids(self) -> set[str]:
        if sizes := getattr(self._store, "sizes", None):
            return set(sizes())
        return set(filter(self._store.origins, {*self._claims.ids(), *self._unclaimed()}))

    def _all_sizes(self) -> dict[str, int]:
        if sizes := getattr(self._store, "sizes", None):
            return dict(sizes())
        found = dict.fromkeys(self._all_ids(), 0)
        for capsule_id in found:
            with contextlib.suppress(UnknownCapsuleError, DamagedCapsuleError):
                found[capsule_id] = sum(map(len, self._store.chunks(capsule_id)))
        return found

    def _own_predecessor(self, origin: Origin, capsule_id: str) -> str | None:
        """Follow a series back, past the versions that only other projects stored."""
        earlier = origin.predecessor
        for _ in range(_LONGEST_DETOUR):
            if earlier is None or (earlier != capsule_id and self.reaches(earlier)):
                return earlier
            in_series = (each.predecessor for each in self._store.origins(earlier) if each.series == origin.series)
            earlier = next(in_series, None)
        return None
