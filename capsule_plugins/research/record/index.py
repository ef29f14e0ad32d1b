"""The index: a cache of each capsule's summary and text. It checks itself against the files on every use."""

import itertools
import json
import os
import re
import sqlite3
import time
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from capsule_core import CapsuleError, __version__
from capsule_core.plugin import StoreError, transaction
from capsule_plugins.kit.formatting import printable
from capsule_plugins.research.record.stamps import Stamp, take_stamp, unchanged
from capsule_plugins.research.record.workspace import Workspace, id_of

T = TypeVar("T")
Row = dict[str, Any]

_SCHEMA = """
CREATE TABLE capsules (
    number INTEGER PRIMARY KEY, folder BLOB UNIQUE, summary TEXT,
    names BLOB, times INTEGER, text_names BLOB, text_times INTEGER
);
CREATE VIRTUAL TABLE texts USING fts5(title, question, report, tokenize='porter unicode61')
"""
_TEXT_FILES = ("capsule.toml", "QUESTION.md", "REPORT.md")
_BATCH = 200
_FORMAT = "2"


class _Indexed(NamedTuple):
    summary: str
    texts: tuple[str, str, str]
    stamp: Stamp = Stamp()
    text_stamp: Stamp = Stamp()


class Index:
    """The index of one workspace."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._root = os.fsencode(workspace.capsules)
        # It holds statuses, and another version of Capsule may derive them otherwise.
        self._name = (
            f"research/index/{workspace.engine.state.fingerprint(str(workspace.root), __version__, _FORMAT)}.db"
        )

    def rows(self) -> list[Row]:
        """Every capsule's summary, in the order of their ids."""

        def read(db: sqlite3.Connection) -> list[Row]:
            self._refresh(db, texts_only=False)
            summaries = ",".join(row[0] for row in db.execute("SELECT summary FROM capsules"))
            return sorted(json.loads(f"[{summaries}]"), key=lambda row: (len(row["id"]), row["id"]))

        return self._with_database(read)

    def search(self, query: str, limit: int) -> list[Row]:
        """Find capsules that have all the words. No character in the query has a meaning of its own."""
        terms = " ".join(f'"{word}"' for word in re.findall(r"[^\W_]+", query)[:50])

        def read(db: sqlite3.Connection) -> list[Row]:
            self._refresh(db, texts_only=True)
            hits = db.execute(
                "SELECT rowid, snippet(texts, -1, '', '', '...', 14) FROM texts "
                "WHERE texts MATCH ? AND rank MATCH 'bm25(4, 2, 1)' ORDER BY rank LIMIT ?",
                (terms, limit),
            ).fetchall()
            return [self._hit(db, number) | {"snippet": " ".join(text.split())} for number, text in hits]

        return self._with_database(read) if terms else []

    def rebuild(self) -> list[Row]:
        self._workspace.engine.state.remove_database(self._name)
        return self.rows()

    def _with_database(self, work: Callable[[sqlite3.Connection], T]) -> T:
        state = self._workspace.engine.state
        try:
            return work(state.database(self._name, _SCHEMA))
        except (sqlite3.DatabaseError, StoreError, ValueError):
            state.remove_database(self._name)
            return work(state.database(self._name, _SCHEMA))

    def _hit(self, db: sqlite3.Connection, number: int) -> Row:
        query = "SELECT folder, names, times, summary FROM capsules WHERE number = ?"
        folder, names, times, summary = db.execute(query, (number,)).fetchone()
        [fresh] = unchanged(self._root, [(folder, names, times)])
        return dict(json.loads(summary if fresh else self._read(os.fsdecode(folder)).summary))

    def _refresh(self, db: sqlite3.Connection, *, texts_only: bool) -> None:
        columns = "text_names, text_times" if texts_only else "names, times"
        rows = db.execute(f"SELECT folder, {columns} FROM capsules").fetchall()
        known = [os.fsdecode(row[0]) for row in rows]
        fresh = frozenset(itertools.compress(known, unchanged(self._root, rows)))
        present = set(self._workspace.folders(fresh))
        changed = sorted((present - fresh) | (set(known) - present))
        for start in range(0, len(changed), _BATCH):
            batch = {each: self._read(each) if each in present else None for each in changed[start : start + _BATCH]}
            with transaction(db):
                for folder, read in batch.items():
                    _store(db, os.fsencode(folder), read)

    def _read(self, folder: str) -> _Indexed:
        from capsule_plugins.research.documents import read_prose
        from capsule_plugins.research.record.capsule import Capsule
        from capsule_plugins.research.record.status import status_of, summary, watched_files

        began, path = time.time_ns(), self._workspace.capsules / folder
        try:
            capsule = Capsule(path, self._workspace)
            row, watched = summary(capsule, status_of(capsule)), watched_files(capsule)
            question = f"{row['question']}\n{' '.join(row['tags'])}\n{read_prose(path / 'QUESTION.md')}"
            texts = (row["title"], question, read_prose(path / "REPORT.md"))
        except (CapsuleError, OSError) as error:
            row = {"id": id_of(path.name), "name": path.name, "folder": folder.rpartition("/")[0]}
            row |= {"title": str(error), "status": "unreadable", "label": "unreadable", "revisions": 0}
            return _Indexed(json.dumps(row), (printable(path.name), "", ""))
        return _Indexed(json.dumps(row), texts, *(take_stamp(path, names, began) for names in (watched, _TEXT_FILES)))


def _store(db: sqlite3.Connection, folder: bytes, read: _Indexed | None) -> None:
    db.execute("DELETE FROM texts WHERE rowid = (SELECT number FROM capsules WHERE folder = ?)", (folder,))
    db.execute("DELETE FROM capsules WHERE folder = ?", (folder,))
    if read:
        values = (folder, read.summary, *read.stamp, *read.text_stamp)
        number = db.execute("INSERT INTO capsules VALUES (NULL, ?, ?, ?, ?, ?, ?)", values).lastrowid
        db.execute("INSERT INTO texts (rowid, title, question, report) VALUES (?, ?, ?, ?)", (number, *read.texts))
