"""One project's index on disk: a record for each file, and the segments that the records point into."""

import ast
import contextlib
import os
import sqlite3
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from capsule_core.plugin import transaction
from capsule_plugins.project.index.segment import Segment

VERSION = 1
SCHEMA = """
CREATE TABLE meta (key TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;
CREATE TABLE files (
    path TEXT PRIMARY KEY, size INTEGER, mtime INTEGER, sha256 TEXT, note TEXT, segment INTEGER
) WITHOUT ROWID;
CREATE TABLE segments (id INTEGER PRIMARY KEY AUTOINCREMENT, data BLOB NOT NULL)
"""


class Record(NamedTuple):
    """What the index knows of one file."""

    size: int
    mtime: int
    sha256: str
    note: str
    """Why the file was skipped or windowed, if it was."""
    segment: int
    """0 for a skipped file."""


class Contents(NamedTuple):
    """One version of an index. It never changes, so a query can go on while another thread scans."""

    generation: str
    records: Mapping[str, Record]
    segments: Mapping[int, Segment]


class Recipe(NamedTuple):
    """What decides how files are indexed."""

    languages: list[tuple[str, str, int]]
    """Each suffix, with its language's name and version."""
    never_store_files: object


def _outdated_endings(stored: str, recipe: Recipe) -> set[str]:
    """Give the suffixes whose language has changed, or the empty ending if all files have to be indexed again."""
    with contextlib.suppress(ValueError, SyntaxError, TypeError):
        old = Recipe(*ast.literal_eval(stored))
        if old.never_store_files == recipe.never_store_files:
            return {suffix for suffix, _, _ in set(old.languages) ^ set(recipe.languages)}
    return {""}


class Database:
    """The caller holds the index's lock."""

    def __init__(self, connection: sqlite3.Connection, recipe: Recipe, known: Contents | None) -> None:
        """Load the index, or take *known* if that is still current. What was built to another *recipe* is dropped."""
        self._connection = connection
        if (stored := self._meta("recipe")) != repr(tuple(recipe)):
            with transaction(connection):
                for ending in _outdated_endings(stored, recipe):
                    connection.execute("DELETE FROM files WHERE path LIKE ?", [f"%{ending}"])
                connection.execute("DELETE FROM segments WHERE id NOT IN (SELECT segment FROM files)")
                self._set("complete", "0")
                self._set("recipe", repr(tuple(recipe)))
                self._set("generation", os.urandom(8).hex())
        generation = self._meta("generation")
        self.contents = known if known and known.generation == generation else self._load(generation)

    @property
    def complete(self) -> bool:
        """Whether the last scan reached its end."""
        return self._meta("complete") == "1"

    def commit(
        self, records: Mapping[str, Record], gone: Iterable[str], segment: Segment | None, *, complete: bool
    ) -> None:
        """Store one batch whole or not at all. The records of the files in *segment* are pointed at it."""
        connection, generation = self._connection, os.urandom(8).hex()
        changed, kept, segments = dict(records), dict(self.contents.records), dict(self.contents.segments)
        with transaction(connection):
            if segment:
                number = connection.execute("INSERT INTO segments (data) VALUES (?)", [segment.dump()]).lastrowid
                assert number is not None
                segments[number] = segment
                changed.update((path, changed[path]._replace(segment=number)) for path in segment.paths)
            for path in gone:
                if kept.pop(path, None):
                    connection.execute("DELETE FROM files WHERE path = ?", [path])
            kept.update(changed)
            rows = ((path, *record) for path, record in changed.items())
            connection.executemany("REPLACE INTO files VALUES (?, ?, ?, ?, ?, ?)", rows)
            for number in segments.keys() - {record.segment for record in kept.values()}:
                connection.execute("DELETE FROM segments WHERE id = ?", [number])
                del segments[number]
            self._set("generation", generation)
            self._set("complete", str(int(complete)))
        self.contents = Contents(generation, kept, segments)
        if complete:
            connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def _load(self, generation: str) -> Contents:
        files = self._connection.execute("SELECT * FROM files")
        records = {row[0]: Record._make(row[1:]) for row in files}
        blobs = self._connection.execute("SELECT id, data FROM segments ORDER BY id")
        return Contents(generation, records, {number: Segment.load(blob) for number, blob in blobs})

    def _meta(self, key: str) -> str:
        row = self._connection.execute("SELECT value FROM meta WHERE key = ?", [key]).fetchone()
        return str(row[0]) if row else ""

    def _set(self, key: str, value: str) -> None:
        self._connection.execute("REPLACE INTO meta VALUES (?, ?)", [key, value])
