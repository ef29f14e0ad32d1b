"""The default store: body files, and a SQLite catalogue that can be rebuilt from them.

But for a purge of all, a body is named or removed only while the catalogue's write lock is held.
So the collector cannot take a capsule between its being stored and its id being shown.
"""

import collections
import contextlib
import sqlite3
import time
from collections.abc import Iterable, Iterator

from capsule_core._internal.errors import DamagedCapsuleError, DamagedDatabaseError, StoreError, UnknownCapsuleError
from capsule_core._internal.settings import CacheSettings
from capsule_core._internal.state import State, transaction
from capsule_core._internal.store.base import Content, Origin, Usage, parse_id
from capsule_core._internal.store.bodies import Bodies

FORMAT = 1
_CATALOGUE = "capsules/catalogue.db"
_DAMAGED = "capsules/damaged"
_SCHEMA = """
CREATE TABLE capsule (id TEXT PRIMARY KEY, size INTEGER NOT NULL, used REAL NOT NULL) WITHOUT ROWID;
CREATE INDEX capsule_by_use ON capsule (used);
CREATE TABLE origin (
    id TEXT REFERENCES capsule ON DELETE CASCADE, kind TEXT, series TEXT, predecessor TEXT, at REAL NOT NULL,
    PRIMARY KEY (id, kind, series)
) WITHOUT ROWID;
CREATE INDEX origin_by_series ON origin (series, at);
CREATE TABLE reference (
    id TEXT REFERENCES capsule ON DELETE CASCADE, target TEXT, PRIMARY KEY (id, target)
) WITHOUT ROWID;
CREATE TABLE pin (owner TEXT, id TEXT, until REAL NOT NULL, PRIMARY KEY (owner, id)) WITHOUT ROWID;
CREATE TABLE usage (entries INTEGER NOT NULL, size INTEGER NOT NULL);
INSERT INTO usage VALUES (0, 0);
CREATE TRIGGER added AFTER INSERT ON capsule
    BEGIN UPDATE usage SET entries = entries + 1, size = size + new.size; END;
CREATE TRIGGER removed AFTER DELETE ON capsule
    BEGIN UPDATE usage SET entries = entries - 1, size = size - old.size; END
"""
_COLUMNS = {
    "capsule": "id, size, used",
    "origin": "id, kind, series, predecessor, at",
    "reference": "id, target",
    "pin": "owner, id, until",
    "usage": "entries, size",
}
_DELETIONS_PER_LOCK = 200
# What SQLite says of a sound file that is out of reach for now. Rebuilding that would drop its pins for nothing.
_OUT_OF_REACH = ("BUSY", "CANTOPEN", "FULL", "IOERR", "LOCKED", "NOMEM", "PERM", "PROTOCOL", "READONLY")


