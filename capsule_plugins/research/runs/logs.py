"""Show the log of a capsule's latest run, also while it is going."""

import collections
import tempfile
from collections.abc import Callable
from pathlib import Path

from capsule_core import Caller, Effect, Result
from capsule_plugins.research.errors import ResearchError
from capsule_plugins.research.permissions import require_paths
from capsule_plugins.research.plan.sweep import Cell
from capsule_plugins.research.record import files
from capsule_plugins.research.record.capsule import Capsule
from capsule_plugins.research.record.history import Attempt
from capsule_plugins.research.record.workspace import Workspace
from capsule_plugins.research.runs.attempt import LIVE_LOG
from capsule_plugins.research.runs.commands import connected, queue_of
from capsule_plugins.research.runs.jobs import job_names, stage_jobs

_TAIL_BYTES = 2**20
_POLL_SECONDS = 0.3


def show_log(
    workspace: Workspace, capsule: Capsule, limit: int, follow: Callable[[str], None] | None, caller: Caller
) -> Result:
    """Give the last *limit* lines. With *follow*, hand it each line until the run ends. This changes nothing."""
    if not capsule.history.attempts:
        raise ResearchError(f"Capsule {capsule.id} has no run yet. Start one with `capsule run {capsule.id}`.")
    attempt, lines = capsule.history.attempts[-1], collections.deque[str](maxlen=limit or None)
    require_paths(caller, Effect.READ, [capsule.run_folder(attempt.name) / "results" / files.LOG])
    if attempt.waiting:
        state = _from_queue(workspace, attempt, follow or lines.append, caller, wait=bool(follow))
    elif attempt.end is None:
        state = _from_live_log(workspace, capsule, attempt, follow or lines.append, caller, wait=bool(follow))
    else:
        logs = [name for name in attempt.end.outputs if name.rpartition("/")[2] == files.LOG]
        for name in logs:
            prefix = f"[{int(name.split('/')[1])}] " if attempt.start.cells and name.startswith("cells/") else ""
            lines += (prefix + line for line in _tail(capsule.run_folder(attempt.name) / "results" / name))
        state = attempt.result
    text = "\n".join([*lines, f"{capsule.id}: run {attempt.name}: {state}."])
    return Result(text, data={"id": capsule.id, "run": attempt.name, "lines": list(lines)})


def _tail(log: Path) -> list[str]:
    if log.is_symlink() or not log.is_file():
        return []
    with log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - _TAIL_BYTES))
        text = file.read().decode(errors="replace").replace("\r\n", "\n").rstrip("\n")
    return [line.rstrip("\r").rpartition("\r")[2] for line in text.split("\n")] if text else []


def _from_queue(
    workspace: Workspace, attempt: Attempt, show: Callable[[str], None], caller: Caller, *, wait: bool
) -> str:
    start, queue = attempt.start, queue_of(workspace, attempt)
    assert start.ticket
    with connected(start.executor, queue, None), tempfile.TemporaryDirectory(prefix="capsule-log-") as scratch:
        staged = stage_jobs(Path(scratch), [Cell(number, {}, 1) for number in range(1, start.cells + 1)], show)
        jobs = dict(zip(job_names(start.ticket.key, len(staged)), staged, strict=True))
        while True:
            ended = queue.poll(jobs)
            jobs = {name: job for name, job in jobs.items() if name not in ended}
            if not jobs:
                return "it has ended, and `capsule collect` fetches it"
            if not wait or caller.cancelled.wait(queue.poll_seconds):
                return f"it is on {start.executor}, and has not ended"


def _from_live_log(
    workspace: Workspace, capsule: Capsule, attempt: Attempt, show: Callable[[str], None], caller: Caller, *, wait: bool
) -> str:
    live = capsule.run_folder(attempt.name) / LIVE_LOG
    if live.is_symlink() or not live.is_file():
        return attempt.result
    with live.open(encoding="utf-8", errors="replace") as file:
        while True:
            going = wait and workspace.is_locked(f"capsule {capsule.id}")
            for line in file:
                show(line.rstrip("\n"))
            if not going or caller.cancelled.wait(_POLL_SECONDS):
                break
    now = Capsule(capsule.path, workspace).history.attempts
    return next((each.result for each in now if each.name == attempt.name), attempt.result)
