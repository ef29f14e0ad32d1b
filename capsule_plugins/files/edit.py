"""The operations of `file` that change files: edit, its preview, and undo."""

import ast
import json
import os
import re
import tomllib
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import attrs

from capsule_core import Caller, CapsuleError, Engine, PayloadError, Result
from capsule_core.plugin import parse_id
from capsule_plugins.files import journal
from capsule_plugins.files.actions import File, FileEdit, Verification
from capsule_plugins.files.diff import Differences
from capsule_plugins.files.operations import Operations
from capsule_plugins.files.transaction import Change, ConflictError, Transaction, remove_empty, sha256
from capsule_plugins.files.versions import keep_version, series_of
from capsule_plugins.kit.document import (
    LARGEST_FILE,
    Document,
    is_secret,
    missing,
    printable,
    read_file,
)
from capsule_plugins.kit.workspace import display_path, resolve_path, workspace_root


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


def plan(payload: File, engine: Engine, caller: Caller) -> list[Planned]:
    """Work out what an edit would write to each file, or refuse it. Nothing is written."""
    root = workspace_root(caller, payload.root)
    planned: dict[Path, Planned] = {}
    for edit in payload.edits:
        outside = payload.allow_outside_root
        path = resolve_path(edit.path, engine, caller, root=payload.root, allow_outside_root=outside, writing=True)
        name = display_path(path, root)
        try:
            if path in planned:
                raise PayloadError("It is named twice. Put all its ops in one entry.")
            if edit.path.endswith(("/", os.sep)):
                raise PayloadError("A path that ends in a slash names a folder. Name a file.")
            if other := next((each for each in planned if each in path.parents or path in each.parents), None):
                raise PayloadError(f"It and {planned[other].name} cannot both be files: one would hold the other.")
            planned[path] = _plan_file(edit, path, name, payload, engine, caller)
        except (PayloadError, ConflictError) as error:
            reason = str(error) if str(error).startswith(name[-200:]) else f"{name}: {error}"
            raise type(error)(f"{reason} Nothing was written.") from None
    return list(planned.values())


def _plan_file(edit: FileEdit, path: Path, name: str, payload: File, engine: Engine, caller: Caller) -> Planned:
    operations = Operations.parse(edit.ops)
    before = read_file(path, name)
    if before is None and not (edit.create or payload.create):
        raise PayloadError(f"{missing(path, name)} To make it, set create to true.")
    secret = is_secret(edit.path, path, before or b"", engine, caller)
    if edit.baseline_capsule_id:
        _check_baseline(parse_id(edit.baseline_capsule_id), path, before, engine)
    elif operations.lines:
        raise PayloadError(
            "It is on the never-store list, so it has no baseline for line operations. Use text operations."
            if secret
            else "Line operations need baseline_capsule_id. Read the file with this action, and pass the id shown."
        )
    if edit.expected_sha256 is not None:
        _check_hash(edit.expected_sha256.strip().lower(), before)
    if before is not None and not os.access(path, os.W_OK):
        raise PayloadError("It is read-only. Make it writable first.")
    document = Document.parse(before or b"", edit.encoding or payload.encoding)
    after = _edited(document, before or b"", operations)
    secret = secret or engine.never_stores(content=after)
    return Planned(path, name, before, after, secret, document.encoding)


def _check_baseline(baseline: str, path: Path, current: bytes | None, engine: Engine) -> None:
    next(engine.chunks(baseline), None)
    series = [origin.series for origin in engine.store.origins(baseline) if origin.kind == "file"]
    way_out = "Read the file with this action, and pass the id shown."
    if not series:
        raise PayloadError(f"The baseline {baseline} is not a file capsule. {way_out}")
    if series_of(path, engine) not in series:
        raise PayloadError(f"The baseline {baseline} belongs to another path. {way_out}")
    if engine.expand(baseline) != current:
        raise ConflictError(f"The baseline {baseline} is stale: the file has changed since. {way_out}")


def _check_hash(expected: str, current: bytes | None) -> None:
    if not re.fullmatch(r"[0-9a-f]{64}", expected):
        raise PayloadError("expected_sha256 must be 64 hex digits, as sha256sum prints them.")
    if sha256(current) != expected:
        raise ConflictError("Its SHA-256 is not expected_sha256: the file has changed. Read it again.")