class FileStore:
    """Keeps originals under `capsules/` in the state folder. Safe across threads and processes."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._bodies = Bodies(state.path / "capsules")

    def put(self, content: Content, *, kind: str = "output", series: str = "", references: Iterable[str] = ()) -> str:
        references = list(references)
        with self._catalogue() as catalogue, self._bodies.draft(content) as draft, transaction(catalogue):
            capsule_id, now = self._bodies.publish(draft), _next_time(catalogue)
            catalogue.execute(
                "INSERT INTO capsule VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET used = excluded.used",
                (capsule_id, draft.size, now),
            )
            latest = catalogue.execute(
                "SELECT id FROM origin WHERE series = ?1 AND ?1 != '' AND id != ?2 ORDER BY at DESC LIMIT 1",
                (series, capsule_id),
            ).fetchone()
            catalogue.execute(
                "INSERT OR REPLACE INTO origin VALUES (?, ?, ?, ?, ?)",
                (capsule_id, kind, series, latest and latest[0], now),
            )
            catalogue.executemany(
                "INSERT OR IGNORE INTO reference VALUES (?, ?)", ((capsule_id, other) for other in references)
            )
        with self._catalogue() as current:
            # A purge takes no lock, so it may have removed the catalogue that was written to.
            if current is catalogue:
                return capsule_id
        return self.put(content, kind=kind, series=series, references=references)

    def chunks(self, capsule_id: str) -> Iterator[bytes]:
        # The catalogue is not consulted: evidence stays readable from a sandbox, and when the catalogue is lost.
        try:
            yield from self._bodies.chunks(parse_id(capsule_id))
        except OSError as error:
            raise StoreError(f"{capsule_id} cannot be read: {error}. Run `capsule doctor`.") from error

    def origins(self, capsule_id: str) -> list[Origin]:
        query = "SELECT kind, series, predecessor FROM origin WHERE id = ? ORDER BY at DESC"
        with self._catalogue() as catalogue:
            return [Origin(*row) for row in catalogue.execute(query, (capsule_id,))]

    def pin(self, owner: str, capsule_ids: Iterable[str], *, days: float = 30) -> None:
        with self._catalogue() as catalogue, transaction(catalogue):
            until = _next_time(catalogue) + days * 86_400
            catalogue.execute("DELETE FROM pin WHERE owner = ?", (owner,))
            catalogue.executemany(
                "INSERT OR IGNORE INTO pin VALUES (?, ?, ?)", ((owner, each, until) for each in capsule_ids)
            )

    def delete(self, capsule_id: str) -> bool:
        capsule_id = parse_id(capsule_id)
        with self._catalogue() as catalogue, transaction(catalogue):
            catalogue.execute("DELETE FROM capsule WHERE id = ?", (capsule_id,))
            return bool(self._bodies.delete([capsule_id]))

    def clear(self) -> int:
        # Only deletions, so that it works on a full disk and with a damaged catalogue.
        import shutil

        count = self._bodies.delete(self._bodies.names())
        self._bodies.sweep_drafts(older_than=0)
        shutil.rmtree(self._state.path / _DAMAGED, ignore_errors=True)
        self._state.remove_database(_CATALOGUE)
        if stored_meanwhile := self._bodies.names():
            with contextlib.suppress(StoreError), self._catalogue() as catalogue, transaction(catalogue):
                self._adopt(catalogue, stored_meanwhile)
        return count

    def sizes(self) -> dict[str, int]:
        with self._catalogue() as catalogue:
            return dict(catalogue.execute("SELECT id, size FROM capsule"))

    def usage(self) -> Usage:
        with self._catalogue() as catalogue:
            return Usage(*catalogue.execute("SELECT entries, size FROM usage").fetchone() or (0, 0))

    def collect(self, limits: CacheSettings) -> int:
        from capsule_core._internal.store.collector import Entry, choose_victims, trusted_now

        removed = 0
        with self._catalogue() as catalogue:
            self._bodies.sweep_drafts()
            on_disk = self._bodies.names()
            with transaction(catalogue):
                self._adopt(catalogue, on_disk)
                rows = catalogue.execute("SELECT id, size, used FROM capsule ORDER BY used DESC")
                entries = [Entry(*row) for row in rows]
                now = trusted_now(entries, limits, time.time())
                catalogue.execute("DELETE FROM pin WHERE until < ?", (now,))
                earlier = catalogue.execute("SELECT id, predecessor FROM origin WHERE predecessor NOT NULL")
                predecessors = _grouped(earlier)
                references = _grouped(catalogue.execute("SELECT id, target FROM reference"))
                pinned = [row[0] for row in catalogue.execute("SELECT id FROM pin")]
            chosen = choose_victims(
                entries,
                predecessors=predecessors,
                references=references,
                pinned=pinned,
                limits=limits,
                now=now,
            )
            victims = sorted(chosen)  # By id, so that a batch touches few folders and few pages.
            for at in range(0, len(victims), _DELETIONS_PER_LOCK):
                with transaction(catalogue):
                    batch = {victim.capsule_id for victim in victims[at : at + _DELETIONS_PER_LOCK]}
                    doomed = batch - _wanted_after(catalogue, entries[0].used)
                    catalogue.executemany("DELETE FROM capsule WHERE id = ?", zip(doomed))
                    removed += self._bodies.delete(doomed)
        return removed

    def repair(self) -> list[str]:
        """Make the catalogue agree with the bodies. Gives the ids of damaged bodies, which are set aside."""
        if not self._is_sound():
            self._state.remove_database(_CATALOGUE)
        damaged = sorted(filter(self._is_damaged, self._bodies.names()))
        with self._catalogue() as catalogue, transaction(catalogue):
            for capsule_id in damaged:
                if self._is_damaged(capsule_id) and (path := self._bodies.find(capsule_id)):
                    path.replace(self._state.folder(_DAMAGED) / path.name)
            on_disk = self._bodies.names()
            catalogue.executemany(
                "DELETE FROM capsule WHERE id = ?", ((id_,) for id_ in _listed(catalogue) - on_disk.keys())
            )
            self._adopt(catalogue, on_disk)
            catalogue.execute("DELETE FROM usage")
            catalogue.execute("INSERT INTO usage SELECT count(*), coalesce(sum(size), 0) FROM capsule")
        return damaged

    def _adopt(self, catalogue: sqlite3.Connection, on_disk: dict[str, str]) -> None:
        """List the bodies that the catalogue lacks, as after a writer's death. Unlisted, they would never expire."""
        for capsule_id in on_disk.keys() - _listed(catalogue):
            with contextlib.suppress(FileNotFoundError):
                status = (self._bodies.folder / on_disk[capsule_id]).stat()
                catalogue.execute("INSERT INTO capsule VALUES (?, ?, ?)", (capsule_id, status.st_size, status.st_mtime))

    def _is_sound(self) -> bool:
        mistyped = "SELECT 1 FROM capsule WHERE typeof(id) || typeof(size) || typeof(used) != 'textintegerreal'"
        try:
            with self._catalogue() as catalogue:
                # SQLite has no checksums, so a garbled name or value shows only when it is read.
                for table, columns in _COLUMNS.items():
                    collections.deque(catalogue.execute(f"SELECT {columns} FROM {table}"), maxlen=0)
                intact = catalogue.execute("PRAGMA integrity_check").fetchone()[0] == "ok"
                return intact and not catalogue.execute(mistyped).fetchone()
        except DamagedDatabaseError:
            return False

    def _is_damaged(self, capsule_id: str) -> bool:
        try:
            next(self._bodies.chunks(capsule_id), None)
        except DamagedCapsuleError:
            return True
        except UnknownCapsuleError:
            pass
        return False

    @contextlib.contextmanager
    def _catalogue(self) -> Iterator[sqlite3.Connection]:
        try:
            yield self._state.database(_CATALOGUE, _SCHEMA, version=FORMAT)
        except (OSError, sqlite3.Error, UnicodeDecodeError) as error:
            code = getattr(error, "sqlite_errorname", "").removeprefix("SQLITE_")
            if isinstance(error, OSError) or code.startswith(_OUT_OF_REACH):
                raise StoreError(
                    f"The store in {self._state.path} cannot be written: {error}. "
                    "Free some space or mend its permissions, or set CAPSULE_STATE to a writable folder."
                ) from error
            raise DamagedDatabaseError(
                f"The catalogue in {self._state.path} is damaged: {error}. Run `capsule doctor --repair`."
            ) from error


def _next_time(catalogue: sqlite3.Connection) -> float:
    """Give the time, or a moment after the latest use if the clock has been set back since."""
    latest: float = catalogue.execute("SELECT coalesce(max(used), 0) FROM capsule").fetchone()[0]
    return max(time.time(), latest + 1e-6)


def _listed(catalogue: sqlite3.Connection) -> set[str]:
    return {row[0] for row in catalogue.execute("SELECT id FROM capsule")}


def _grouped(pairs: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    groups = collections.defaultdict(list)
    for key, value in pairs:
        groups[key].append(value)
    return groups


def _wanted_after(catalogue: sqlite3.Connection, moment: float) -> set[str]:
    """List what was stored again, pinned or referred to while the collector was choosing."""
    query = """
        WITH RECURSIVE wanted(id) AS (
            SELECT id FROM capsule WHERE used > ?1
            UNION SELECT id FROM pin
            UNION SELECT predecessor FROM capsule CROSS JOIN origin USING (id) WHERE used > ?1
            UNION SELECT target FROM reference JOIN wanted USING (id)
        ) SELECT id FROM wanted
    """
    return {row[0] for row in catalogue.execute(query, (moment,))}
