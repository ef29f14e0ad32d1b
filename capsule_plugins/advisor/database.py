"""The advisor's database: one JSON record of each kind for each reader, and counters for each project."""

import collections
import contextlib
import json
import sqlite3
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, ClassVar, Protocol, TypeVar

import attrs

from capsule_core import Engine, Reader
from capsule_core.plugin import Check, StateArea, StoreError, transaction

DATABASE = "advisor/state.sqlite"
_SCHEMA = """
CREATE TABLE record (
    owner TEXT NOT NULL, kind TEXT NOT NULL, body TEXT NOT NULL, written REAL NOT NULL, PRIMARY KEY (owner, kind)
);
CREATE TABLE total (name TEXT PRIMARY KEY, amount INTEGER NOT NULL)
"""
# Unlike a replacement, an update leaves the index's pages alone.
_SAVE = """
INSERT INTO record VALUES (?, ?, ?, ?)
ON CONFLICT (owner, kind) DO UPDATE SET body = excluded.body, written = excluded.written
"""
_COUNT = "INSERT INTO total VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET amount = amount + excluded.amount"
# A hook that cannot get the lock by then lets the call through uncounted.
_WAIT_MS = 3_000
# As long as a task can last, and as a ledger's ids are pinned.
_KEPT_SECONDS = 7 * 86_400
_ENCODER = json.JSONEncoder(separators=(",", ":"), check_circular=False)


class _Record(attrs.AttrsInstance, Protocol):
    stored_as: ClassVar[str]


R = TypeVar("R", bound=_Record)


class Records:
    """Records that are loaded on first use, and saved together if they have changed."""

    def __init__(self, connection: sqlite3.Connection, engine: Engine) -> None:
        self._connection, self._fingerprint = connection, engine.state.fingerprint
        self._loaded: dict[tuple[Reader, str], Any] = {}
        self._saved_bodies: dict[tuple[Reader, str], str] = {}

    def get(self, kind: type[R], reader: Reader) -> R:
        """Give a reader's record, to be changed in place. One that is missing or damaged starts empty."""
        key = (reader, kind.stored_as)
        if key not in self._loaded:
            query = "SELECT body FROM record WHERE owner = ? AND kind = ?"
            row = self._connection.execute(query, (self._fingerprint(*reader), kind.stored_as)).fetchone()
            try:
                known = attrs.fields_dict(kind)
                self._loaded[key] = kind(**{name: value for name, value in json.loads(row[0]).items() if name in known})
                self._saved_bodies[key] = row[0]
            except (AttributeError, TypeError, ValueError):
                self._loaded[key] = kind()
                self._saved_bodies[key] = _as_json(kind())
        record: R = self._loaded[key]
        return record

    def put(self, record: R, reader: Reader) -> R:
        """Replace a reader's record."""
        self._loaded[reader, record.stored_as] = record
        return record

    def count(self, name: str, project: Path, amount: int = 1) -> None:
        """Add to one of a project's counters, which is stored as `FINGERPRINT/NAME`."""
        self._connection.execute(_COUNT, (f"{self._fingerprint('project', str(project))}/{name}", amount))

    def totals(self, project: Path | None) -> collections.Counter[str]:
        """Give one project's counters, or the sums of all."""
        totals: collections.Counter[str] = collections.Counter()
        for key, amount in self._connection.execute("SELECT name, amount FROM total"):
            owner, _, name = key.rpartition("/")
            if project is None or owner == self._fingerprint("project", str(project)):
                totals[name] += amount
        return totals

    def save(self) -> None:
        """Write the records that have changed."""
        for (reader, kind), record in self._loaded.items():
            if (body := _as_json(record)) != self._saved_bodies.get((reader, kind)):
                self._connection.execute(_SAVE, (self._fingerprint(*reader), kind, body, time.time()))


@contextlib.contextmanager
def open_records(engine: Engine) -> Iterator[Records]:
    """Read and change records in one transaction, so that concurrent hooks lose no count."""
    connection = _connect(engine)
    connection.execute(f"PRAGMA busy_timeout = {_WAIT_MS}")
    with transaction(connection):
        records = Records(connection, engine)
        yield records
        records.save()


def exists(engine: Engine) -> bool:
    return (engine.state.path / DATABASE).exists()


def _damage(engine: Engine) -> str:
    """Say what is wrong with the database, if anything."""
    try:
        verdict: str = _connect(engine).execute("PRAGMA quick_check").fetchone()[0] if exists(engine) else "ok"
    except (sqlite3.DatabaseError, StoreError) as error:
        return str(error)
    return "" if verdict == "ok" else verdict


def _check(engine: Engine, repair: bool) -> Iterator[Check]:
    if (problem := _damage(engine)) and repair:
        engine.state.remove_database(DATABASE)
    elif problem:
        fix = "Run `capsule doctor --repair`. It starts task state afresh, and touches no capsule."
        yield Check("tasks", f"{engine.state.path / DATABASE} cannot be used: {problem}", fix)


def _purge(engine: Engine, statement: str, *values: str) -> bool:
    """Delete rows for good, and say whether there were any. A damaged database goes whole."""
    if not exists(engine):
        return False
    if _damage(engine):
        engine.state.remove_database(DATABASE)
        return True
    deleted = _connect(engine).execute(statement, values).rowcount
    _connect(engine).execute("PRAGMA wal_checkpoint(TRUNCATE)")  # The journal still holds the deleted rows.
    return deleted > 0


def _purge_records(engine: Engine) -> bool:
    """Delete every task and ledger, and release the capsules that the ledgers pin."""
    if exists(engine) and not _damage(engine):
        for (owner,) in _connect(engine).execute("SELECT owner FROM record WHERE kind = 'Ledger'").fetchall():
            engine.store.pin(f"ledger {owner}", ())
    return _purge(engine, "DELETE FROM record")


def _purge_project_counters(engine: Engine) -> bool:
    owner = engine.state.fingerprint("project", str(engine.project))
    return _purge(engine, "DELETE FROM total WHERE name LIKE ?", f"{owner}/%")


def _drop_idle_readers(engine: Engine) -> None:
    if exists(engine):
        idle = "SELECT owner FROM record GROUP BY owner HAVING max(written) < ?"
        _connect(engine).execute(f"DELETE FROM record WHERE owner IN ({idle})", (time.time() - _KEPT_SECONDS,))


def _connect(engine: Engine) -> sqlite3.Connection:
    return engine.state.database(DATABASE, _SCHEMA)


def _as_json(record: _Record) -> str:
    return _ENCODER.encode(vars(record))


RECORDS = StateArea(
    name="tasks and ledgers", scopes=("hooks",), maintain=_drop_idle_readers, check=_check, purge=_purge_records
)
COUNTERS = StateArea(
    name="the advisor's counters",
    scopes=("history",),
    purge=lambda engine: _purge(engine, "DELETE FROM total"),
    purge_project=_purge_project_counters,
)
