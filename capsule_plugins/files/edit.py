"""The operations of `file` that change files: edit, its preview, and undo."""

import json
import re
from pathlib import Path

import attrs

from capsule_core import Caller, Engine, PayloadError, Result
from capsule_core.plugin import parse_id
from capsule_plugins.files import checks, journal, previews, undoing, writing
from capsule_plugins.files.actions import File, FileEdit
from capsule_plugins.files.operations import Operations
from capsule_plugins.files.transaction import ConflictError, sha256
from capsule_plugins.files.versions import series_of
from capsule_plugins.files.writing import Planned, Written, check_target, edited
from capsule_plugins.kit.document import Document, is_secret, missing, read_file
from capsule_plugins.kit.workspace import display_path, resolve_path, workspace_root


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
            check_target(edit.path, path, planned.values())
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
    document = Document.parse(before or b"", edit.encoding or payload.encoding)
    after = edited(document, before or b"", operations.written, operations.apply)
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


def edit(payload: File, engine: Engine, caller: Caller) -> Result:
    """Change the files as one transaction, then run the checks."""
    with journal.exclusive(engine.writable_state):
        written = writing.write(plan(payload, engine, caller), engine, caller)
    return _answer([], written, payload, engine, caller)


def preview(payload: File, engine: Engine, caller: Caller) -> Result:
    """Give the diff that the edit would make."""
    return previews.preview(plan(payload, engine, caller), engine, caller, payload.max_chars)


def undo(payload: File, engine: Engine, caller: Caller) -> Result:
    """Put back the versions from before a transaction, unless a file has changed since."""
    done = journal.finished(payload.transaction_id or "", engine)
    question = f"Undo the edit of {', '.join(change.path for change in done.changes)}?"
    if not payload.confirm and not (caller.confirm and caller.confirm(question)):
        raise PayloadError(f"Nothing was undone: undo needs --confirm, or {_undo_call(done.id)}")
    written = undoing.take_back(done, engine, caller, root=payload.root, anywhere=payload.allow_outside_root)
    return _answer([f"Undid {done.id}."], written, payload, engine, caller)


def _undo_call(transaction_id: str) -> str:
    call = {"action": "file", "payload": {"operation": "undo", "transaction_id": transaction_id, "confirm": True}}
    return json.dumps(call, separators=(",", ":"))


def _answer(lines: list[str], written: Written, payload: File, engine: Engine, caller: Caller) -> Result:
    """Report each file with its new baseline, then run the checks."""
    baselines = [each["baseline_capsule_id"] for each in written.files]
    lines += [
        f"{line}; baseline {each}" if each else line for line, each in zip(written.summaries, baselines, strict=True)
    ]
    lines += [*written.warnings, *([f"transaction_id {written.transaction_id}"] if written.transaction_id else [])]
    baseline = baselines[0] if len(baselines) == 1 else None
    data = {"transaction_id": written.transaction_id, "baseline_capsule_id": baseline, "files": written.files}
    result = checks.run_after(
        Result("\n".join(lines), data=data, capsule_id=baseline),
        payload.checks,
        engine,
        caller,
        root=payload.root,
        field="verify",
        stop_on_failure=payload.verify_stop_on_failure,
        max_chars=payload.max_chars,
    )
    if not (result.exit_code and written.transaction_id):
        return result
    way_back = f"Verification failed; the edit stays. To undo: {_undo_call(written.transaction_id)}"
    return attrs.evolve(result, text=f"{result.text}\n{way_back}")
