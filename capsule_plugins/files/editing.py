"""The operations of `file` that change files: edit, its preview, and undo."""

import json
from pathlib import Path
from typing import Any

import attrs

from capsule_core import Caller, CapsuleError, Engine, PayloadError, Result
from capsule_plugins._support.workspace import display_path, resolve_path, workspace_root
from capsule_plugins.files import disk, journal
from capsule_plugins.files.actions import File, Verification
from capsule_plugins.files.document import printable
from capsule_plugins.files.planning import Planned, plan
from capsule_plugins.files.transaction import Change, ConflictError, Transaction, remove_empty, sha256

_PREVIEW_CHARS = 12_000
_MOST_RANGES = 6
_HEADING_CHARS = 80


def edit(payload: File, engine: Engine, caller: Caller) -> Result:
    with journal.exclusive(engine.state):
        result = _write(plan(payload, engine, caller), engine, caller)
    return _verify(result, payload, engine, caller)


def preview(payload: File, engine: Engine, caller: Caller) -> Result:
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
    current = disk.read_file(path, name)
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


def _stored(planned: Planned, engine: Engine) -> Change:
    before_id, after_id = (
        None if planned.secret or data is None else disk.keep_version(planned.path, data, engine)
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
        places = ",".join(str(first) if first == last else f"{first}-{last}" for first, last in spans[:_MOST_RANGES])
        what = f"+{differences.added} -{differences.removed}" + f" at {places}" * bool(spans)
        what += ",..." * (len(spans) > _MOST_RANGES)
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
        heading = f"verify: {start}" + "…" * (start != line.strip())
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
