"""Stage the jobs of a run, and carry them out on an executor or in a queue."""

import concurrent.futures
import contextlib
import json
import threading
import time
import uuid
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import attrs

from capsule_plugins.research.documents import read_json
from capsule_plugins.research.errors import NotStartedError, ResearchError, cancellation
from capsule_plugins.research.executors.base import Executor
from capsule_plugins.research.executors.queue import Queue
from capsule_plugins.research.executors.staging import StagedJob
from capsule_plugins.research.executors.worker import link_or_copy
from capsule_plugins.research.plan.sweep import Cell

Report = dict[str, Any]
"""What the worker says about one job, as in its report.json."""
_LONGEST_LINE = 4096
_PATIENCE_SECONDS = 120
_REDRAW_SECONDS = 5


class UnreachableError(ResearchError):
    """A queue did not answer. Its jobs may well be running, so the run has not ended."""


@attrs.frozen(kw_only=True)
class Site:
    """An executor that is connected, with what the runs of one command share."""

    name: str
    executor: Executor | Queue
    slots: threading.Semaphore
    jobs: int | None
    """The limit that the user gave, if any. A queue takes all jobs at once otherwise."""
    stop: threading.Event
    """Set to cancel the jobs."""
    leave: threading.Event = attrs.Factory(threading.Event)
    """Set to stop waiting for a queue's jobs, and let them go on."""


def stage_jobs(folder: Path, cells: Sequence[Cell], show: Callable[[str], None]) -> list[StagedJob]:
    """Make a folder for each cell, or one for a plain run. *show* is given each line that they log."""
    jobs = []
    for number, prefix in enumerate([f"[{cell.number}] " for cell in cells] or [""]):
        (folder / str(number)).mkdir()
        jobs.append(StagedJob(folder / str(number), _by_line(prefix, show)))
    return jobs


def job_texts(job: dict[str, Any], cells: Sequence[Cell]) -> list[str]:
    """Give the job.json of each cell, with its own seed and parameters, or that of a plain run."""
    own = [{"seed": cell.seed(job["seed"]), "variables": job["variables"] | cell.variables} for cell in cells]
    return [json.dumps(job | each) for each in own or [{}]]


def describe_jobs(jobs: Sequence[StagedJob], texts: Sequence[str], code: Path) -> None:
    """Give each job its job.json and the code."""
    for staged, text in zip(jobs, texts, strict=True):
        (staged.folder / "job.json").write_text(text)
        link_or_copy(code, staged.folder / "code")


def _by_line(prefix: str, show: Callable[[str], None]) -> Callable[[bytes], None]:
    """Turn pieces of a log into lines. A progress bar that redraws itself is shown every few seconds."""
    pending, shown_at = bytearray(), time.monotonic()

    def latest(line: bytes | bytearray) -> bytes:
        return bytes(line.rstrip(b"\r").rpartition(b"\r")[2][:_LONGEST_LINE])

    def take(data: bytes) -> None:
        nonlocal shown_at
        *lines, pending[:] = (pending + data).split(b"\n")
        if len(pending) > _LONGEST_LINE and b"\r" not in pending:
            lines.append(pending[:])
            pending.clear()
        elif b"\r" in pending[:-1]:
            del pending[: pending.rindex(b"\r", 0, -1)]
            if time.monotonic() - shown_at > _REDRAW_SECONDS:
                lines.append(pending[:])
        for line in lines:
            shown_at = time.monotonic()
            show(prefix + latest(line).decode(errors="replace"))

    return take


def execute_jobs(site: Site, key: str, jobs: Sequence[StagedJob]) -> list[Report]:
    """Run the jobs side by side and wait for them. In a queue they are named after *key*."""
    if isinstance(site.executor, Queue):
        return follow_jobs(site, key, jobs, submit=True)
    executor = site.executor

    def execute(job: StagedJob) -> Report:
        with site.slots:
            if site.stop.is_set():
                return _failure(cancellation(started=False))
            return _report(job, lambda: executor.execute(job, site.stop), site.stop)

    with concurrent.futures.ThreadPoolExecutor(min(len(jobs), 512)) as pool:
        return list(pool.map(execute, jobs))


