"""Run one capsule or many on an executor, and say how each went."""

import concurrent.futures
import threading
from pathlib import Path
from typing import Any

from capsule_core import Caller, CapsuleError, Result
from capsule_plugins._support.wording import counted
from capsule_plugins.research import hookspecs
from capsule_plugins.research.errors import Exit, ResearchError
from capsule_plugins.research.executors.base import Executor
from capsule_plugins.research.lifecycle.attempt import RunOptions, evaluate_attempt, require_runnable, run_attempt
from capsule_plugins.research.listing import in_folder
from capsule_plugins.research.record.capsule import Capsule
from capsule_plugins.research.record.history import Attempt
from capsule_plugins.research.record.index import Index, Row
from capsule_plugins.research.record.workspace import Workspace
from capsule_plugins.research.reports.report import check_line


def choose_executor(workspace: Workspace, name: str) -> Executor:
    workspace.engine.plugins.add_hookspecs(hookspecs)
    hook = workspace.engine.plugins.hook.capsule_research_executor
    executor: Executor | None = hook(name=name, root=workspace.root, engine=workspace.engine)
    if executor is None:
        raise ResearchError(f"There is no executor {name[:40]!r}. Use local, dask, slurm or ssh.")
    return executor


def run_one(workspace: Workspace, ident: str, options: RunOptions, caller: Caller) -> Result:
    capsule = Capsule.open(workspace, ident)
    require_runnable(capsule, pilot=options.pilot)
    [done] = _run(workspace, [capsule.path], 1, options, caller)
    if isinstance(done, CapsuleError):
        raise done
    capsule, attempt = done
    assert attempt.end
    lines = [_headline(capsule, attempt), f"Environment: {attempt.end.environment or 'not reached'}."]
    if attempt.finished and capsule.history.plan and attempt != capsule.history.deciding:
        evaluation = evaluate_attempt(capsule, capsule.frozen_prereg(), attempt.end)
        lines += [*map(check_line, evaluation.checks), *(f"Broken: {fault}." for fault in evaluation.faults)]
    lines.append(f"Outputs: {capsule.run_folder(attempt.name)}")
    if attempt == capsule.history.deciding:
        lines.append(f"Next: capsule verify {capsule.id}")
    return Result("\n".join(lines), data=_facts(capsule, attempt), exit_code=0 if attempt.finished else Exit.FAILED)


def run_all(workspace: Workspace, folder: str, jobs: int | None, options: RunOptions, caller: Caller) -> Result:
    """Run each capsule that waits for its deciding run, so that the same command resumes a batch."""
    chosen = in_folder(workspace, Index(workspace).rows(), folder)
    due = [row for row in chosen if _is_due(workspace, row, pilot=options.pilot)]
    paths = [workspace.capsules / row["folder"] / row["name"] for row in due]
    done = list(zip(paths, _run(workspace, paths, jobs, options, caller) if due else [], strict=True))
    runs = [
        {"name": path.name, "error": str(each)} if isinstance(each, CapsuleError) else _facts(*each)
        for path, each in done
    ]
    lines = [
        f"{path.name}: not run: {each}" if isinstance(each, CapsuleError) else _headline(*each) for path, each in done
    ]
    failed, skipped = sum(bool(run["error"]) for run in runs), len(chosen) - len(due)
    lines.append(
        f"{counted(len(runs) - failed, 'run')} finished, {failed} failed; "
        f"{skipped} skipped as not frozen, without run.py or already decided."
    )
    data = {"runs": runs, "skipped": skipped}
    return Result("\n".join(lines), data=data, exit_code=Exit.FAILED if failed else 0)


def _is_due(workspace: Workspace, row: Row, *, pilot: bool) -> bool:
    """A broken capsule is due too, so that the batch reports it."""
    if row["status"] in ("tampered", "unreadable"):
        return True
    written = (workspace.capsules / row["folder"] / row["name"] / "run.py").is_file()
    return bool(written and row["frozen"] and (pilot or not row["decided"]))


def _run(
    workspace: Workspace, paths: list[Path], jobs: int | None, options: RunOptions, caller: Caller
) -> list[tuple[Capsule, Attempt] | CapsuleError]:
    executor, stop = choose_executor(workspace, options.on), threading.Event()

    def run(path: Path) -> tuple[Capsule, Attempt] | CapsuleError:
        try:
            if stop.is_set():
                raise ResearchError("The batch was cancelled.")
            with Capsule.locked(workspace, path) as capsule:
                return capsule, run_attempt(capsule, executor, options, stop)
        except CapsuleError as error:
            return error
        except OSError as error:
            return ResearchError(f"{error.filename or path}: {error.strerror}.")

    with executor.connect(jobs) as slots, concurrent.futures.ThreadPoolExecutor(slots) as pool:
        futures = [pool.submit(run, path) for path in paths]
        pending = set(futures)
        try:
            caller.progress(f"Running on {options.on}", 0, len(paths))
            while pending and not caller.cancelled.is_set():
                ended, pending = concurrent.futures.wait(pending, 0.1, concurrent.futures.FIRST_COMPLETED)
                if ended:
                    caller.progress(f"Running on {options.on}", len(paths) - len(pending), len(paths))
        finally:
            # Also on Ctrl-C: each run then ends its processes and is recorded as cancelled.
            stop.set()
    return [future.result() for future in futures]


def _headline(capsule: Capsule, attempt: Attempt) -> str:
    start, end = attempt
    role = capsule.history.role(attempt)
    kind = {"decides": "the deciding run", "pilot": "pilot run"}.get(role, "confirming run")
    how = "finished" if attempt.finished else f"failed: {attempt.result}"
    again = f" The executor started it {len(end.starts)} times." if end and len(end.starts) > 1 else ""
    deciding = capsule.history.deciding
    later = f" It is a later run: {deciding.name} decides." if deciding and role.startswith("later") else ""
    return f"{capsule.id}: {kind} on {start.executor} with seed {start.seed} {how}.{again}{later}"


def _facts(capsule: Capsule, attempt: Attempt) -> dict[str, Any]:
    start, end = attempt
    assert end
    return {
        "id": capsule.id,
        "name": capsule.path.name,
        "run": start.run,
        "role": capsule.history.role(attempt),
        "seed": start.seed,
        "executor": start.executor,
        "environment": end.environment,
        "starts": list(end.starts),
        "exit_code": end.exit_code,
        "error": end.error,
        "outcome": end.outcome,
    }
