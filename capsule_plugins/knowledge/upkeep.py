"""Expiry, purges and `doctor` for the indexes and the page cache."""

import contextlib
import shutil
import sqlite3
from collections.abc import Iterator
from pathlib import Path

from capsule_core import Engine
from capsule_core.plugin import Check, StateArea, StoreError
from capsule_plugins.kit.formatting import counted
from capsule_plugins.knowledge import notes
from capsule_plugins.knowledge.index.database import FOLDER, Database, guarded
from capsule_plugins.knowledge.web import cache


def _maintain(engine: Engine) -> None:
    for index in Database.every(engine):
        # One damaged index, which `doctor` reports, must not keep the others from expiring.
        with contextlib.suppress(StoreError), guarded(engine):
            if index.idle_days > index.limits.ttl_days:
                _drop_all_but_notes(index)


def indexed_ids(project: Path, engine: Engine) -> list[str]:
    """List the capsules in the index of *project*."""
    records = (record for index in Database.belonging_to(project, engine) for record in index.records())
    return [each for record in records for each in (record.capsule_id, record.original_id) if each]


def _purge_all(engine: Engine) -> bool:
    indexes = Database.every(engine)
    with guarded(engine):
        name = Database.at(engine.project, engine).name if engine.restricted else "*"
        for damaged in (engine.state.path / FOLDER).glob(f"index-{name}.damaged"):
            damaged.unlink()
        for index in indexes:
            with contextlib.suppress(sqlite3.DatabaseError, StoreError):
                notes.delete_capsules(index.records("life = 'note'"), engine)
            index.destroy()
    return bool(indexes)


def _purge_documents(engine: Engine) -> bool:
    """Delete what the indexes have copied from capsules, and keep the notes."""
    indexes = Database.every(engine)
    with guarded(engine):
        for index in indexes:
            try:
                _drop_all_but_notes(index)
            except sqlite3.OperationalError:
                raise  # It is only busy, or the disk is full. That must not cost its notes.
            except (sqlite3.DatabaseError, StoreError):
                index.destroy()
    return bool(indexes)


def _check(engine: Engine, repair: bool) -> Iterator[Check]:
    with contextlib.closing(sqlite3.connect(":memory:")) as probe:
        try:
            probe.execute("CREATE VIRTUAL TABLE probe USING fts5(text, tokenize=trigram)")
        except sqlite3.OperationalError:
            fix = "Install Capsule with a Python whose SQLite is 3.34 or later and has FTS5."
            yield Check("index", f"SQLite {sqlite3.sqlite_version} cannot search text", fix)
            return
    documents = note_count = 0
    for index in Database.every(engine):
        path = engine.state.path / index.file
        try:
            if repair and index.db.execute("PRAGMA quick_check").fetchone()[0] != "ok":
                raise sqlite3.DatabaseError("it fails SQLite's check")
            lives = [row[0] for row in index.db.execute("SELECT life FROM document")]
        except (StoreError, sqlite3.OperationalError) as error:
            yield Check("index", f"{path} cannot be used: {error}", "Do as that says, or purge the scope index.")
        except sqlite3.DatabaseError as error:
            if repair:
                # It may hold notes, which exist nowhere else. Windows cannot rename a file that is open.
                shutil.copy(path, path.with_suffix(".damaged"))
                index.destroy()
                yield Check("index", f"{path} was damaged and is set aside; index its files again")
            else:
                yield Check("index", f"{path} is damaged: {error}", "Run `capsule doctor --repair`.")
        else:
            note_count += lives.count("note")
            documents += len(lives) - lives.count("note")
    if repair and (engine.state.path / cache.FILE).exists():
        engine.state.remove_database(cache.FILE)
    yield Check("index", f"{counted(documents, 'document')}, {counted(note_count, 'note')}")


def _drop_all_but_notes(index: Database) -> None:
    if not index.records("life = 'note'"):
        index.destroy()
    elif others := index.records("life != 'note'"):
        with index.changing():
            index.remove(others)
        index.scrub()
        index.db.execute("VACUUM")
        index.db.execute("PRAGMA wal_checkpoint(TRUNCATE)")


AREAS = [
    StateArea(
        name="the search index and memory",
        scopes=("index",),
        maintain=_maintain,
        check=_check,
        purge=_purge_all,
        purge_project=_purge_all,
    ),
    StateArea(
        name="the indexed text", scopes=("capsules", "cache"), purge=_purge_documents, purge_project=_purge_documents
    ),
    StateArea(name="the cache of fetched pages", scopes=("capsules", "cache"), files=cache.FILE),
]
