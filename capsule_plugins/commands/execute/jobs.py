"""Derivations in the background.

A supervisor process runs each, and the rest is files under `jobs/` in the state folder:
ID.json says how it stands, ID.out holds its output, and ID.stop asks the supervisor to end it.
"""

import io
import json
import os
import re
import subprocess
import sys
import threading
import time
from pathlib import Path
from typing import Any

import attrs

from capsule_core import Caller, Engine, PayloadError
from capsule_core.plugin import State, StoreError
from capsule_plugins.commands import JOB_DAYS
from capsule_plugins.commands.execute.program import Program
from capsule_plugins.kit.launching import own_module_argv
from capsule_plugins.kit.processes import Finished, start_process

FORMAT = 1
MOST_RUNNING = 8
_POLL_SECONDS = 0.05
_GRACE_SECONDS = 30
_STOP_SECONDS = 5


def start(program: Program, engine: Engine, caller: Caller) -> str:
    """Start a job. That of a server ends with the server; that of the command line outlives it."""
    state = engine.state
    if len(_running(state)) >= MOST_RUNNING:
        raise PayloadError(f"{MOST_RUNNING} jobs are running, which is the limit. Wait for one, or cancel it.")
    job_id, tied = f"job_{os.urandom(6).hex()}", bool(caller.host.name)
    overdue_at = time.time() + program.timeout_ms / 1000 + _GRACE_SECONDS
    _write(state, job_id, project=str(engine.project), overdue_at=overdue_at)
    argv = [*own_module_argv(__name__), str(state.path), job_id]
    supervisor = start_process(argv, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    assert supervisor.stdin is not None
    # Through the pipe, so that the variables of the call are never on disk.
    supervisor.stdin.write(json.dumps([attrs.asdict(program), tied, str(engine.project)]).encode() + b"\n")
    supervisor.stdin.flush()
    threading.Thread(target=_reap, args=(supervisor,), daemon=True).start()
    return job_id


def outcome(job_id: str, engine: Engine, caller: Caller, *, wait_ms: int, cancel: bool) -> Finished | None:
    """Give the job's outcome, or `None` if it is still running after *wait_ms*."""
    state, record = engine.state, _read(engine, job_id)
    if cancel and "exit_code" not in record:
        state.write(f"jobs/{job_id}.stop", b"")
    deadline = time.monotonic() + max(wait_ms / 1000, _STOP_SECONDS * cancel)
    while "exit_code" not in record:
        if time.time() > record["overdue_at"]:
            raise PayloadError(f"{job_id} was killed before it could leave a result. Run it again.")
        if time.monotonic() > deadline or caller.cancelled.wait(_POLL_SECONDS):
            return None
        record = _read(engine, job_id)
    output = (state.path / f"jobs/{job_id}.out").read_bytes()
    return Finished(io.BytesIO(output), record["exit_code"], record["elapsed_ms"], record["stopped"])


def purge_project(engine: Engine) -> bool:
    """Delete the jobs of the engine's project. A supervisor whose record has gone ends its program."""
    own = [file for file in engine.state.path.glob("jobs/job_*") if _reaches(engine, file.with_suffix(".json"))]
    for file in own:
        file.unlink(missing_ok=True)
    return bool(own)


def _reaches(engine: Engine, record: Path) -> bool:
    if not engine.restricted:
        return True
    return record.exists() and json.loads(record.read_bytes()).get("project") == str(engine.project)


def _reap(supervisor: "subprocess.Popen[bytes]") -> None:
    supervisor.wait()
    supervisor.communicate()


def _running(state: State) -> list[Path]:
    records = {file: json.loads(file.read_bytes()) for file in state.path.glob("jobs/job_*.json")}
    return [file for file, record in records.items() if record.get("overdue_at", 0) > time.time()]


def _write(state: State, job_id: str, **fields: object) -> None:
    state.write(f"jobs/{job_id}.json", json.dumps({"format": FORMAT, **fields}).encode())


def _read(engine: Engine, job_id: str) -> dict[str, Any]:
    file = engine.state.path / f"jobs/{job_id}.json"
    if not re.fullmatch(r"job_[0-9a-f]{12}", job_id) or not file.exists() or not _reaches(engine, file):
        raise PayloadError(f"There is no job {job_id[:40]!r}. Check the id; results are kept for {JOB_DAYS} days.")
    record: dict[str, Any] = json.loads(file.read_bytes())
    if record["format"] != FORMAT:
        raise StoreError(f"{file} has format {record['format']}, and this Capsule reads {FORMAT}. Upgrade it.")
    return record


def _supervise(engine: Engine, job_id: str) -> None:
    fields, tied, project = json.loads(sys.stdin.buffer.readline())
    record, stop = (engine.state.path / f"jobs/{job_id}{suffix}" for suffix in (".json", ".stop"))
    cancelled = threading.Event()

    def watch_files() -> None:
        while record.exists() and not stop.exists():
            time.sleep(_POLL_SECONDS)
        cancelled.set()

    def watch_server() -> None:
        os.read(0, 1)
        cancelled.set()

    for watch in (watch_files, watch_server) if tied else (watch_files,):
        threading.Thread(target=watch, daemon=True).start()
    with Program(**fields).run(cancelled) as finished:
        output = finished.data
    if engine.never_stores(content=output):
        output = b"[The output holds a secret, which is never stored. Run it without background.]\n"
    if record.exists():
        engine.state.write(f"jobs/{job_id}.out", output)
        facts = {"exit_code": finished.exit_code, "elapsed_ms": finished.elapsed_ms, "stopped": finished.stopped}
        _write(engine.state, job_id, project=project, **facts)


if __name__ == "__main__":
    _supervise(Engine(sys.argv[1], installed_plugins=False), sys.argv[2])
