"""Which capsule answered which request, and how to ask its server whether it still does."""

import sqlite3
from typing import NamedTuple

from capsule_core import Engine, transaction

FILE = "knowledge/pages.db"
_MOST_PAGES = 1000
_SCHEMA = """
CREATE TABLE page (
    key TEXT PRIMARY KEY, url TEXT NOT NULL, content_type TEXT NOT NULL, etag TEXT NOT NULL, modified TEXT NOT NULL,
    max_age REAL, capsule_id TEXT NOT NULL, at REAL NOT NULL
) WITHOUT ROWID
"""


class Entry(NamedTuple):
    key: str
    """A fingerprint of the address and the request's headers, so that two logins never share a page."""
    url: str
    """Where the redirects ended, without credentials."""
    content_type: str
    etag: str
    modified: str
    max_age: float | None
    """The seconds for which the server lets it be reused, if it said."""
    capsule_id: str
    at: float


def get(engine: Engine, key: str) -> Entry | None:
    row = _database(engine).execute("SELECT * FROM page WHERE key = ?", (key,)).fetchone()
    return Entry(*row) if row else None


def put(engine: Engine, entry: Entry) -> None:
    with transaction(_database(engine)) as db:
        db.execute("INSERT OR REPLACE INTO page VALUES (?, ?, ?, ?, ?, ?, ?, ?)", entry)
        oldest = "SELECT key FROM page ORDER BY at DESC LIMIT -1 OFFSET ?"
        db.execute(f"DELETE FROM page WHERE key IN ({oldest})", (_MOST_PAGES,))


def drop(engine: Engine, key: str) -> None:
    _database(engine).execute("DELETE FROM page WHERE key = ?", (key,))


def _database(engine: Engine) -> sqlite3.Connection:
    return engine.state.database(FILE, _SCHEMA)
