"""The advisor's database: one JSON record of each kind for each reader, and running totals."""

import contextlib
import json
import sqlite3
import time
from collections.abc import Iterator
from typing import Any, TypeVar

import attrs

from capsule_core import Engine, Reader, transaction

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
# A hook that cannot have its turn by then lets the call through uncounted.
_WAIT_MS = 3_000
_ENCODER = json.JSONEncoder(separators=(",", ":"), check_circular=False)

R = TypeVar("R", bound=attrs.AttrsInstance)


def connect(engine: Engine) -> sqlite3.Connection:
    return engine.state.database(DATABASE, _SCHEMA)


class Records:
    """Records that are loaded on first use, and saved together if they have changed."""

    def __init__(self, connection: sqlite3.Connection, engine: Engine) -> None:
        self._connection, self._engine = connection, engine
        self._loaded: dict[tuple[Reader, type], tuple[Any, str | None]] = {}

    def get(self, kind: type[R], reader: Reader) -> R:
        """Give a reader's record, to be changed in place. One that is missing or damaged starts empty."""
        if (reader, kind) not in self._loaded:
            query = "SELECT body FROM record WHERE owner = ? AND kind = ?"
            row = self._connection.execute(query, (self._owner(reader), kind.__name__)).fetchone()
            try:
                self._loaded[reader, kind] = (kind(**json.loads(row[0])), row[0])
            except (TypeError, ValueError):
                self._loaded[reader, kind] = (kind(), _body(kind()))
        record: R = self._loaded[reader, kind][0]
        return record

    def put(self, record: R, reader: Reader) -> R:
        self._loaded[reader, type(record)] = (record, None)
        return record

    def count(self, name: str, amount: int = 1) -> None:
        self._connection.execute(
            "INSERT INTO total VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET amount = amount + excluded.amount",
            (name, amount),
        )

    def totals(self) -> dict[str, int]:
        return dict(self._connection.execute("SELECT name, amount FROM total ORDER BY name"))

    def save(self) -> None:
        for (reader, kind), (record, before) in self._loaded.items():
            if (body := _body(record)) != before:
                row = (self._owner(reader), kind.__name__, body, time.time())
                self._connection.execute(_SAVE, row)

    def _owner(self, reader: Reader) -> str:
        return self._engine.state.fingerprint(*reader)


@contextlib.contextmanager
def open_records(engine: Engine) -> Iterator[Records]:
    """Read and change records as one step, so that concurrent hooks lose no count."""
    connection = connect(engine)
    connection.execute(f"PRAGMA busy_timeout = {_WAIT_MS}")
    with transaction(connection):
        records = Records(connection, engine)
        yield records
        records.save()


def _body(record: attrs.AttrsInstance) -> str:
    return _ENCODER.encode({field.name: getattr(record, field.name) for field in attrs.fields(type(record))})
