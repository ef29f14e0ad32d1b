"""One project's index: its SQLite file, what goes in and out of it, and the pins on its capsules."""

import contextlib
import functools
import itertools
import json
import re
import sqlite3
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from capsule_core import CapsuleError, Engine, PayloadError
from capsule_core.plugin import StoreError, transaction
from capsule_plugins.kit.roots import worktrees_of
from capsule_plugins.kit.words import stem
from capsule_plugins.knowledge.index import chunks, terms
from capsule_plugins.knowledge.index.records import Document, Life, Record, label
from capsule_plugins.knowledge.settings import IndexSettings

FOLDER = "knowledge"
CHUNK_BITS = 24
"""A chunk's id is its document's id, shifted by this, plus its place in the document."""
DAY = 86_400
_MOST_AUTOMATIC = 500
_SCHEMA = """
CREATE TABLE document (
    id INTEGER PRIMARY KEY, key TEXT UNIQUE NOT NULL, life TEXT NOT NULL, kind TEXT NOT NULL,
    title TEXT NOT NULL, source TEXT NOT NULL, tags TEXT NOT NULL, capsule_id TEXT NOT NULL,
    path TEXT NOT NULL, original_id TEXT NOT NULL, folder TEXT NOT NULL, note TEXT NOT NULL,
    recipe TEXT NOT NULL, size INTEGER NOT NULL, at REAL NOT NULL
);
CREATE INDEX document_by_life ON document (life, at, size);
CREATE TABLE chunk (
    id INTEGER PRIMARY KEY, first_line INTEGER NOT NULL, code INTEGER NOT NULL, partial INTEGER NOT NULL,
    text TEXT NOT NULL
);
CREATE VIRTUAL TABLE passage USING fts5(title, heading, body, tokenize="ascii tokenchars '_'");
CREATE TABLE term (text TEXT PRIMARY KEY, chunks INTEGER NOT NULL) WITHOUT ROWID;
CREATE TABLE word (id INTEGER PRIMARY KEY, text TEXT UNIQUE NOT NULL, term TEXT NOT NULL);
CREATE VIRTUAL TABLE word_piece USING fts5(text, content=word, content_rowid=id, tokenize=trigram);
CREATE TABLE summary (chunks INTEGER NOT NULL, used REAL NOT NULL);
INSERT INTO summary VALUES (0, strftime('%s', 'now'))
"""
_IN_EVERY_ADDRESS = re.compile(r"(?i)\bhttps?://|\.x?html?\b")
"""Left in titles, these would make HTML and HTTP words that tell nothing."""


class IndexFullError(PayloadError):
    """The project's index or memory has reached a limit."""


