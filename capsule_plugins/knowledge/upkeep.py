"""Expiry, purges and `doctor` for the indexes and the page cache."""

import contextlib
import shutil
import sqlite3
from collections.abc import Iterator
from pathlib import Path

from capsule_core import Check, Engine, StateArea, StoreError
from capsule_plugins._support.wording import counted
from capsule_plugins.knowledge import notes
from capsule_plugins.knowledge.index.database import FOLDER, Library, guarded
from capsule_plugins.knowledge.web import cache


def maintain(engine: Engine) -> None:
    for library in Library.every(engine):
        # One damaged index, which `doctor` reports, must not keep the others from expiring.
        with contextlib.suppress(StoreError), guarded(engine):
            if library.idle_days > library.limits.ttl_days:
                _drop_all_but_notes(library)


def indexed_ids(project: Path, engine: Engine) -> list[str]:
    """List the capsules in the index of *project*."""
    query = "SELECT capsule_id, original_id FROM document"
    rows = (row for library in Library.belonging_to(project, engine) for row in library.db.execute(query))
    return [capsule_id for row in rows for capsule_id in row if capsule_id]


def _purge_indexes(engine: Engine) -> int:
    name = Library.at(engine.project, engine).name if engine.restricted else "*"
    libraries = Library.every(engine)
    with guarded(engine):
        for damaged in (engine.state.path / FOLDER).glob(f"index-{name}.damaged"):
            damaged.unlink()
        for library in libraries:
            with contextlib.suppress(sqlite3.DatabaseError, StoreError):
                notes.delete_capsules(library.records("life = 'note'"), engine)
            library.destroy()
    return len(libraries)


def _purge_indexed_text(engine: Engine) -> int:
    """Delete the indexes' copies of their capsules' text. Notes stay."""
    libraries = Library.every(engine)
    with guarded(engine):
        for library in libraries:
            try:
                _drop_all_but_notes(library)
            except sqlite3.OperationalError:
                raise  # It is only busy, or the disk is full. That must not cost its notes.
            except (sqlite3.DatabaseError, StoreError):
                library.destroy()
    return len(libraries)


def checks(engine: Engine, repair: bool) -> Iterator[Check]:
    with contextlib.closing(sqlite3.connect(":memory:")) as probe:
        try:
            probe.execute("CREATE VIRTUAL TABLE probe USING fts5(text, tokenize=trigram)")
        except sqlite3.OperationalError:
            fix = "Install Capsule with a Python whose SQLite is 3.34 or later and has FTS5."
            yield Check("index", f"SQLite {sqlite3.sqlite_version} cannot search text", fix)
            return
    documents = note_count = 0
    for library in Library.every(engine):
        path = engine.state.path / library.file
        try:
            if repair and library.db.execute("PRAGMA quick_check").fetchone()[0] != "ok":
                raise sqlite3.DatabaseError("it fails SQLite's check")
            lives = [row[0] for row in library.db.execute("SELECT life FROM document")]
        except (StoreError, sqlite3.OperationalError) as error:
            yield Check("index", f"{path} cannot be used: {error}", "Do as that says, or purge the scope index.")
        except sqlite3.DatabaseError as error:
            if repair:
                # It may hold notes, which exist nowhere else. Windows cannot rename a file that is open.
                shutil.copy(path, path.with_suffix(".damaged"))
                library.destroy()
                yield Check("index", f"{path} was damaged and is set aside; index its files again")
            else:
                yield Check("index", f"{path} is damaged: {error}", "Run `capsule doctor --repair`.")
        else:
            note_count += lives.count("note")
            documents += len(lives) - lives.count("note")
    if repair:
        engine.state.remove_database(cache.FILE)
    yield Check("index", f"{counted(documents, 'document')}, {counted(note_count, 'note')}")


def _drop_all_but_notes(library: Library) -> None:
    if not library.records("life = 'note'"):
        library.destroy()
    elif others := library.records("life != 'note'"):
        with library.changing():
            library.remove(others)
        library.scrub()
        library.db.execute("VACUUM")
        library.db.execute("PRAGMA wal_checkpoint(TRUNCATE)")


AREAS = [
    StateArea(
        name="the search index and memory",
        scopes=("index",),
        maintain=maintain,
        check=checks,
        purge=_purge_indexes,
        purge_project=_purge_indexes,
    ),
    StateArea(
        name="the indexed text",
        scopes=("capsules", "cache"),
        purge=_purge_indexed_text,
        purge_project=_purge_indexed_text,
    ),
    StateArea(name="the cache of fetched pages", scopes=("capsules", "cache"), files=cache.FILE),
]
