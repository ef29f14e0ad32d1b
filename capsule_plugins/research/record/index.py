"""The index: a cache of each capsule's summary and text. It checks itself against the files on every use."""

import json
import operator
import os
import re
import sqlite3
import sys
import threading
import time
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from capsule_core import CapsuleError, StoreError, __version__, transaction
from capsule_plugins.research.record.workspace import Workspace, id_of
from capsule_plugins.research.wording import printable

T = TypeVar("T")
Row = dict[str, Any]

_SCHEMA = """
CREATE TABLE capsules (
    number INTEGER PRIMARY KEY, folder BLOB UNIQUE, summary TEXT,
    watched BLOB, stamp INTEGER, text_stamp INTEGER
);
CREATE VIRTUAL TABLE texts USING fts5(title, question, report, tokenize='porter unicode61')
"""
_TEXT_FILES = b"capsule.toml\0QUESTION.md\0REPORT.md"
_CLOCK_TICK_NS = 20_000_000
_BATCH = 200
_WORTH_A_FORK = 1000
# Unlike the time of modification, the time of change cannot be set back. Windows has none.
_change_time = operator.attrgetter("st_mtime_ns" if os.name == "nt" else "st_ctime_ns")


class _Indexed(NamedTuple):
    summary: str
    watched: bytes
    stamp: int | None
    text_stamp: int | None
    texts: tuple[str, str, str]


class Index:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._root = os.fsencode(workspace.capsules)
        # It holds statuses, and another version of Capsule may derive them otherwise.
        self._name = f"research/index/{workspace.engine.state.fingerprint(str(workspace.root), __version__)}.db"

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
        query = "SELECT folder, watched, stamp, summary FROM capsules WHERE number = ?"
        folder, watched, stamp, summary = db.execute(query, (number,)).fetchone()
        fresh = hash(self._change_times(folder, watched)) == stamp
        return dict(json.loads(summary if fresh else self._read(os.fsdecode(folder)).summary))

    def _refresh(self, db: sqlite3.Connection, *, texts_only: bool) -> None:
        columns = "NULL, text_stamp" if texts_only else "watched, stamp"
        rows = db.execute(f"SELECT folder, {columns} FROM capsules").fetchall()
        known = dict(zip((os.fsdecode(row[0]) for row in rows), self._unchanged_in_halves(rows), strict=True))
        fresh = frozenset(folder for folder, unchanged in known.items() if unchanged)
        present = set(self._workspace.folders(fresh))
        changed = sorted((present - fresh) | (known.keys() - present))
        for start in range(0, len(changed), _BATCH):
            batch = {each: self._read(each) if each in present else None for each in changed[start : start + _BATCH]}
            with transaction(db):
                for folder, read in batch.items():
                    _store(db, os.fsencode(folder), read)

    def _unchanged(self, rows: list[Any]) -> bytes:
        return bytes(hash(self._change_times(folder, names or _TEXT_FILES)) == stamp for folder, names, stamp in rows)

    def _unchanged_in_halves(self, rows: list[Any]) -> bytes:
        """Give a second processor half of a long list. Threads would queue for the interpreter at each file."""
        if sys.platform != "linux" or len(rows) < _WORTH_A_FORK or threading.active_count() > 1:
            return self._unchanged(rows)
        ours, theirs = rows[: len(rows) // 2], rows[len(rows) // 2 :]
        read_end, write_end = os.pipe()
        if not (child := os.fork()):
            try:
                os.write(write_end, self._unchanged(theirs))
            finally:
                os._exit(0)
        os.close(write_end)
        with os.fdopen(read_end, "rb") as pipe:
            answers = self._unchanged(ours) + pipe.read()
        os.waitpid(child, 0)
        return answers + self._unchanged(rows[len(answers) :])

    def _change_times(self, folder: bytes, names: bytes) -> tuple[int, ...]:
        """A listing of 10,000 capsules spends most of its time here, hence bytes and no `Path`."""
        prefix, stat = b"%s/%s/" % (self._root, folder), os.stat
        times = []
        for name in names.split(b"\0"):
            try:
                times.append(_change_time(stat(prefix + name)))
            except OSError:
                times.append(0)
        return tuple(times)

    def _read(self, folder: str) -> _Indexed:
        from capsule_plugins.research.documents import read_prose
        from capsule_plugins.research.record.capsule import Capsule
        from capsule_plugins.research.record.standing import basis, standing, summary

        began, path = time.time_ns(), self._workspace.capsules / folder
        try:
            capsule = Capsule(path, self._workspace)
            row, watched = summary(capsule, standing(capsule)), os.fsencode("\0".join(basis(capsule)))
            question = f"{row['question']}\n{' '.join(row['tags'])}\n{read_prose(path / 'QUESTION.md')}"
            texts = (row["title"], question, read_prose(path / "REPORT.md"))
        except (CapsuleError, OSError) as error:
            row = {"id": id_of(path.name), "name": path.name, "folder": folder.rpartition("/")[0]}
            row |= {"title": str(error), "status": "unreadable", "label": "unreadable", "revisions": 0}
            return _Indexed(json.dumps(row), b"", None, None, (printable(path.name), "", ""))
        times = [self._change_times(os.fsencode(folder), names) for names in (watched, _TEXT_FILES)]
        # A file that changed while it was read, or within the same tick, must be read again next time.
        stamp, text_stamp = (hash(each) if max(each) < began - _CLOCK_TICK_NS else None for each in times)
        return _Indexed(json.dumps(row), watched, stamp, text_stamp, texts)


def _store(db: sqlite3.Connection, folder: bytes, read: _Indexed | None) -> None:
    db.execute("DELETE FROM texts WHERE rowid = (SELECT number FROM capsules WHERE folder = ?)", (folder,))
    db.execute("DELETE FROM capsules WHERE folder = ?", (folder,))
    if read:
        number = db.execute("INSERT INTO capsules VALUES (NULL, ?, ?, ?, ?, ?)", (folder, *read[:4])).lastrowid
        db.execute("INSERT INTO texts (rowid, title, question, report) VALUES (?, ?, ?, ?)", (number, *read.texts))
