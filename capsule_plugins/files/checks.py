"""Run commands around an edit, and add what they printed to its answer."""

import re
from collections.abc import Sequence

import attrs

from capsule_core import Caller, CapsuleError, Engine, Result
from capsule_plugins.files.actions import Verification
from capsule_plugins.kit.workspace import workspace_root

BEFORE = "before the edit"
_HEADING_CHARS = 80
_INCIDENTAL = re.compile(r"\b\d+(?:[.:]\d+)* ?(?:[nµm]?s|seconds)\b|\bcap_[0-9a-f]{16}\b")
"""Durations and ids, which differ between two runs that went alike."""


def run_before(checks: Sequence[Verification], engine: Engine, caller: Caller, *, root: str | None) -> list[Result]:
    """Run every check on the files as they still are. None is skipped, since each may have failures of its own."""
    # The later run must not refer to this one, whose text may never be shown.
    unknown, room = attrs.evolve(caller, reader=None), _share(caller, 2 * len(checks))
    results = [_run(check, engine, unknown, root, room) for check in checks]
    if caller.cancelled.is_set():
        raise CapsuleError("The call was cancelled. Nothing was written.")
    return results


def run_after(
    edited: Result,
    checks: Sequence[Verification],
    engine: Engine,
    caller: Caller,
    *,
    root: str | None,
    field: str = "check",
    stop_on_failure: bool = True,
    max_chars: int | None = None,
    before: Sequence[Result] = (),
    label: str = BEFORE,
) -> Result:
    """Run the checks of the payload's *field*. A failure leaves the edit, since the next step is usually to mend it."""
    outcomes: list[dict[str, object]] = []
    lines, status = [edited.text], 0
    room = max_chars or _share(caller, len(checks) + len(before))
    for at, check in enumerate(checks):
        line = " ".join([check.command, *check.args])
        start = line.strip().splitlines()[0][:_HEADING_CHARS]
        heading = f"{field}: {start}" if start == line.strip() else f"{field}: {start}…"
        if caller.cancelled.is_set() or (status and stop_on_failure):
            lines.append(f"{heading} [skipped]")
            outcomes.append({"command": line, "exit_code": None, "capsule_id": None})
            status = status or 1
            continue
        result = _run(check, engine, caller, root, room)
        # The later run comes last, where a reader looks for the verdict.
        if before and _INCIDENTAL.sub("", before[at].text) != _INCIDENTAL.sub("", result.text):
            lines += [heading, f"{label}:", before[at].text, "after the edit:", result.text]
        else:
            lines += [heading, result.text, *[f"{label}: the same"] * bool(before)]
        outcomes.append({"command": line, "exit_code": result.exit_code, "capsule_id": result.capsule_id})
        status = status or result.exit_code
    return attrs.evolve(edited, text="\n".join(lines), data={**edited.data, field: outcomes}, exit_code=status)


def _run(check: Verification, engine: Engine, caller: Caller, root: str | None, room: int | None) -> Result:
    run = attrs.asdict(check) | {"cwd": str(workspace_root(caller, root) / check.cwd), "max_chars": room}
    try:
        return engine.call("run", run, caller=caller)
    except CapsuleError as error:
        return Result(f"[not run: {error}]", exit_code=1)


def _share(caller: Caller, runs: int) -> int | None:
    """Give each run its part of the host's limit, which is on the whole answer."""
    return caller.host.max_chars and max(100, caller.host.max_chars // (runs + 1))