def new_key() -> str:
    """Give a name for the jobs of one run that no other has."""
    return f"capsule-{uuid.uuid4().hex}"


def job_names(key: str, count: int) -> list[str]:
    return [f"{key}-{number}" for number in range(1, count + 1)]


def submit_jobs(queue: Queue, key: str, jobs: Sequence[StagedJob]) -> dict[str, Report]:
    """Queue the jobs, and give a report for the first that was refused and for each one after it."""
    refused: dict[str, Report] = {}
    for name, job in zip(job_names(key, len(jobs)), jobs, strict=True):
        try:
            if refused:
                refused[name] = next(iter(refused.values()))
            else:
                queue.submit(name, job)
        except NotStartedError as error:
            refused[name] = _failure(error)
    return refused


def follow_jobs(
    site: Site, key: str, jobs: Sequence[StagedJob], *, submit: bool = False, known: dict[str, Report] | None = None
) -> list[Report]:
    """Wait for jobs in a queue, and fetch them. They are cancelled once the site is told to stop."""
    queue = site.executor
    assert isinstance(queue, Queue)
    names, reports = job_names(key, len(jobs)), dict(known or {})
    open_jobs = {name: job for name, job in zip(names, jobs, strict=True) if name not in reports}
    unsent, active = (open_jobs, {}) if submit else ({}, open_jobs)
    cancelled, pause, answered_at = False, 0.05, time.monotonic()
    while unsent or active:
        while unsent and (site.stop.is_set() or len(active) < (site.jobs or len(jobs))):
            name = next(iter(unsent))
            job = unsent.pop(name)
            try:
                if site.stop.is_set():
                    raise cancellation(started=False)
                queue.submit(name, job)
                active[name] = job
            except NotStartedError as error:
                reports[name] = _failure(error)
        try:
            if site.stop.is_set() and not cancelled:
                for name in active:
                    queue.cancel(name)
                cancelled, pause = True, 0.05
            for name in queue.poll(active) if active else ():
                reports[name] = _fetch(queue, name, active[name], site.stop)
                del active[name]
            answered_at = time.monotonic()
        except (ResearchError, ConnectionError) as error:
            if site.stop.is_set() or time.monotonic() - answered_at > _PATIENCE_SECONDS:
                raise UnreachableError(str(error)) from None
        if active:
            if site.leave.is_set():
                raise UnreachableError("the command was interrupted")
            (site.leave if cancelled else site.stop).wait(pause)
            pause = min(pause * 1.5, queue.poll_seconds)
    return [reports[name] for name in names]


def discard_jobs(site: Site, key: str, count: int) -> None:
    """Free what a queue still holds of a run whose outputs are safe."""
    if isinstance(site.executor, Queue):
        for name in job_names(key, count):
            with contextlib.suppress(Exception):  # The run is on the record, whatever becomes of the cluster.
                site.executor.discard(name)


def _fetch(queue: Queue, name: str, job: StagedJob, stop: threading.Event) -> Report:
    """Fetch one job. A broken connection is raised, since the outputs are still there for another try."""
    try:
        starts = queue.fetch(name, job)
    except ResearchError as error:
        return _failure(error)
    return _report(job, lambda: starts, stop)


def _report(job: StagedJob, execute: Callable[[], list[str]], stop: threading.Event) -> Report:
    try:
        starts = execute()
        report = read_json(job.folder / "out/report.json") | {"starts": starts}
    except Exception as error:  # Whatever a cluster's library raises, the run must reach the record.
        return _failure(cancellation(started=not isinstance(error, NotStartedError)) if stop.is_set() else error)
    if stop.is_set() and "error" in report and not report["ran"]:
        report["error"] = str(cancellation(started=False))
    elif "scheduler" in report and not stop.is_set():
        report["error"] = f"{report['error']}; the scheduler says: {report['scheduler']}"
    return report


def _failure(error: Exception) -> Report:
    return {"error": str(error).rstrip(".") or type(error).__name__, "ran": not isinstance(error, NotStartedError)}
