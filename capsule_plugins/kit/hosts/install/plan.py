"""The changes that an install or an uninstall will make. Nothing is written until all of them are known."""

import functools
import hashlib
import json
import os
import stat
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from capsule_core.plugin import SettingsError, replace_file
from capsule_plugins.kit.hosts.install import documents
from capsule_plugins.kit.hosts.install.documents import Entry

RECORD = "install.json"
FOLDING_NOTE = (
    "Old history is folded, with no model call, when the cache has expired, a summary is due or that lowers the bill.\n"
    "It stays searchable, and the setting history.fold = false turns folding off."
)
"""For the plan of a host in which Capsule chooses when to fold."""
_FORMAT = 1

Recogniser = Callable[[dict[str, Any]], Iterable[Entry]]
"""Finds Capsule's entries by their shape, in what is left of a file once the recorded ones are out.

Such entries come with a file from another machine, or have outlived their record.
"""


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

    def __init__(self, folder: Path, *, comments: bool = False) -> None:
        self.folder = folder
        self._parse = functools.partial(documents.parse, comments=comments)
        self._edited = functools.partial(documents.edited, comments=comments)
        self.changes: list[Change] = []
        self.notes: list[str] = []
        self.made_folders: list[Path] = []
        """Those outside Capsule's own that go when they are left empty."""
        self.record = documents.load(folder / RECORD)
        if self.record.get("format", _FORMAT) != _FORMAT:
            raise SettingsError(f"{folder / RECORD} was written by a newer Capsule. Upgrade this one.")
        self._edits: dict[str, Any] = {}

    def write(self, path: Path, content: str | bytes | None, why: str, *, mode: int = 0o600) -> None:
        after, before = os.fsencode(content) if isinstance(content, str) else content, read(path)
        # A copy from another machine may have lost the right to be run.
        if before != after or (mode & stat.S_IXUSR and not os.access(path, os.X_OK)):
            self.changes.append(Change(path, before, after, why, mode))

    def write_beside(self, path: Path, content: str | None, why: str) -> None:
        """Write or delete a file in a folder that the user also fills. *content* has to name `capsule install`."""
        if b"`capsule install" in (read(path) or b"`capsule install"):
            self.write(path, content, why)
        elif content is not None:
            raise SettingsError(f"{path} is not Capsule's, and is in the way. Rename it and try again.")

    def edit(
        self,
        path: Path,
        wanted: Iterable[Entry],
        why: str,
        recognise: Recogniser,
        *,
        move: Sequence[tuple[Entry, Entry]] = (),
    ) -> dict[str, Any]:
        """Make *wanted* all that Capsule has in a user's file, and give the new content.

        *move* pairs entries of the user's own with what they have to become.
        """
        leaving, coming = [pair[0] for pair in move], [pair[1] for pair in move]
        theirs, old = self._without_capsule(path, recognise)
        after = theirs = theirs and self._edited(path, theirs, remove=leaving, add=coming)
        content = self._parse(path, theirs or b"")
        if new := [entry for each in wanted if (entry := _claimed(each, content))]:
            # What is already right stays where it is.
            stale = [entry for entry in old if not any(entry[:3] == each[:3] for each in new)]
            after = self._edited(path, read(path) or b"", remove=[*stale, *leaving], add=[*coming, *new])
            original = None if theirs is None else theirs.decode()
            self._edits[path.name] = {"entries": new, "original": original, "digest": _digest(after)}
        self.write(path, after, why)
        return self._parse(path, after or b"")

    def users_content(self, path: Path, recognise: Recogniser) -> dict[str, Any]:
        """Give what a file would hold after an uninstall."""
        return self._parse(path, self._without_capsule(path, recognise)[0] or b"")

    def keep_record(self, setup: dict[str, Any]) -> None:
        record = {"format": _FORMAT, "setup": setup, "edits": self._edits}
        self.write(self.folder / RECORD, json.dumps(record, indent=1), "what uninstall has to undo")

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
        for folder in sorted([*self.folder.rglob("*"), self.folder, *self.made_folders], reverse=True):
            if folder.is_dir() and not folder.is_symlink() and not any(folder.iterdir()):
                folder.rmdir()

    def _without_capsule(self, path: Path, recognise: Recogniser) -> tuple[bytes | None, list[Entry]]:
        """Give a file's bytes with no trace of Capsule, and the entries that had to go.

        They are the very bytes that the user had, unless the file has been changed since.
        """
        data, edit = read(path), documents.lookup(self.record, "edits", path.name) or {}
        recorded = [Entry(tuple(keys), *rest) for keys, *rest in edit.get("entries", [])]
        if edit.get("digest") == _digest(data):
            data = None if edit["original"] is None else str(edit["original"]).encode()
        elif data is not None:
            data = self._edited(path, data, remove=recorded)
        if data is None:
            return None, recorded
        found = list(recognise(self._parse(path, data)))
        return self._edited(path, data, remove=found), [*recorded, *found]


def read(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return None


def _claimed(entry: Entry, users: dict[str, Any]) -> Entry | None:
    """Give *entry* with what it replaces, or `None` if the user's own is to stay."""
    if entry.listed:
        return None if documents.holds(users, entry) else entry
    found = documents.lookup(users, *entry.keys)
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
    if mode & stat.S_IXUSR:
        path.chmod(mode)
