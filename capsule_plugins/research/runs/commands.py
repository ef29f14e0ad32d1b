"""Carry out `run`, `collect`, `cancel` and `log`, and say how each run went."""

import concurrent.futures
import contextlib
import functools
import threading
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

import attrs

from capsule_core import Caller, CapsuleError, Effect, Result
from capsule_plugins.kit.formatting import counted
from capsule_plugins.research import hookspecs
from capsule_plugins.research.errors import Exit, ResearchError
from capsule_plugins.research.executors.base import Executor
from capsule_plugins.research.executors.queue import Queue
from capsule_plugins.research.listing import in_folder
from capsule_plugins.research.permissions import require_change, require_paths
from capsule_plugins.research.record import files, inputs, integrity
from capsule_plugins.research.record.capsule import Capsule
from capsule_plugins.research.record.evaluation import evaluate_attempt
from capsule_plugins.research.record.history import Attempt
from capsule_plugins.research.record.index import Index, Row
from capsule_plugins.research.record.workspace import Workspace
from capsule_plugins.research.reports.lines import evaluation_lines, other_files_line
from capsule_plugins.research.runs.attempt import (
    RunOptions,
    abandon_attempt,
    collect_attempt,
    recover_attempt,
    recoverable,
    require_runnable,
    run_attempt,
)
from capsule_plugins.research.runs.jobs import Site

T = TypeVar("T")
Done = tuple[Capsule, Attempt] | CapsuleError


def choose_executor(workspace: Workspace, name: str) -> Executor | Queue:
    """Give the executor with this name: one of Capsule's, or a plugin's."""
    workspace.engine.plugins.add_hookspecs(hookspecs)
    hook = workspace.engine.plugins.hook.capsule_research_executor
    executor: Executor | Queue | None = hook(name=name, root=workspace.root, engine=workspace.engine)
    if executor is None:
        raise ResearchError(f"There is no executor {name[:40]!r}. Use local, dask, slurm or ssh.")
    return executor


@contextlib.contextmanager
def connected(name: str, executor: Executor | Queue, jobs: int | None) -> Iterator[tuple[Site, int]]:
    """Connect to an executor, and give it with the number of runs that it takes at once."""
    with executor.connect(jobs) as slots:
        yield (
            Site(name=name, executor=executor, slots=threading.Semaphore(slots), jobs=jobs, stop=threading.Event()),
            slots,
        )


def in_threads(site: Site, slots: int, tasks: Sequence[Callable[[], T]], caller: Caller) -> list[T]:
    """Run *tasks* side by side. On Ctrl-C, or when the caller goes, each ends its jobs and records that."""
    with concurrent.futures.ThreadPoolExecutor(slots) as pool:
        futures = [pool.submit(task) for task in tasks]
        pending = set(futures)
        try:
            caller.progress(f"Running on {site.name}", 0, len(tasks))
            while pending and not caller.cancelled.is_set():
                ended, pending = concurrent.futures.wait(pending, 0.1, concurrent.futures.FIRST_COMPLETED)
                if ended:
                    caller.progress(f"Running on {site.name}", len(tasks) - len(pending), len(tasks))
        finally:
            site.stop.set()
    return [future.result() for future in futures]


def run_one(workspace: Workspace, ident: str, options: RunOptions, caller: Caller) -> Result:
    """Run one capsule, or submit it."""
    capsule, warnings = Capsule.open(workspace, ident), list[str]()
    require_runnable(capsule, pilot=options.pilot)
    [done] = _run(workspace, [capsule.path], attrs.evolve(options, warn=warnings.append), caller)
    if isinstance(done, CapsuleError):
        raise done
    return Result("\n".join([*warnings, *_account(*done)]), data=_facts(*done), exit_code=_exit_code([done]))


def run_all(workspace: Workspace, folder: str, options: RunOptions, caller: Caller) -> Result:
    """Run each capsule that waits for its deciding run, so that the same command resumes a batch."""
    chosen, warnings = in_folder(workspace, Index(workspace).rows(), folder), list[str]()
    paths = [_path(workspace, row) for row in chosen if _is_due(workspace, row, pilot=options.pilot)]
    done = _run(workspace, paths, attrs.evolve(options, warn=warnings.append), caller) if paths else []
    lines, runs = warnings, []
    for path, each in zip(paths, done, strict=True):
        if isinstance(each, CapsuleError):
            lines.append(f"{path.name}: not run: {each}")
            runs.append({"name": path.name, "error": str(each)})
        else:
            lines += filter(None, [_headline(*each), other_files_line(each[1])])
            runs.append(_facts(*each))
    failed, skipped = sum(bool(run["error"]) for run in runs), len(chosen) - len(paths)
    lines.append(
        f"{counted(len(runs) - failed, 'run')} {'submitted' if options.detach else 'finished'}, {failed} failed; "
        f"{skipped} skipped as not frozen, without code, submitted or already decided."
    )
    return Result("\n".join(lines), data={"runs": runs, "skipped": skipped}, exit_code=_exit_code(done))


