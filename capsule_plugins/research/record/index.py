"""The index: a cache of each capsule's summary and text. It checks itself against the files on every use."""

import contextlib
import json
import os
import re
import sqlite3
import time
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from capsule_core import CapsuleError, StoreError, transaction
from capsule_plugins.research.record.workspace import Workspace, id_of

T = TypeVar("T")
Row = dict[str, Any]

_SCHEMA = """
CREATE TABLE capsules (
    number INTEGER PRIMARY KEY, folder TEXT UNIQUE, summary TEXT,
    watched TEXT, stamp INTEGER, text_stamp INTEGER
);
CREATE VIRTUAL TABLE texts USING fts5(title, question, report, tokenize='porter unicode61')
"""
_TEXT_FILES = ("capsule.toml", "QUESTION.md", "REPORT.md")
_CLOCK_TICK_NS = 20_000_000
_BATCH = 200


def index_name(workspace: Workspace) -> str:
    return f"research/index/{workspace.engine.state.fingerprint(str(workspace.root))}.db"


class Index:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._name = index_name(workspace)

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
        fresh = self._stamp(folder, watched.split("\0"))[0] == stamp
        return dict(json.loads(summary if fresh else self._read(folder)[0]))

    def _refresh(self, db: sqlite3.Connection, *, texts_only: bool) -> None:
        columns = "'', text_stamp" if texts_only else "watched, stamp"
        known = db.execute(f"SELECT folder, {columns} FROM capsules").fetchall()
        fresh = frozenset(
            folder
            for folder, watched, stamp in known
            if self._stamp(folder, _TEXT_FILES if texts_only else watched.split("\0"))[0] == stamp
        )
        present = set(self._workspace.folders(fresh))
        changed = sorted(present - fresh) + [folder for folder, _, _ in known if folder not in present]
        for start in range(0, len(changed), _BATCH):
            batch = {f: self._read(f) if f in present else None for f in changed[start : start + _BATCH]}
            with transaction(db):
                for folder, read in batch.items():
                    for old in db.execute("DELETE FROM capsules WHERE folder=? RETURNING number", (folder,)).fetchall():
                        db.execute("DELETE FROM texts WHERE rowid = ?", old)
                    if read:
                        added = db.execute("INSERT INTO capsules VALUES (NULL,?,?,?,?,?)", (folder, *read[:4]))
                        insert = "INSERT INTO texts (rowid, title, question, report) VALUES (?, ?, ?, ?)"
                        db.execute(insert, (added.lastrowid, *read[4:]))

    def _stamp(self, folder: str, names: Iterable[str]) -> tuple[int, int]:
        """Give a number that changes when any of the files does, and the time of the latest change."""
        facts, latest, prefix = [], 0, f"{self._workspace.capsules}/{folder}/"
        for name in names:
            try:
                status = os.stat(prefix + name)  # noqa: PTH116 - a Path for each would double the time.
            except OSError:
                facts.append(0)
            else:
                # Unlike the time of modification, this one cannot be set back.
                changed = status.st_ctime_ns
                facts += (changed, status.st_mtime_ns, status.st_size)
                if changed > latest:
                    latest = changed
        return hash(tuple(facts)), latest

    def _read(self, folder: str) -> tuple[Any, ...]:
        from capsule_plugins.research.documents import read_prose
        from capsule_plugins.research.record.capsule import Capsule
        from capsule_plugins.research.record.standing import standing, summary

        began, path = time.time_ns(), self._workspace.capsules / folder
        try:
            capsule = Capsule(path, self._workspace)
            row, watched = summary(capsule, standing(capsule)), _watched(capsule)
            question = f"{row['question']}\n{' '.join(row['tags'])}\n{read_prose(path / 'QUESTION.md')}"
            texts = (row["title"], question, read_prose(path / "REPORT.md"))
        except (CapsuleError, OSError) as error:
            row = {"id": id_of(path.name), "name": path.name, "folder": folder.rpartition("/")[0]}
            row |= {"title": str(error), "status": "unreadable", "label": "unreadable", "revisions": 0}
            return json.dumps(row), "", None, None, path.name, "", ""
        stamp, latest = self._stamp(folder, watched)
        # A file that changed while it was read, or within the same tick, must be read again next time.
        settled = latest < began - _CLOCK_TICK_NS
        stamps = (stamp, self._stamp(folder, _TEXT_FILES)[0]) if settled else (None, None)
        return json.dumps(row), "\0".join(watched), *stamps, *texts


def _watched(capsule: Any) -> list[str]:
    """The files that its standing rests on, and their folders, which change when a file comes or goes."""
    from capsule_plugins.research.record import files

    history, path = capsule.history, capsule.path
    names = {*_TEXT_FILES, files.LEDGER, files.VERIFICATION, "runs", *(history.plan.hashes if history.plan else ())}
    names |= {f"{files.HISTORY}/{each.archive}/{name}" for each in history.revisions for name in each.texts}
    names |= {*files.walk(path, code=True, links=True)}
    names |= {f"results/{name}" for name in files.walk(path / "results", links=True)}
    names |= {name[:at] for name in names for at, letter in enumerate(name) if letter == "/"}
    with contextlib.suppress(OSError):
        names |= {entry.name for entry in os.scandir(path) if entry.is_dir()}
    return ["", *sorted(name for name in names if os.path.lexists(path / name))]
