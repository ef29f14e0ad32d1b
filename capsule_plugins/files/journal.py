"""Change several files so that all of them change or none does, even if the process is killed.

Each new version is first written beside its file, with a hard link to the old one.
A record in the state folder names them all, and its own name gives the stage:

    pending/TX.begun      files may have been replaced; recovery puts the old ones back
    pending/TX.committed  all are replaced; recovery only removes the links
    done/TX.json          kept for undo
"""

import contextlib
import hashlib
import json
import os
import re
import shutil
import sys
import time
from collections.abc import Iterator, Mapping
from pathlib import Path

import attrs

from capsule_core import CapsuleError, PayloadError, State, StoreError, structure

FORMAT = 1
UNDO_DAYS = 7
_PENDING = "edits/pending"
_DONE = "edits/done"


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
    format: int = FORMAT
    id: str = attrs.Factory(lambda: f"tx_{os.urandom(6).hex()}")
    workspace: str
    changes: tuple[Change, ...]
    new_folders: tuple[str, ...] = ()
    """The folders that it creates, each before those within it."""

    def beside(self, index: int, suffix: str) -> Path:
        return Path(self.changes[index].path).with_name(f".capsule-{self.id}-{index}.{suffix}")


def sha256(data: bytes | None) -> str | None:
    return None if data is None else hashlib.sha256(data).hexdigest()


@contextlib.contextmanager
def exclusive(state: State) -> Iterator[list[str]]:
    """Keep other editors out, and first settle what a dead one left. Gives a note on each such edit."""
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(state.lock("edits"))
            notes = [note for record in pending(state) for note in _settle(record, state)]
        except OSError as error:
            raise StoreError(
                f"The journal of edits cannot be used: {error}. Nothing was written. Run `capsule doctor`."
            ) from error
        yield notes


def pending(state: State) -> list[Path]:
    return sorted((state.path / _PENDING).glob("tx_*"))


def recover(state: State) -> list[str]:
    """Settle interrupted transactions, if there are any. Never raises."""
    try:
        if pending(state):
            with exclusive(state) as notes:
                return notes
    except (CapsuleError, OSError) as error:
        state.log_error("edit recovery", error)
    return []


def commit(transaction: Transaction, contents: Mapping[str, bytes | None], state: State) -> None:
    """Give each path its content, or raise and leave all as they were. The caller holds `exclusive`."""
    record = state.path / _PENDING / f"{transaction.id}.begun"
    with _guardian(state, needed=len(transaction.changes) > 1):
        try:
            state.write(f"{_PENDING}/{record.name}", json.dumps(attrs.asdict(transaction)).encode())
            _sync(record.parent)
            _stage(transaction, contents)
            _swap(transaction)
            record = record.replace(record.with_suffix(".committed"))
        except BaseException as error:
            _abandon(record, state)
            if isinstance(error, OSError):
                raise CapsuleError(
                    f"Nothing was written: {error}. Free some space or mend the folder's permissions."
                ) from error
            raise
        # The edit stands. What cannot be tidied now is tidied by the next call.
        with contextlib.suppress(OSError):
            _sync(record.parent)
            _settle(record, state)


def finished(transaction_id: str, state: State) -> Transaction:
    name = transaction_id.strip().lower()
    record = state.path / _DONE / f"{name}.json"
    if not re.fullmatch(r"tx_[0-9a-f]{12}", name) or not record.exists():
        raise PayloadError(
            f"There is no transaction {transaction_id[:40]!r}. Copy the id from the edit's result; "
            f"an edit can be undone for {UNDO_DAYS} days."
        )
    return _load(record)


def forget(state: State, *, older_than_days: float) -> int:
    """Drop the records that undo needs. Those of unsettled transactions stay."""
    horizon = time.time() - older_than_days * 86_400
    old = [record for record in (state.path / _DONE).glob("tx_*") if record.stat().st_mtime <= horizon]
    for record in old:
        record.unlink(missing_ok=True)
    return len(old)


def remove_empty(folders: tuple[str, ...]) -> None:
    for folder in reversed(folders):
        with contextlib.suppress(OSError):
            Path(folder).rmdir()


def _stage(transaction: Transaction, contents: Mapping[str, bytes | None]) -> None:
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


def _swap(transaction: Transaction) -> None:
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


def _abandon(record: Path, state: State) -> None:
    try:
        if os.path.lexists(record):
            _settle(record, state)
    except OSError as error:
        raise StoreError(
            f"The edit failed, and some files could not be put back: {error}. "
            "Mend that, then run `capsule doctor --repair`."
        ) from error


def _settle(record: Path, state: State) -> list[str]:
    transaction = _load(record)
    if record.suffix == ".committed":
        for index in range(len(transaction.changes)):
            _discard(transaction.beside(index, "old"))
        record.replace(state.folder(_DONE) / f"{transaction.id}.json")
        return []
    kept = [note for index in range(len(transaction.changes)) if (note := _roll_back(transaction, index))]
    _sync_folders(transaction)
    remove_empty(transaction.new_folders)
    record.unlink()
    for note in kept:
        state.log_error("edit recovery", StoreError(note))
    return [f"An interrupted edit of {len(transaction.changes)} files was rolled back.", *kept]


def _roll_back(transaction: Transaction, index: int) -> str | None:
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


def _load(record: Path) -> Transaction:
    try:
        fields = json.loads(record.read_bytes())
        if fields["format"] != FORMAT:
            raise StoreError(f"{record} has format {fields['format']}, and this Capsule reads {FORMAT}. Upgrade it.")
        return structure(fields, Transaction)
    except (ValueError, TypeError, KeyError, PayloadError):
        raise StoreError(f"{record} is damaged. Check the files that it names, then delete it.") from None


def _hash_on_disk(path: Path) -> str | None:
    return sha256(path.read_bytes()) if path.is_file() else None


def _sync_folders(transaction: Transaction) -> None:
    paths = [*transaction.new_folders, *(change.path for change in transaction.changes)]
    for folder in {Path(path).parent for path in paths}:
        _sync(folder)


def _sync(folder: Path) -> None:
    """Make renames survive a power cut, on the systems that let a folder be synced."""
    with contextlib.suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextlib.contextmanager
def _guardian(state: State, *, needed: bool) -> Iterator[None]:
    """Have a shell wait on a pipe, and start the recovery at once if this process dies inside the block."""
    if not needed or os.name != "posix":
        yield
        return
    import subprocess

    recovery = [sys.executable, "-P", "-m", __name__, str(state.path)]
    guardian = subprocess.Popen(
        ["/bin/sh", "-c", 'read -r _ || exec "$@"', "sh", *recovery],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    try:
        yield
    finally:
        guardian.communicate(b"\n")


if __name__ == "__main__":
    recover(State(Path(sys.argv[1])))
