"""Bring an index up to date with the files on disk, a batch at a time."""

import time
from collections import Counter
from collections.abc import Collection
from pathlib import Path

import attrs

from capsule_core import Caller, CapsuleError, Engine, PayloadError
from capsule_plugins.kit.ignore import walk
from capsule_plugins.kit.workspace import ask_ahead, read_refusal
from capsule_plugins.project.index.builder import SegmentBuilder
from capsule_plugins.project.index.database import Contents, Database, Record
from capsule_plugins.project.index.registry import Languages
from capsule_plugins.project.index.sources import (
    Source,
    UnusableFileError,
    is_minified,
    read_source,
    secret_lines,
    without_lines,
    without_secret_titles,
)
from capsule_plugins.project.settings import ProjectSettings

BATCH_BYTES = 2 << 20
BATCH_FILES = 1000
UNPARSABLE = "unparsable"
HOLDS_SECRET = "holds a secret"
"""The note of a file that is indexed without its lines that hold a credential."""
_PASSING_FAULTS = ("changing", "unreadable", "special")
_SMALL_SEGMENT_BYTES = 64 << 10
_MOST_SMALL_SEGMENTS = 12
_CLOCK_STEP_NS = 2_000_000_000
_LATEST_NS = 2**63 - 1
"""SQLite holds no later time, and a file system can."""
Stamp = tuple[int, int]


class ScanInterruptedError(CapsuleError):
    """The caller went away. Finished batches are kept."""


@attrs.define
class Changes:
    """What a scan found, against the index as it was."""

    stale: dict[str, Stamp] = attrs.Factory(dict)
    """Files to read, each with its size and modification time."""
    gone: set[str] = attrs.Factory(set)
    passed_over: Counter[str] = attrs.Factory(Counter)
    """Counts of what has no record."""
    parsed: int = 0
    removed: int = 0


