"""What all edits share: the planned versions of their files, and the one transaction that writes them."""

import os
import time
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any, NamedTuple

from capsule_core import Caller, Effect, Engine, PayloadError, Result
from capsule_plugins.files import journal
from capsule_plugins.files.diff import Differences
from capsule_plugins.files.syntax import new_error
from capsule_plugins.files.transaction import Change, Transaction, sha256
from capsule_plugins.files.versions import keep_version
from capsule_plugins.kit.document import LARGEST_FILE, Document
from capsule_plugins.kit.workspace import workspace_root

_MOST_RANGES = 6
_MOST_BROKEN = 10


class Planned(NamedTuple):
    """One file before and after. `None` stands for a file that does not exist."""

    path: Path
    name: str
    before: bytes | None
    after: bytes | None
    secret: bool = False
    encoding: str = "utf-8"

    def differences(self) -> Differences:
        return Differences(*(Document.parse(data or b"", self.encoding).lines for data in (self.before, self.after)))


class Written(NamedTuple):
    """What a transaction did."""

    transaction_id: str | None
    """`None` if no file changed."""
    summaries: list[str]
    """A line for each file."""
    files: list[dict[str, Any]]
    warnings: list[str]
    can_undo: bool

    def result(self, lines: list[str], *, back: str = "undo") -> Result:
        """Give *lines* with the syntax errors, and the command that takes the edit back."""
        last = f"{back}: capsule undo" if self.can_undo else "transaction_id"
        lines = [*lines, *self.warnings, *([f"{last} {self.transaction_id}"] if self.transaction_id else [])]
        return Result("\n".join(lines), data={"transaction_id": self.transaction_id, "files": self.files})


def ask_ahead(paths: list[str], caller: Caller) -> None:
    """Put many absolute paths to the host in one exchange, so that `resolve_path` finds their verdicts ready."""
    for effect in (Effect.READ, Effect.WRITE):
        caller.refusals(effect, [os.path.normpath(path) for path in paths])


def check_target(given: str, path: Path, others: Collection[Planned]) -> None:
    """Refuse a path that cannot be written as a file in one transaction with the *others*."""
    if given.endswith(("/", os.sep)):
        raise PayloadError("A path that ends in a slash names a folder. Name a file.")
    if os.path.isfile(path):  # noqa: PTH113 - Path.is_file raises for a name that is too long.
        if not os.access(path, os.W_OK):
            raise PayloadError("It is read-only. Make it writable first.")
        return
    for other in others:
        if str(path).startswith(f"{other.path}{os.sep}") or str(other.path).startswith(f"{path}{os.sep}"):
            raise PayloadError(f"It and {other.name} cannot both be files: one would hold the other.")


def edited(document: Document, before: bytes, written: str, change: Callable[[str], str]) -> bytes:
    """Give a file's bytes after a *change* that puts the text *written* into it, or refuse what would damage it."""
    if document.binary:
        raise PayloadError("It holds NUL bytes, so it is binary. If it is text, set encoding, such as utf-16-le.")
    if document.encode() != before:
        raise PayloadError(f"Saving it as {document.encoding} would alter other bytes. Set encoding to its own.")
    if document.undecoded and not written.isascii():
        raise PayloadError(
            f"It is not valid {document.encoding}, so the new text would mix two encodings. "
            "Set encoding to its own, such as cp1252."
        )
    if "\0" in written:
        raise PayloadError("A NUL character would make it binary. Write it as an escape.")
    try:
        written.encode(document.encoding)
    except UnicodeEncodeError as error:
        raise PayloadError(
            f"{error.object[error.start]!a} cannot be written in {document.encoding}. Write it as an escape."
        ) from None
    text = change(document.text)
    if document.mark and not document.text.startswith("\ufeff"):
        text = text.removeprefix("\ufeff")  # A first line copied with its mark must not double it.
    after = document._replace(text=text).encode()
    if len(after) > LARGEST_FILE:
        raise PayloadError(f"It would grow past the limit of {LARGEST_FILE >> 20} MiB. Split it.")
    return after


def write(planned: list[Planned], engine: Engine, caller: Caller, *, undoes: str = "") -> Written:
    """Store both versions of each file, and change all files or none. The caller holds `journal.exclusive`."""
    changes = [_stored(each, engine) for each in planned]
    folders = {folder for each in planned for folder in each.path.parents}
    transaction = Transaction(
        workspace=str(workspace_root(caller)),
        project=str(engine.project),
        changes=tuple(change for change in changes if change.before_sha256 != change.after_sha256),
        new_folders=tuple(sorted(str(folder) for folder in folders if not folder.exists())),
        time_ns=time.time_ns(),
        undoes=undoes,
    )
    reports = [_describe(each, change) for each, change in zip(planned, changes, strict=True)]
    warnings = [] if undoes else syntax_warnings(planned, engine)
    if transaction.changes:
        versions = [each for change in changes for each in (change.before_id, change.after_id) if each]
        engine.store.pin(transaction.id, versions, days=journal.UNDO_DAYS)
        journal.commit(transaction, {str(each.path): each.after for each in planned}, engine.writable_state)
    return Written(
        transaction.id if transaction.changes else None,
        [line for line, _ in reports],
        [facts for _, facts in reports],
        warnings,
        can_undo=all(change.before_id or not change.before_sha256 for change in transaction.changes),
    )


def syntax_warnings(planned: list[Planned], engine: Engine) -> list[str]:
    """Give a line for each file whose syntax the edit breaks."""
    warnings = []
    for each in planned:
        if each.after and each.before != each.after:
            before, after = (Document.parse(data or b"", each.encoding).text for data in (each.before, each.after))
            if error := new_error(each.name, before, after, engine, quoting=not each.secret):
                warnings.append(f"{each.name} {'no longer parses' if before else 'does not parse'}: {error}")
    more = len(warnings) - _MOST_BROKEN
    return [*warnings[:_MOST_BROKEN], f"Nor do {more:,} more files."] if more > 1 else warnings


def _stored(planned: Planned, engine: Engine) -> Change:
    before_id, after_id = (
        None if planned.secret or data is None else keep_version(planned.path, data, engine)
        for data in (planned.before, planned.after)
    )
    return Change(
        path=str(planned.path),
        before_sha256=sha256(planned.before),
        after_sha256=sha256(planned.after),
        before_id=before_id,
        after_id=after_id,
    )


def _describe(planned: Planned, change: Change) -> tuple[str, dict[str, Any]]:
    differences = planned.differences()
    spans = [[new.start + 1, new.stop] for _, new in differences.changes if new]
    if planned.after is None:
        what = "deleted"
    elif planned.before is None:
        what = f"created, +{differences.added}"
    elif planned.before == planned.after:
        what = "unchanged"
    else:
        places = [str(first) if first == last else f"{first}-{last}" for first, last in spans]
        what = f"+{differences.added} -{differences.removed}"
        if places:
            what += f" at {','.join(places if len(places) <= _MOST_RANGES else [*places[:_MOST_RANGES], '...'])}"
    if planned.secret and planned.before is not None:
        what += "; never stored, so no undo"
    facts = {
        "path": planned.name,
        "baseline_capsule_id": change.after_id,
        "previous_capsule_id": change.before_id,
        "sha256": change.after_sha256,
        "added": differences.added,
        "removed": differences.removed,
        "spans": spans,
    }
    return f"{planned.name}: {what}", facts