def collect(
    workspace: Workspace, ident: str | None, folder: str, options: RunOptions, caller: Caller, *, wait: bool
) -> Result:
    """Fetch the submitted runs of one capsule or of all in a folder, and those whose command was killed."""
    if ident is None:
        rows = in_folder(workspace, Index(workspace).rows(), folder)
        paths = [_path(workspace, row) for row in rows if row.get("unended")]
    else:
        paths = [workspace.locate(ident)]
    lines, done, waiting = list[str](), list[tuple[Capsule, Attempt]](), 0
    for path in paths:
        require_change(caller, path)
        with Capsule.locked(workspace, path) as capsule:
            for attempt in (*capsule.history.waiting, *recoverable(workspace, capsule)):
                integrity.require_intact(capsule)
                if attempt.waiting:
                    found = _collect(workspace, capsule, attempt, options, caller, wait=wait)
                else:
                    found = recover_attempt(workspace, capsule, attempt)
                if isinstance(found, str):
                    lines.append(f"{capsule.id}: run {attempt.name} is on {attempt.start.executor}; {found}.")
                    waiting += 1
                else:
                    lines += _account(capsule, found)
                    done.append((capsule, found))
    data = {"runs": [_facts(*each) for each in done], "waiting": waiting}
    code = _exit_code(done) or (Exit.NOT_ENDED if waiting else 0)
    return Result("\n".join(lines) or "No submitted run waits to be collected.", data=data, exit_code=code)


def cancel(workspace: Workspace, ident: str, options: RunOptions, caller: Caller, *, give_up: bool) -> Result:
    """End a capsule's submitted runs, and keep what they wrote. With *give_up*, also if the cluster is gone."""
    lines, runs = list[str](), []
    with Capsule.locked(workspace, ident) as capsule:
        require_change(caller, capsule.path)
        for attempt in capsule.history.waiting:
            integrity.require_intact(capsule)
            try:
                found = _collect(workspace, capsule, attempt, options, caller, wait=True, stop=True)
            except ResearchError as error:
                if not give_up:
                    raise ResearchError(f"{error}\nIf that cluster is gone for good, --yes gives the run up.") from None
                found = abandon_attempt(workspace, capsule, attempt)
            assert isinstance(found, Attempt)
            lines += _account(capsule, found)
            runs.append(_facts(capsule, found))
    return Result("\n".join(lines) or f"{capsule.id} has no submitted run to cancel.", data={"runs": runs})


def queue_of(workspace: Workspace, attempt: Attempt) -> Queue:
    """Give the queue that a run was submitted to. Its address comes from the settings, never from a ledger."""
    ticket, name = attempt.start.ticket, attempt.start.executor
    queue = choose_executor(workspace, name)
    assert ticket
    if not isinstance(queue, Queue) or queue.place != ticket.place:
        raise ResearchError(
            f"Run {attempt.name} was submitted to {name} at {ticket.place}, which is not what "
            f"[executors.{name}] names now. Nothing was changed. Set that again, and repeat the command."
        )
    return queue


def _collect(
    workspace: Workspace,
    capsule: Capsule,
    attempt: Attempt,
    options: RunOptions,
    caller: Caller,
    *,
    wait: bool,
    stop: bool = False,
) -> Attempt | str:
    with connected(attempt.start.executor, queue_of(workspace, attempt), None) as (site, _):
        if stop:
            site.stop.set()
        # Ctrl-C here only stops the waiting, since the run was meant to go on alone.
        return collect_attempt(
            workspace, capsule, attempt, attrs.evolve(site, leave=caller.cancelled), options, wait=wait
        )


def _path(workspace: Workspace, row: Row) -> Path:
    return workspace.capsules.joinpath(row["folder"], row["name"])


def _is_due(workspace: Workspace, row: Row, *, pilot: bool) -> bool:
    """Whether `run --all` takes the capsule. A broken one is due too, so that the batch reports it."""
    if row["status"] in ("tampered", "unreadable"):
        return True
    written = any((_path(workspace, row) / name).is_file() for name in ("run.py", files.RUN_FILE))
    return bool(written and row["frozen"] and (pilot or not (row["decided"] or row["submitted"])))


