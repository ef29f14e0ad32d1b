"""The cache of fetched pages: which capsule answered which request, and for how long that holds (RFC 9111)."""

import calendar
import email.utils
import re
import sqlite3
import time
from collections.abc import Mapping
from typing import NamedTuple

from capsule_core import Engine
from capsule_core.plugin import transaction

FILE = "knowledge/pages.db"
_MOST_PAGES = 1000
_SCHEMA = """
CREATE TABLE page (
    key TEXT PRIMARY KEY, url TEXT NOT NULL, content_type TEXT NOT NULL, etag TEXT NOT NULL, modified TEXT NOT NULL,
    max_age REAL, capsule_id TEXT NOT NULL, at REAL NOT NULL
) WITHOUT ROWID
"""


class Entry(NamedTuple):
    """One cached answer."""

    key: str
    """A fingerprint of the address and the request's headers, so that two logins never share a page."""
    url: str
    """Where the redirects ended, without credentials."""
    content_type: str
    etag: str
    modified: str
    max_age: float | None
    """The seconds from `at` for which it may be reused. `None` leaves that to the settings."""
    capsule_id: str
    at: float


def may_store(headers: Mapping[str, str]) -> bool:
    """Say whether an answer with these headers may be kept in the cache."""
    return "no-store" not in _directives(headers)


def seconds_fresh(headers: Mapping[str, str], default: float) -> float:
    """Give the time for which an answer that has just arrived may be reused. *default* serves if it names none."""
    directives, now = _directives(headers), time.time()
    sent = _timestamp(headers.get("date", "")) or now
    forbidden = "no-cache" in directives or "no-store" in directives or "*" in headers.get("vary", "")
    if forbidden or (not directives and "no-cache" in headers.get("pragma", "").lower()):
        return 0
    if "max-age" in directives:
        lifetime: float = min(map(_seconds, directives["max-age"]))
    elif "expires" in headers:
        lifetime = _timestamp(headers["expires"]) - sent
    else:
        lifetime = default
    age = max(_seconds(headers.get("age", "").partition(",")[0]), now - sent)
    return max(0, lifetime - age)


def _directives(headers: Mapping[str, str]) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for name, value in re.findall(r'([\w-]+)(?:=("[^"]*"|[^,\s]*))?', headers.get("cache-control", "").lower()):
        found.setdefault(name, []).append(value)
    return found


def _seconds(value: str) -> int:
    digits = value.strip('" ')
    return int(digits[:12]) if digits.isdecimal() else 0


def _timestamp(value: str) -> float:
    """Read an HTTP date. One that is not valid counts as long past."""
    try:
        return calendar.timegm(email.utils.parsedate_to_datetime(value).utctimetuple())
    except (ValueError, OverflowError):
        return 0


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