def _edited(document: Document, before: bytes, operations: Operations) -> bytes:
    if document.binary:
        raise PayloadError("It holds NUL bytes, so it is binary. If it is text, set encoding, such as utf-16-le.")
    if document.encode() != before:
        raise PayloadError(f"Saving it as {document.encoding} would alter other bytes. Set encoding to its own.")
    if document.undecoded and not operations.written.isascii():
        raise PayloadError(
            f"It is not valid {document.encoding}, so the new text would mix two encodings. "
            "Set encoding to its own, such as cp1252."
        )
    if "\0" in operations.written:
        raise PayloadError("A NUL character would make it binary. Write it as an escape.")
    try:
        operations.written.encode(document.encoding)
    except UnicodeEncodeError as error:
        raise PayloadError(
            f"{error.object[error.start]!a} cannot be written in {document.encoding}. Write it as an escape."
        ) from None
    text = operations.apply(document.text)
    if document.mark and not document.text.startswith("\ufeff"):
        text = text.removeprefix("\ufeff")  # A first line copied with its mark must not double it.
    after = document._replace(text=text).encode()
    if len(after) > LARGEST_FILE:
        raise PayloadError(f"It would grow past the limit of {LARGEST_FILE >> 20} MiB. Split it.")
    return after


_PARSERS: dict[str, Callable[[str], object]] = {".py": ast.parse, ".json": json.loads, ".toml": tomllib.loads}
_LARGEST_PARSED = 2**20
_PREVIEW_CHARS = 12_000
_MOST_RANGES = 6
_HEADING_CHARS = 80


def edit(payload: File, engine: Engine, caller: Caller) -> Result:
    """Change the files as one transaction, then run the checks."""
    with journal.exclusive(engine.state):
        result = _write(plan(payload, engine, caller), engine, caller)
    return _verify(result, payload, engine, caller)


def preview(payload: File, engine: Engine, caller: Caller) -> Result:
    """Give the diff that the edit would make."""
    planned = plan(payload, engine, caller)
    patch = "".join(
        each.differences().unified("/dev/null" if each.before is None else f"a/{each.name}", f"b/{each.name}", 3)
        for each in planned
    )
    text, capsule_id = printable(patch) or "No lines would change.", None
    if not (secret := any(each.secret for each in planned)):
        view = engine.reduce(
            text, command="diff -u", cwd=caller.cwd, host=caller.host, max_chars=payload.max_chars or _PREVIEW_CHARS
        )
        text, capsule_id = view.text, view.capsule_id
    files = [{"path": each.name, "changed": each.before != each.after} for each in planned]
    data = {"files": files, "never_stored": secret}
    return Result(f"Preview; nothing was written.\n{text}", data=data, capsule_id=capsule_id)


def undo(payload: File, engine: Engine, caller: Caller) -> Result:
    """Put back the versions from before a transaction, unless a file has changed since."""
    done = journal.finished(payload.transaction_id or "", engine)
    question = f"Undo the edit of {', '.join(change.path for change in done.changes)}?"
    if not payload.confirm and not (caller.confirm and caller.confirm(question)):
        raise PayloadError(f"Nothing was undone: undo needs --confirm, or {_undo_call(done.id)}")
    with journal.exclusive(engine.state):
        planned = [_reversed(change, done, payload, engine, caller) for change in done.changes]
        result = _write(planned, engine, caller)
        remove_empty(done.new_folders)
    return _verify(attrs.evolve(result, text=f"Undid {done.id}.\n{result.text}"), payload, engine, caller)


def _undo_call(transaction_id: str) -> str:
    call = {"action": "file", "payload": {"operation": "undo", "transaction_id": transaction_id, "confirm": True}}
    return json.dumps(call, separators=(",", ":"))


def _reversed(change: Change, done: Transaction, payload: File, engine: Engine, caller: Caller) -> Planned:
    # Whatever this workspace was allowed to edit, it may put back.
    anywhere = payload.allow_outside_root or done.workspace == str(workspace_root(caller))
    path = resolve_path(change.path, engine, caller, root=payload.root, allow_outside_root=anywhere, writing=True)
    name = display_path(Path(change.path), workspace_root(caller, payload.root))
    current = read_file(path, name)
    if str(path) != change.path or sha256(current) != change.after_sha256:
        if sha256(current) == change.before_sha256:
            raise ConflictError(f"Nothing was undone: {name} is already as it was before {done.id}.")
        earlier = f" Its earlier version is {change.before_id}." if change.before_id else ""
        raise ConflictError(
            f"Nothing was undone: {name} has changed since {done.id}. Undo later edits first, or edit it.{earlier}"
        )
    if change.before_sha256 and not change.before_id:
        raise PayloadError(f"Nothing was undone: {name} is on the never-store list, so no copy was kept. Edit it.")
    restored = engine.expand(change.before_id) if change.before_id else None
    return Planned(path, name, current, restored, secret=bool(change.after_sha256 and not change.after_id))