class Database:
    """The index called *name*. Use it inside `guarded`, and change it inside `changing`."""

    def __init__(self, engine: Engine, name: str) -> None:
        self.engine, self.name = engine, name
        self.file = f"{FOLDER}/index-{name}.db"
        self.limits = engine.settings(IndexSettings)
        self._changed: set[Life] = set()

    @classmethod
    def at(cls, folder: Path, engine: Engine) -> "Database":
        return cls(engine, engine.state.fingerprint("project", str(folder)))

    @classmethod
    def belonging_to(cls, project: Path, engine: Engine) -> list["Database"]:
        """Give the project's index, then those that Capsule 1.0.0 kept apart for its worktrees."""
        of_worktrees = [cls.at(top, engine) for top in worktrees_of(project)]
        return [cls.at(project, engine), *(index for index in of_worktrees if index.exists)]

    @classmethod
    @contextlib.contextmanager
    def of(cls, engine: Engine) -> Iterator["Database"]:
        """Open the index of the engine's project."""
        with guarded(engine):
            index, *older = cls.belonging_to(engine.project, engine)
            for other in older:
                index._absorb(other)
            yield index

    @classmethod
    def every(cls, engine: Engine) -> list["Database"]:
        """List the indexes that the engine may reach."""
        if engine.restricted:
            return [index for index in cls.belonging_to(engine.project, engine) if index.exists]
        files = sorted((engine.state.path / FOLDER).glob("index-*.db"))
        return [cls(engine, file.stem.removeprefix("index-")) for file in files]

    @property
    def exists(self) -> bool:
        return "db" in vars(self) or (self.engine.state.path / self.file).exists()

    @functools.cached_property
    def db(self) -> sqlite3.Connection:
        return self.engine.state.database(self.file, _SCHEMA)

    @property
    def chunk_count(self) -> int:
        return int(self.db.execute("SELECT chunks FROM summary").fetchone()[0]) if self.exists else 0

    @property
    def idle_days(self) -> float:
        return float(time.time() - self.db.execute("SELECT used FROM summary").fetchone()[0]) / DAY

    def records(self, where: str = "1", *values: object) -> list[Record]:
        if not self.exists:
            return []
        return [Record(*row) for row in self.db.execute(f"SELECT * FROM document WHERE {where}", values)]

    @contextlib.contextmanager
    def changing(self) -> Iterator[None]:
        """Make changes as one. The pins are set under the same lock, so two writers cannot undo each other's."""
        with transaction(self.db) as db:
            if self.idle_days > 1:
                db.execute("UPDATE summary SET used = ?", (time.time(),))
                self._changed |= {"explicit", "automatic", "note"}
            yield
            for life in self._changed:
                query = "SELECT capsule_id, original_id FROM document WHERE life = ?"
                self._pin(life, {each for row in db.execute(query, (life,)) for each in row if each})
            self._changed.clear()

    def touch(self) -> None:
        """Note that the index is in use, which renews its pins."""
        if self.idle_days > 1:
            # A search goes on without it, in a sandbox or while another call is writing.
            with contextlib.suppress(sqlite3.OperationalError, StoreError), self.changing():
                pass

    def key_of(self, document: Document) -> str:
        """Give a document's identity as a fingerprint, since an address may hold a credential."""
        return self.engine.state.fingerprint("document", document.key)

    def add(self, document: Document) -> bool:
        """Index *document*, and say whether its text was new. Its tags join those that it had."""
        key = self.key_of(document)
        title, size = label(document.title), len(document.text.encode())
        recipe = f"{document.capsule_id} {document.chunk_chars} {document.prose} {title}"
        old = next(iter(self.records("key = ?", key)), None)
        tags = {label(tag).casefold() for tag in document.tags} | set(json.loads(old.tags) if old else ())
        fresh = old is None or old.recipe != recipe
        if fresh:
            self._make_room(document.life, size, old)
            self.remove([old] if old else [])
        record = Record(
            id=old.id if old and not fresh else self._next_id(),
            key=key,
            life=document.life,
            kind=label(document.kind).casefold(),
            title=title,
            source=label(document.source),
            tags=json.dumps(sorted(tags - {""})),
            capsule_id=document.capsule_id,
            path=document.path,
            original_id=document.original_id,
            folder=document.folder,
            note=document.text if document.life == "note" else "",
            recipe=recipe,
            size=size,
            at=old.at if old and not fresh and document.life == "explicit" else time.time(),
        )
        self._put_record(record)
        if fresh:
            self._add_chunks(record, document)
        return fresh

    def remove(self, records: Iterable[Record]) -> None:
        db = self.db
        for record in records:
            span = _chunk_span(record)
            self._count_terms(db.execute("SELECT * FROM passage WHERE rowid BETWEEN ? AND ?", span), -1)
            db.execute("DELETE FROM passage WHERE rowid BETWEEN ? AND ?", span)
            gone = db.execute("DELETE FROM chunk WHERE id BETWEEN ? AND ?", span).rowcount
            db.execute("UPDATE summary SET chunks = chunks - ?", (gone,))
            db.execute("DELETE FROM document WHERE id = ?", (record.id,))
            self._changed.add(record.life)

    def merge_segments(self) -> None:
        """Merge the FTS5 segments that many commits leave, as a query looks into each."""
        self.db.execute("INSERT INTO passage (passage) VALUES ('optimize')")

    def scrub(self) -> None:
        """Erase what removed documents leave behind: FTS5 only marks their terms, and the journal has copies."""
        with transaction(self.db) as db:
            self.merge_segments()
            db.execute("DELETE FROM term WHERE chunks = 0")
            db.execute("DELETE FROM word WHERE term NOT IN (SELECT text FROM term)")
            db.execute("INSERT INTO word_piece (word_piece) VALUES ('rebuild')")
        db.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def destroy(self) -> None:
        vars(self).pop("db", None)
        self.engine.state.remove_database(self.file)
        for life in ("explicit", "automatic", "note"):
            self._pin(life, ())

    def holds_capsule(self, record: Record) -> bool:
        """Say whether the record's id still expands. A note has its own text, and is stored again."""
        store = self.engine.store
        if store.origins(record.capsule_id):
            return True
        if record.life == "note":
            return store.put(record.note.encode(), kind="note") == record.capsule_id
        try:
            next(store.chunks(record.capsule_id), None)
        except CapsuleError:
            return False
        return True

    def _absorb(self, other: "Database") -> None:
        """Move every document of *other* into this index. After an interruption it can be repeated."""
        with self.changing():
            for record in other.records():
                keys = (record.key, f"{record.key} {other.name}")
                held = self.records("key IN (?, ?)", *keys)
                if any(each.capsule_id == record.capsule_id for each in held):
                    continue
                copy = record._replace(id=self._next_id(), key=keys[1] if held else keys[0])
                moved = ((copy.id - record.id) << CHUNK_BITS, *_chunk_span(record))
                rows = "SELECT id + ?, first_line, code, partial, text FROM chunk WHERE id BETWEEN ? AND ?"
                passages = "SELECT rowid + ?, * FROM passage WHERE rowid BETWEEN ? AND ?"
                self._put_record(copy)
                self._put_chunks(other.db.execute(rows, moved).fetchall(), other.db.execute(passages, moved).fetchall())
            self._put_words(text for (text,) in other.db.execute("SELECT text FROM word"))
        other.destroy()

    def _pin(self, life: str, capsule_ids: Iterable[str]) -> None:
        # Use is noted once a day, so the pins last a little longer than the index can.
        self.engine.store.pin(f"index {self.name} {life}", capsule_ids, days=self.limits.ttl_days + 2)

    def _next_id(self) -> int:
        return int(self.db.execute("SELECT coalesce(max(id), 0) + 1 FROM document").fetchone()[0])

    def _make_room(self, life: Life, size: int, old: Record | None) -> None:
        query = "SELECT count(*), total(size) FROM document WHERE life = ? AND id != ?"
        count, total = self.db.execute(query, (life, old.id if old else 0)).fetchone()
        limits = self.limits
        if life == "note" and count >= limits.max_notes:
            raise IndexFullError(
                f"This project's memory is full, at {count:,} notes, so the note was not kept. "
                'Forget one (remember with {"operation":"list"} shows them), or raise index.max_notes.'
            )
        if life == "explicit" and (count >= limits.max_documents or total + size > limits.max_bytes):
            raise IndexFullError(
                f"This project's index is full: it may hold {limits.max_documents:,} documents and "
                f"{limits.max_bytes:,} bytes. Take some out with remove, "
                "or raise index.max_documents or index.max_bytes."
            )
        if life == "automatic":
            for oldest in self.records("life = ? AND id != ? ORDER BY at", life, old.id if old else 0):
                if count < _MOST_AUTOMATIC and total + size <= limits.max_bytes // 4:
                    break
                self.remove([oldest])
                count, total = count - 1, total - oldest.size

    def _count_terms(self, passages: Iterable[tuple[str, ...]], sign: int) -> None:
        """Update how many passages hold each term. FTS5 would count them anew for each query."""
        counts = Counter(itertools.chain.from_iterable(set("".join(columns).split()) for columns in passages))
        self.db.executemany(
            "INSERT INTO term VALUES (?1, ?2) ON CONFLICT (text) DO UPDATE SET chunks = chunks + ?2",
            ((term, sign * count) for term, count in counts.items()),
        )

    def _add_chunks(self, record: Record, document: Document) -> None:
        title = terms.terms_of(_IN_EVERY_ADDRESS.sub(" ", f"{record.title} {record.source}"))
        parts = chunks.split(document.text, document.chunk_chars, prose=document.prose)
        numbered = list(enumerate(parts, record.id << CHUNK_BITS))
        self._put_chunks(
            [(at, part.first_line, part.code, part.partial, part.text) for at, part in numbered],
            [(at, title, terms.terms_of(part.heading), terms.terms_of(part.text)) for at, part in numbered],
        )
        words = set(terms.WORD.findall(f"{record.title} {document.text}"))
        self._put_words({form for word in words for form in terms.forms(word) if len(form) > 2 and not form.isdigit()})

    def _put_record(self, record: Record) -> None:
        self.db.execute(f"INSERT OR REPLACE INTO document VALUES ({', '.join('?' * len(record))})", record)
        self._changed.add(record.life)

    def _put_chunks(
        self, rows: list[tuple[int, int, bool, bool, str]], passages: list[tuple[int, str, str, str]]
    ) -> None:
        self.db.executemany("INSERT INTO chunk VALUES (?, ?, ?, ?, ?)", rows)
        self.db.executemany("INSERT INTO passage (rowid, title, heading, body) VALUES (?, ?, ?, ?)", passages)
        self._count_terms((passage[1:] for passage in passages), 1)
        self.db.execute("UPDATE summary SET chunks = chunks + ?", (len(rows),))

    def _put_words(self, forms: Iterable[str]) -> None:
        """Add to the vocabulary from which misspelt words are corrected."""
        db = self.db
        new = db.execute(
            "SELECT value FROM json_each(?) WHERE value NOT IN (SELECT text FROM word)",
            (json.dumps(list(forms)),),
        ).fetchall()
        last = db.execute("SELECT coalesce(max(id), 0) FROM word").fetchone()[0]
        db.executemany("INSERT INTO word VALUES (NULL, ?, ?)", ((form, stem(form)) for (form,) in new))
        db.execute("INSERT INTO word_piece (rowid, text) SELECT id, text FROM word WHERE id > ?", (last,))


def _chunk_span(record: Record) -> tuple[int, int]:
    return record.id << CHUNK_BITS, ((record.id + 1) << CHUNK_BITS) - 1


@contextlib.contextmanager
def guarded(engine: Engine) -> Iterator[None]:
    """Turn the faults of SQLite and of the disk into an error that names the way out."""
    place = engine.state.path / FOLDER
    try:
        yield
    except (OSError, sqlite3.OperationalError) as error:
        raise StoreError(
            f"{place} cannot be used: {error}. If another call is indexing, try again. "
            "Otherwise free some space, mend its permissions, or set CAPSULE_STATE to a writable folder."
        ) from error
    except sqlite3.DatabaseError as error:
        raise StoreError(f"A file in {place} is damaged: {error}. Run `capsule doctor --repair`.") from error
