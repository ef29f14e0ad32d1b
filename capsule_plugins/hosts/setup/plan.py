"""The changes that an install or an uninstall will make. Nothing is written until all of them are known."""

import hashlib
import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from capsule_core import SettingsError
from capsule_plugins._support.saving import replace_file
from capsule_plugins.hosts.setup import documents
from capsule_plugins.hosts.setup.documents import Entry

RECORD = "install.json"
_FORMAT = 1


class Change(NamedTuple):
    path: Path
    before: bytes | None
    after: bytes | None
    why: str
    mode: int = 0o600

    @property
    def verb(self) -> str:
        return "create" if self.before is None else "delete" if self.after is None else "change"


class Plan:
    """*folder* is Capsule's own, inside the host's. Its record says what an earlier install put where."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.changes: list[Change] = []
        self.notes: list[str] = []
        self.record = documents.load(folder / RECORD)
        if self.record.get("format", _FORMAT) != _FORMAT:
            raise SettingsError(f"{folder / RECORD} was written by a newer Capsule. Upgrade this one.")
        self._edits: dict[str, Any] = {}

    def write(self, path: Path, content: str | bytes | None, why: str, *, mode: int = 0o600) -> None:
        after = os.fsencode(content) if isinstance(content, str) else content
        if (before := read(path)) != after:
            self.changes.append(Change(path, before, after, why, mode))

    def adopt(self, path: Path, entry: Entry) -> None:
        """Count *entry* among what an earlier install put into *path*, so that it goes too."""
        self.record["edits"][path.name]["entries"].insert(0, entry)

    def installed(self, path: Path) -> list[Entry]:
        entries = documents.lookup(self.record, "edits", path.name, "entries") or []
        return [Entry(tuple(keys), *rest) for keys, *rest in entries]

    def edit(self, path: Path, wanted: Iterable[Entry], why: str, *, move: Iterable[tuple[Entry, Entry]] = ()) -> Any:
        """Make *wanted* all that Capsule has in a user's file, and give the new content.

        *move* pairs entries of the user's own with what they have to become.
        """
        before, old, move = read(path), self.installed(path), list(move)
        content = documents.parse(path, before or b"")
        new = [entry for each in wanted if (entry := _claimed(each, old, content))]
        kept = [entry[:3] for entry in new]
        stale = [entry for entry in old if entry[:3] not in kept]
        remove, add = [*stale, *(pair[0] for pair in move)], [*(pair[1] for pair in move), *new]
        after: bytes | None = documents.edited(path, before or b"", remove=remove, add=add)
        if new:
            without = None if before is None and not old else self._without(path, before, old)
            original = None if without is None else without.decode()
            self._edits[path.name] = {"entries": new, "original": original, "digest": _digest(after)}
        elif not move:
            after = self._without(path, before, old)
        self.write(path, after, why)
        return documents.parse(path, after or b"")

    def keep_record(self, setup: dict[str, Any]) -> None:
        record = {"format": _FORMAT, "setup": setup, "edits": self._edits}
        self.write(self.folder / RECORD, json.dumps(record, indent=1), "what uninstall has to undo")

    def entries_only(self) -> dict[str, Any]:
        """Give the edits as a record has them, but with no way back to a file's earlier bytes."""
        return {name: {"entries": edit["entries"], "digest": None} for name, edit in self._edits.items()}

    def apply(self) -> None:
        """Write everything or, as far as the system allows, nothing."""
        for change in self.changes:
            if read(change.path) != change.before:
                raise SettingsError(f"{change.path} has changed since the plan was made. Run the command again.")
        done: list[Change] = []
        try:
            for change in self.changes:
                _put(change.path, change.after, change.mode)
                done.append(change)
        except OSError as error:
            for undone in reversed(done):
                _put(undone.path, undone.before, undone.mode)
            raise SettingsError(f"{change.path} cannot be written: {error.strerror}. Nothing was changed.") from None
        for folder in sorted([*self.folder.rglob("*"), self.folder], reverse=True):
            if folder.is_dir() and not any(folder.iterdir()):
                folder.rmdir()

    def _without(self, path: Path, data: bytes | None, entries: list[Entry]) -> bytes | None:
        """The very bytes that the user had, unless the file has been changed since."""
        edit = documents.lookup(self.record, "edits", path.name)
        if edit and edit["digest"] == _digest(data):
            return None if edit["original"] is None else str(edit["original"]).encode()
        return None if data is None else documents.edited(path, data, remove=entries)


def read(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return None


def _claimed(entry: Entry, old: list[Entry], content: dict[str, Any]) -> Entry | None:
    """Give *entry* with what it replaces, or `None` if the user's own is to stay."""
    for earlier in old:
        if earlier[:3] == entry[:3] and (entry.listed or documents.holds(content, earlier)):
            return earlier
        if earlier.keys == entry.keys and not entry.listed and documents.holds(content, earlier):
            return entry._replace(previous=earlier.previous)
    if documents.holds(content, entry):
        return None if entry.shared else entry
    found = None if entry.listed else documents.lookup(content, *entry.keys)
    return None if entry.shared and found is not None else entry._replace(previous=found)


def _digest(data: bytes | None) -> str:
    return "" if data is None else hashlib.sha256(data).hexdigest()


def _put(path: Path, data: bytes | None, mode: int) -> None:
    if data is None:
        path.unlink(missing_ok=True)
        return
    path = path.resolve()  # A link into the user's dotfiles stays a link.
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    replace_file(path, data, mode=mode)