def _write(planned: list[Planned], engine: Engine, caller: Caller) -> Result:
    changes = [_stored(each, engine) for each in planned]
    transaction = Transaction(
        workspace=str(workspace_root(caller)),
        project=str(engine.project),
        changes=tuple(change for change in changes if change.before_sha256 != change.after_sha256),
        new_folders=tuple(sorted({str(up) for each in planned for up in each.path.parents if not up.exists()})),
    )
    reports = [_describe(each, change) for each, change in zip(planned, changes, strict=True)]
    lines = [line for line, _ in reports]
    lines += [f"{each.name} no longer parses: {error}" for each in planned if (error := _new_syntax_error(each))]
    if transaction.changes:
        versions = [each for change in changes for each in (change.before_id, change.after_id) if each]
        engine.store.pin(transaction.id, versions, days=journal.UNDO_DAYS)
        journal.commit(transaction, {str(each.path): each.after for each in planned}, engine.state)
        lines.append(f"transaction_id {transaction.id}")
    data = {
        "transaction_id": transaction.id if transaction.changes else None,
        "baseline_capsule_id": changes[0].after_id if len(changes) == 1 else None,
        "files": [facts for _, facts in reports],
    }
    return Result("\n".join(lines), data=data, capsule_id=changes[0].after_id if len(changes) == 1 else None)


def _new_syntax_error(planned: Planned) -> str | None:
    """Give the syntax error that the edit brings into a Python, JSON or TOML file that had none."""
    parse = _PARSERS.get(planned.path.suffix.lower())
    if not parse or not planned.before or not planned.after or len(planned.after) > _LARGEST_PARSED:
        return None

    def error_in(data: bytes) -> str | None:
        try:
            with warnings.catch_warnings(action="ignore"):
                parse(Document.parse(data, planned.encoding).text)
        except SyntaxError as error:
            return f"{error.msg} (line {error.lineno})"
        except (ValueError, RecursionError, MemoryError) as error:
            return str(error) or "it is nested too deeply"
        return None

    error = error_in(planned.after)
    return error if error and not error_in(planned.before) else None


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
    if change.after_id:
        what += f"; baseline {change.after_id}"
    elif planned.secret and planned.before is not None:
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


def _verify(edited: Result, payload: File, engine: Engine, caller: Caller) -> Result:
    """Run the checks. A failure leaves the edit in place, since the next step is usually to mend it."""
    outcomes: list[dict[str, object]] = []
    lines, status = [edited.text], 0
    for check in payload.checks:
        line = " ".join([check.command, *check.args])
        start = line.strip().splitlines()[0][:_HEADING_CHARS]
        heading = f"verify: {start}" if start == line.strip() else f"verify: {start}…"
        if caller.cancelled.is_set() or (status and payload.verify_stop_on_failure):
            lines.append(f"{heading} [skipped]")
            outcomes.append({"command": line, "exit_code": None, "capsule_id": None})
            status = status or 1
            continue
        result = _run_check(check, payload, engine, caller)
        lines += [heading, result.text]
        outcomes.append({"command": line, "exit_code": result.exit_code, "capsule_id": result.capsule_id})
        status = status or result.exit_code
    if status and edited.data["transaction_id"]:
        lines.append(f"Verification failed; the edit stays. To undo: {_undo_call(edited.data['transaction_id'])}")
    return attrs.evolve(edited, text="\n".join(lines), data={**edited.data, "verify": outcomes}, exit_code=status)


def _run_check(check: Verification, payload: File, engine: Engine, caller: Caller) -> Result:
    try:
        run = attrs.asdict(check) | {"cwd": str(workspace_root(caller, payload.root) / check.cwd)}
        # The host's limit is on the whole result, of which each check is only a part.
        room = caller.host.max_chars and max(100, caller.host.max_chars // (len(payload.verify) + 1))
        return engine.call("run", run | {"max_chars": payload.max_chars or room}, caller=caller)
    except CapsuleError as error:
        return Result(f"[not run: {error}]", exit_code=1)