def _run(workspace: Workspace, paths: list[Path], options: RunOptions, caller: Caller) -> list[Done]:
    for path in paths:
        require_change(caller, path)
    executor = choose_executor(workspace, options.on)
    if options.detach and not (isinstance(executor, Queue) and executor.place):
        raise ResearchError(
            f"A run on {options.on} ends with this command, so it cannot be detached. "
            "Use --on slurm, or --on dask with a scheduler's address under [executors.dask]."
        )

    def run(path: Path) -> Done:
        def log(line: str) -> None:
            options.log(f"{path.name.partition('-')[0]} {line}" if len(paths) > 1 else line)

        try:
            if site.stop.is_set():
                raise ResearchError("The batch was cancelled.")
            with Capsule.locked(workspace, path) as capsule:
                require_inputs(caller, capsule, options)
                attempt = run_attempt(workspace, capsule, site, attrs.evolve(options, log=log))
            if site.stop.is_set():  # After Ctrl-C no result is printed, so the log says what became of the run.
                for line in _account(capsule, attempt):
                    options.log(line)
            return capsule, attempt
        except CapsuleError as error:
            return error
        except OSError as error:
            return ResearchError(f"{error.filename or path}: {error.strerror}.")

    with connected(options.on, executor, options.jobs) as (site, slots):
        if isinstance(executor, Queue) and executor.limit:
            options.warn(f"Time limit of each job: {executor.limit}.")
        return in_threads(site, slots, [functools.partial(run, path) for path in paths], caller)


def require_inputs(caller: Caller, capsule: Capsule, options: RunOptions) -> None:
    """Raise unless the host lets the caller read or fetch the inputs that the frozen plan declares."""
    try:
        declared = [each for name, each in capsule.frozen_prereg().inputs.items() if name not in options.inputs]
    except ResearchError:
        return  # Nothing runs without a plan, and the run says best what is wrong with it.
    require_paths(caller, Effect.READ, [inputs.location(capsule, each.path) for each in declared if each.path])
    caller.require(Effect.NETWORK, *(each.url for each in declared if each.url))


def _exit_code(done: Sequence[Done]) -> int:
    failed = any(isinstance(each, CapsuleError) or (each[1].end and not each[1].finished) for each in done)
    return Exit.FAILED if failed else 0


def _account(capsule: Capsule, attempt: Attempt) -> list[str]:
    """Say how a run went, where its outputs are, and what comes next."""
    lines, history = [_headline(capsule, attempt)], capsule.history
    if attempt.end is None:
        return [*lines, f"Next: capsule log {capsule.id} to watch it, capsule collect {capsule.id} to fetch it."]
    lines.append(f"Environment: {attempt.end.environment or 'not reached'}.")
    if attempt.finished and attempt.outcome and (attempt != history.deciding or attempt.outcome == "failed"):
        lines += evaluation_lines(evaluate_attempt(capsule, capsule.frozen_prereg(), attempt))
    lines += filter(None, [f"Outputs: {capsule.run_folder(attempt.name)}", other_files_line(attempt)])
    if attempt == history.deciding:
        lines.append(f"Next: capsule verify {capsule.id}")
    return lines


def _headline(capsule: Capsule, attempt: Attempt) -> str:
    start, end = attempt
    role = capsule.history.role(attempt)
    kind = {"decides": "the deciding run", "pilot": "pilot run"}.get(role, "confirming run")
    kind += f" of {start.cells} cells" if start.cells else ""
    how = "was submitted" if end is None else "finished" if attempt.finished else f"failed: {attempt.result}"
    sentences = [f"{capsule.id}: {kind} on {start.executor} with seed {start.seed} {how}."]
    if end and len(end.starts) > max(start.cells, 1):
        what = f"its {start.cells} cells" if start.cells else "it"
        sentences.append(f"The executor started {what} {len(end.starts)} times.")
    if (deciding := capsule.history.deciding) and role.startswith("later"):
        sentences.append(f"It is a later run: {deciding.name} decides.")
    return " ".join(sentences)


def _facts(capsule: Capsule, attempt: Attempt) -> dict[str, Any]:
    start, end = attempt
    return {
        "id": capsule.id,
        "name": capsule.path.name,
        "run": start.run,
        "role": capsule.history.role(attempt),
        "seed": start.seed,
        "executor": start.executor,
        "cells": start.cells,
        "environment": end.environment if end else "",
        "starts": list(end.starts) if end else [],
        "exit_code": end.exit_code if end else None,
        "error": end.error if end else None,
        "outcome": attempt.outcome,
        "other_files": list(end.other_files) if end else [],
    }
