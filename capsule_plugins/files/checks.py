"""Run commands after an edit, and add what they printed to its answer."""

from collections.abc import Sequence

import attrs

from capsule_core import Caller, CapsuleError, Engine, Result
from capsule_plugins.files.actions import Verification
from capsule_plugins.kit.workspace import workspace_root

_HEADING_CHARS = 80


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
) -> Result:
    """Run the checks of the payload's *field*. A failure leaves the edit, since the next step is usually to mend it."""
    outcomes: list[dict[str, object]] = []
    lines, status = [edited.text], 0
    # The host's limit is on the whole result, of which each check is only a part.
    room = max_chars or (caller.host.max_chars and max(100, caller.host.max_chars // (len(checks) + 1)))
    for check in checks:
        line = " ".join([check.command, *check.args])
        start = line.strip().splitlines()[0][:_HEADING_CHARS]
        heading = f"{field}: {start}" if start == line.strip() else f"{field}: {start}…"
        if caller.cancelled.is_set() or (status and stop_on_failure):
            lines.append(f"{heading} [skipped]")
            outcomes.append({"command": line, "exit_code": None, "capsule_id": None})
            status = status or 1
            continue
        try:
            run = attrs.asdict(check) | {"cwd": str(workspace_root(caller, root) / check.cwd), "max_chars": room}
            result = engine.call("run", run, caller=caller)
        except CapsuleError as error:
            result = Result(f"[not run: {error}]", exit_code=1)
        lines += [heading, result.text]
        outcomes.append({"command": line, "exit_code": result.exit_code, "capsule_id": result.capsule_id})
        status = status or result.exit_code
    return attrs.evolve(edited, text="\n".join(lines), data={**edited.data, field: outcomes}, exit_code=status)
