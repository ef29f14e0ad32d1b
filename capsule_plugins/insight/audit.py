"""Audit a set of logs. A second process, which runs this module, takes half of a large one."""

import os
import pickle
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from capsule_core import Caller, CapsuleError, Engine
from capsule_plugins._support.processes import run_process
from capsule_plugins._support.streams import reserved_stdout
from capsule_plugins.insight import history
from capsule_plugins.insight.census import Census
from capsule_plugins.insight.history import Log

FORMAT = 1
ALL_FILES = 100_000
ALL_BYTES = 512 * 2**30
_WORTH_A_PROCESS_BYTES = 64 * 2**20


def audit(logs: list[Log], engine: Engine, caller: Caller, *, found: int, limit: int) -> dict[str, Any]:
    """Give the report on *logs*, as JSON values. *found* is their number before any limit."""
    if (os.cpu_count() or 1) > 1 and len(logs) > 1 and sum(log.file.size for log in logs) > _WORTH_A_PROCESS_BYTES:
        census = _count_in_halves(logs, engine, caller, limit)
    else:
        census = _count(logs, engine, caller, limit)
    files = {
        "found": found,
        "read": len(logs),
        "archived": sum(log.file.archived for log in logs),
        "subagents": sum(log.file.subagent for log in logs),
    }
    return {"format": FORMAT, "files": files, **census.report(engine)}


def _count(logs: list[Log], engine: Engine, caller: Caller, limit: int) -> Census:
    census = Census(limit)
    for log, records in history.read_all(logs, census.integrity, caller, "Reading logs"):
        census.add_log(log, records, engine)
    return census


def _count_in_halves(logs: list[Log], engine: Engine, caller: Caller, limit: int) -> Census:
    by_size = sorted(logs, key=lambda log: -log.file.size)
    ours, theirs = by_size[::2], by_size[1::2]
    job = pickle.dumps((engine.state.path, limit, [(log.format.host, log.file) for log in theirs]))
    argv, stop = [sys.executable, "-P", "-m", __name__], threading.Event()
    with ThreadPoolExecutor(1) as threads:
        helper = threads.submit(run_process, argv, input=job, cancelled=stop, merge_stderr=False)
        try:
            census = _count(ours, engine, caller, limit)
            while not helper.done():
                if caller.cancelled.wait(0.02):
                    raise CapsuleError("Cancelled. No log was changed.")
        finally:
            stop.set()
    with helper.result() as finished:
        # It fails, for one, on a format whose plugin was handed to this engine and is not installed.
        census.merge(_count(theirs, engine, caller, limit) if finished.exit_code else pickle.loads(finished.data))
    return census


def _help() -> None:
    state_dir, limit, files = pickle.load(sys.stdin.buffer)
    with reserved_stdout() as stdout:
        engine = Engine(state_dir)
        formats = {each.host: each for each in engine.plugins.gather("capsule_log_formats", engine=engine)}
        pickle.dump(_count([Log(formats[host], file) for host, file in files], engine, Caller(), limit), stdout)


if __name__ == "__main__":
    _help()