@attrs.frozen
class Scanner:
    """Compares a root with its index, and brings the index up to date."""

    root: Path
    languages: Languages
    engine: Engine
    caller: Caller

    def survey(self, contents: Contents, *, fast: bool, suspects: Collection[str] = ()) -> Changes:
        """Find what may have changed, reading no file."""
        limit = self.engine.settings(ProjectSettings).scan_max_files
        state = self.engine.state.path.resolve()
        own = f"{state.relative_to(self.root).as_posix()}/" if state.is_relative_to(self.root) else "/"
        records, changes = contents.records, Changes(gone=set(contents.records))
        for count, (path, status) in enumerate(walk(self.root, skipped=changes.passed_over), 1):
            if count > limit:
                raise PayloadError(
                    f"{self.root} has more than {limit:,} files. Choose a narrower root, list folders in "
                    ".capsuleignore, or raise CAPSULE_PROJECT_SCAN_MAX_FILES."
                )
            if count % 10_000 == 0:
                self._stop_if_cancelled()
                self.caller.progress("Listing files", count, None)
            stamp = (status.st_size, min(status.st_mtime_ns, _LATEST_NS))
            if record := records.get(path):
                changes.gone.discard(path)
                if not fast or record[:2] != stamp or path in suspects:
                    changes.stale[path] = stamp
            elif not path.isprintable():
                changes.passed_over["odd name"] += 1
            elif not path.startswith(own):
                changes.stale[path] = stamp
        return changes

    def drop_unchanged(self, contents: Contents, changes: Changes) -> None:
        """Take out of `stale` what indexing would leave as it is, such as a file that was only touched."""
        for path, stamp in list(changes.stale.items()):
            self._stop_if_cancelled()
            before = contents.records.get(path)
            try:
                record = self._examine(path, stamp, before)[0]
            except UnusableFileError as fault:
                changes.passed_over[str(fault)] += 1
                del changes.stale[path]
            else:
                if before and (record.sha256, record.note) == (before.sha256, before.note):
                    del changes.stale[path]

    def update(self, database: Database, changes: Changes) -> None:
        """Read the stale files and store each batch as it fills, so that an interrupted scan loses one at most."""
        changes.removed = len(changes.gone)
        moving = _in_wasteful_segments(database.contents) if changes.stale or changes.gone else {}
        work = {path: stamp for path, stamp in moving.items() if path not in changes.gone} | changes.stale
        ask_ahead(self.root, work, self.caller)
        builder, records, size = SegmentBuilder(), dict[str, Record](), 0

        def commit(*, complete: bool) -> None:
            segment = builder.finish() if builder.paths else None
            database.commit(records, changes.gone, segment, complete=complete)

        for done, (path, stamp) in enumerate(work.items()):
            self._stop_if_cancelled()
            if len(work) > 50 and done % 20 == 0:
                self.caller.progress("Indexing", done, len(work))
            before = database.contents.records.get(path)
            try:
                record, source = self._examine(path, stamp, None if path in moving else before)
            except UnusableFileError as fault:
                changes.passed_over[str(fault)] += 1
                if str(fault) != "denied":
                    changes.gone.add(path)
                continue
            if source:
                record = record._replace(note=self._add(path, source, record.note, builder))
                size += record.size
                changes.parsed += not before or before.sha256 != record.sha256
            if record != before:
                records[path] = record
            if size >= BATCH_BYTES or len(builder.paths) >= BATCH_FILES:
                commit(complete=False)
                builder, records, size = SegmentBuilder(), {}, 0
        if records or not changes.gone.isdisjoint(database.contents.records) or not database.complete:
            commit(complete=True)
        if len(work) > 50:
            self.caller.progress("Indexing", len(work), len(work))

    def _examine(self, path: str, stamp: Stamp, before: Record | None) -> tuple[Record, Source | None]:
        """Give a file's new record, and its text if that has to be indexed.

        Raises `UnusableFileError` for a fault that the next scan may not meet.
        """
        size, mtime = stamp
        # A file this new can change again within the same tick of the clock, so it is hashed next time too.
        if abs(time.time_ns() - mtime) < _CLOCK_STEP_NS:
            mtime = -1
        if read_refusal(self.root / path, self.engine, self.caller):
            raise UnusableFileError("denied")
        try:
            source = read_source(self.root, path)
        except UnusableFileError as fault:
            if str(fault) in _PASSING_FAULTS:
                raise
            return Record(size, mtime, "", str(fault), 0), None
        if (secret := secret_lines(self.root / path, source.text, self.engine)) is None:
            return Record(size, mtime, "", "secret", 0), None
        note = HOLDS_SECRET if secret else ""
        if before and before.sha256 == source.sha256 and (before.note == HOLDS_SECRET) == bool(note):
            return before._replace(size=size, mtime=mtime), None
        if is_minified(path, source.text):
            return Record(size, mtime, "", "minified", 0), None
        return Record(size, mtime, source.sha256, note, 0), source

    def _add(self, path: str, source: Source, note: str, builder: SegmentBuilder) -> str:
        """Outline a file and add it to *builder*. Gives the note for its record."""
        language, outline = self.languages.of(path), self.languages.outline(path, source.text)
        secret = secret_lines(self.root / path, source.text, self.engine) if note == HOLDS_SECRET else None
        text = without_lines(source.text, secret or ())
        outline = without_secret_titles(outline, secret or (), self.engine)
        builder.add(path, text, outline, is_code=bool(language and not language.is_prose))
        return note or (UNPARSABLE if outline.damaged else "")

    def _stop_if_cancelled(self) -> None:
        if self.caller.cancelled.is_set():
            raise ScanInterruptedError("The scan was interrupted. The next call goes on from where it stopped.")


def _in_wasteful_segments(contents: Contents) -> dict[str, Stamp]:
    """List the files of segments that edits have left small or mostly dead, to be indexed afresh in one."""
    files, sizes = Counter[int](), Counter[int]()
    for record in contents.records.values():
        files[record.segment] += 1
        sizes[record.segment] += record.size
    wasteful = {number for number, segment in contents.segments.items() if files[number] < len(segment.paths) / 2}
    small = {number for number in contents.segments if sizes[number] < _SMALL_SEGMENT_BYTES}
    if len(small) > _MOST_SMALL_SEGMENTS + len(contents.records) / BATCH_FILES:
        wasteful |= small
    return {path: record[:2] for path, record in contents.records.items() if record.segment in wasteful}
