"""The steps by which several files are replaced, each of which can be taken back.

Each new version is first written beside its file, with a hard link to the old one.
"""

import contextlib
import hashlib
import os
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path

import attrs

from capsule_core import CapsuleError, project_of

FORMAT = 1


class ConflictError(CapsuleError):
    """A file is not as the call expected it. Nothing was written."""


@attrs.frozen(kw_only=True)
class Change:
    """One file of a transaction. A hash is `None` where the file does not exist, an id where it is not stored."""

    path: str
    before_sha256: str | None
    after_sha256: str | None
    before_id: str | None = None
    after_id: str | None = None


@attrs.frozen(kw_only=True)
class Transaction:
    """The record of one edit, from which it is rolled back or undone."""

    format: int = FORMAT
    id: str = attrs.Factory(lambda: f"tx_{os.urandom(6).hex()}")
    workspace: str
    project: str = ""
    """Empty in a record of Capsule 1.0.0."""
    changes: tuple[Change, ...]
    new_folders: tuple[str, ...] = ()
    """The folders that it creates, each before those within it."""
    time_ns: int = 0
    undoes: str = ""
    """The transaction that it takes back, if it is an undo."""

    def belongs_to(self, project: Path) -> bool:
        return project == (Path(self.project) if self.project else project_of(Path(self.workspace)))

    def beside(self, index: int, suffix: str) -> Path:
        return Path(self.changes[index].path).with_name(f".capsule-{self.id}-{index}.{suffix}")


def sha256(data: bytes | None) -> str | None:
    return None if data is None else hashlib.sha256(data).hexdigest()


def remove_empty(folders: tuple[str, ...]) -> None:
    """Remove those of *folders* that are empty, the innermost first."""
    for folder in reversed(folders):
        with contextlib.suppress(OSError):
            Path(folder).rmdir()


def stage(transaction: Transaction, contents: Mapping[str, bytes | None]) -> None:
    """Write each new version beside its file, and keep a link to the old one."""
    for index, change in enumerate(transaction.changes):
        path, draft = Path(change.path), transaction.beside(index, "new")
        if (content := contents[change.path]) is not None:
            path.parent.mkdir(parents=True, exist_ok=True)
            _write_draft(draft, content, like=path if change.before_sha256 else None)
        if change.before_sha256:
            try:
                os.link(path, transaction.beside(index, "old"))
            except OSError:  # FAT and some network mounts have no hard links.
                _write_draft(transaction.beside(index, "old"), path.read_bytes(), like=path)
    _sync_folders(transaction)


def _write_draft(draft: Path, content: bytes, *, like: Path | None) -> None:
    # A private file's new content must not be readable by others even for a moment.
    with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, 0o600 if like else 0o666)) as file:
        file.write(content)
        file.flush()
        if like:
            if sys.platform != "win32":
                status = like.stat()
                for owner in ((-1, status.st_gid), (status.st_uid, -1)):
                    with contextlib.suppress(OSError):
                        os.chown(draft, *owner)
            shutil.copystat(like, draft)
            os.utime(draft)
        os.fsync(file.fileno())


def swap(transaction: Transaction) -> None:
    """Rename the new versions into place. Raises `ConflictError` if another program has changed a file."""
    for index, change in enumerate(transaction.changes):
        path = Path(change.path)
        _expect(path, change)
        if change.after_sha256:
            transaction.beside(index, "new").replace(path)
        else:
            path.unlink()
    # An editor that takes no lock may have written through a handle that it already had.
    for index, change in enumerate(transaction.changes):
        _expect(transaction.beside(index, "old"), change)
    _sync_folders(transaction)


def _expect(path: Path, change: Change) -> None:
    if _hash_on_disk(path) != change.before_sha256:
        raise ConflictError(
            f"Nothing was written: another program changed {change.path} during the edit. Read it again."
        )


def roll_back(transaction: Transaction) -> list[str]:
    """Put the old versions back. Gives a note on each file that was saved since, and so is left alone."""
    kept = [note for index in range(len(transaction.changes)) if (note := _put_back(transaction, index))]
    _sync_folders(transaction)
    remove_empty(transaction.new_folders)
    return kept


def drop_old_versions(transaction: Transaction) -> None:
    """Remove the links that `stage` kept."""
    for index in range(len(transaction.changes)):
        _discard(transaction.beside(index, "old"))


def _put_back(transaction: Transaction, index: int) -> str | None:
    change = transaction.changes[index]
    path, draft, old = Path(change.path), transaction.beside(index, "new"), transaction.beside(index, "old")
    if not draft.exists():
        found = _hash_on_disk(path)
        if found == change.after_sha256 and old.exists():
            old.replace(path)
        elif found == change.after_sha256 and not change.before_sha256:
            path.unlink()
        elif found != change.before_sha256 and change.after_sha256 and old.exists():
            return f"{path} has been changed since, and was left alone. Its version from before the edit is {old}."
    # In this order, so that a link without a draft always means that the file was replaced.
    _discard(old)
    _discard(draft)
    return None


def _discard(path: Path) -> None:
    # A read-only file system refuses to unlink even what is not there.
    if os.path.lexists(path):
        path.unlink()


def _hash_on_disk(path: Path) -> str | None:
    return sha256(path.read_bytes()) if path.is_file() else None


def _sync_folders(transaction: Transaction) -> None:
    paths = [*transaction.new_folders, *(change.path for change in transaction.changes)]
    for folder in {Path(path).parent for path in paths}:
        sync_folder(folder)


def sync_folder(folder: Path) -> None:
    """Make renames survive a power cut, on the systems that let a folder be synced."""
    with contextlib.suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
