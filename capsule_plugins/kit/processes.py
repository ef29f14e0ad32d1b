"""Run a child process to its end, and keep what it printed however it ended."""

import contextlib
import errno
import io
import os
import select
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any, Literal, NamedTuple, Self, cast

from capsule_plugins.kit.launching import inherited_environment, launch_plan
from capsule_plugins.kit.spooling import Spool

if sys.platform == "win32":
    from capsule_plugins.kit import windows_jobs

TIMED_OUT = 124
"""The status of a command that was stopped at its time limit, as with `timeout`."""
_POLL_SECONDS = 0.05
_GRACE_SECONDS = 1.0
_KILL_SECONDS = 10
_STRAGGLER_SECONDS = 0.3
_READ_BYTES = 1 << 20

Stop = Literal["timeout", "cancelled", "output limit"]


class Finished(NamedTuple):
    """A process that has ended. Use it in a `with` block, which frees its output."""

    output: IO[bytes]
    """Both streams in the order written, or stdout alone if stderr was kept apart. Seekable."""
    exit_code: int
    """As a shell gives it: 126 cannot run, 127 not found, 128+n killed by signal n; 124 after a time-out."""
    elapsed_ms: int = 0
    stopped: Stop | None = None
    """Why its process group was ended early, if it was."""
    stderr: bytes = b""
    left_children: bool = False
    """It exited while background children still held its output. They were ended."""

    @property
    def timed_out(self) -> bool:
        return self.stopped == "timeout"

    @property
    def data(self) -> bytes:
        self.output.seek(0)
        return self.output.read()

    @property
    def text(self) -> str:
        return self.data.decode(errors="replace")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.output.close()


def run_process(
    argv: Sequence[str],
    *,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    input: bytes | None = None,
    timeout: float | None = None,
    cancelled: threading.Event | None = None,
    max_bytes: int | None = None,
    merge_stderr: bool = True,
) -> Finished:
    """Run *argv* in a process group of its own. A program that cannot start is a result, not an error.

    *env* is the whole environment, and *timeout* is in seconds. Without *input* the child reads nothing.
    At the time-out, on cancellation or beyond *max_bytes* the whole group is ended, and the output so far is kept.
    """
    began, output, errors = time.monotonic(), Spool(), Spool()

    def reason_to_stop() -> Stop | None:
        if cancelled and cancelled.is_set():
            return "cancelled"
        if max_bytes is not None and output.size + errors.size > max_bytes:
            return "output limit"
        return "timeout" if timeout is not None and time.monotonic() - began > timeout else None

    try:
        process = start_process(
            argv,
            cwd=cwd,
            env=env,
            stdin=subprocess.DEVNULL if input is None else subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT if merge_stderr else subprocess.PIPE,
        )
    except OSError as error:
        message, status = explain_failed_start(argv, error)
        if merge_stderr:
            return Finished(io.BytesIO(message), status)
        return Finished(io.BytesIO(), status, stderr=message)
    try:
        if input is not None:
            threading.Thread(target=_feed, args=(process.stdin, input), daemon=True).start()
        pipes = Pipes({process.stdout: output.append, process.stderr: errors.append})
        stopped = follow(process, pipes, reason_to_stop)
        if left_children := bool(pipes.open and not stopped):
            end_group(process)
    except BaseException:
        end_group(process)
        raise
    finally:
        for pipe in filter(None, (process.stdout, process.stderr)):
            pipe.close()
    status = TIMED_OUT if stopped == "timeout" else shell_status(process.returncode)
    elapsed_ms = round((time.monotonic() - began) * 1000)
    with errors:
        return Finished(cast("IO[bytes]", output), status, elapsed_ms, stopped, errors.read(), left_children)


def start_process(
    argv: Sequence[str],
    *,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    own_group: bool = True,
    **options: Any,
) -> "subprocess.Popen[bytes]":
    """Start *argv* by the platform's launch plan, or raise `OSError`. *options* go to `subprocess.Popen`."""
    plan = launch_plan(argv, inherited_environment() if env is None else env, cwd)
    if cwd and "PWD" in plan.env:
        plan.env["PWD"] = str(Path(cwd).absolute())
    options |= {"cwd": cwd, "env": plan.env, "start_new_session": own_group}
    try:
        if sys.platform == "win32" and own_group:
            return windows_jobs.start_in_job(plan.argv, **options)
        return subprocess.Popen(plan.argv, **options)
    except ValueError as error:
        raise OSError(errno.EINVAL, str(error)) from None
    except OSError as error:
        if error.errno != errno.ENOEXEC or os.name != "posix":
            raise
    # A script with no #! line, which a shell runs itself.
    return subprocess.Popen(["/bin/sh", "-c", '"$@"', "sh", *plan.argv], **options)


def explain_failed_start(argv: Sequence[str], error: OSError) -> tuple[bytes, int]:
    """Give the message and the status that a shell would."""
    missing = isinstance(error, FileNotFoundError) or not argv[0]
    name = str(error.filename or argv[0])
    reason = "command not found" if missing and name == argv[0] and "/" not in name else error.strerror
    return f"{name[:200]}: {reason}\n".encode(errors="replace"), 127 if missing else 126


def shell_status(returncode: int | None) -> int:
    """A process that could not be ended has no code, and counts as failed."""
    if returncode is None:
        return 1
    return returncode if returncode >= 0 else 128 - returncode


def end_group(process: "subprocess.Popen[bytes]") -> None:
    """End a process that `start_process` started, and all that it started in turn."""
    if sys.platform == "win32":
        windows_jobs.end_job(process)
    else:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGTERM)
            deadline = time.monotonic() + _GRACE_SECONDS
            while time.monotonic() < deadline:
                time.sleep(0.01)
                process.poll()
                os.killpg(process.pid, 0)
            os.killpg(process.pid, signal.SIGKILL)
    # A process with more rights than this one cannot be ended, and is not waited on for ever.
    with contextlib.suppress(OSError, subprocess.TimeoutExpired):
        process.kill()
        process.wait(_KILL_SECONDS)


class Pipes:
    """The ends of a child's pipes, each with the function that takes what arrives."""

    def __init__(self, sinks: Mapping[IO[bytes] | None, Callable[[bytes], None]]) -> None:
        self.open = {pipe: sink for pipe, sink in sinks.items() if pipe}

    def read(self, seconds: float) -> None:
        """Pass on what arrives within *seconds*, returning as soon as anything has."""
        for pipe in _readable(list(self.open), seconds):
            if data := os.read(pipe.fileno(), _READ_BYTES):
                self.open[pipe](data)
            else:
                del self.open[pipe]
                pipe.close()

    def close(self) -> None:
        for pipe in self.open:
            pipe.close()


def follow(process: "subprocess.Popen[bytes]", pipes: Pipes, reason_to_stop: Callable[[], Stop | None]) -> Stop | None:
    """Read until the process has ended, or end its group and say why. Its background children are not waited for."""
    stopped = None
    while not stopped and process.poll() is None:
        if stopped := reason_to_stop():
            end_group(process)
        elif pipes.open:
            pipes.read(_POLL_SECONDS)
        else:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(_POLL_SECONDS)
    deadline = time.monotonic() + _STRAGGLER_SECONDS
    # One read empties a pipe, so the last one, which starts after the deadline, leaves nothing behind.
    while pipes.open:
        pipes.read(max(0, remaining := deadline - time.monotonic()))
        if remaining <= 0:
            break
    return stopped


def _feed(pipe: IO[bytes], data: bytes) -> None:
    with contextlib.suppress(OSError), pipe:
        pipe.write(data)


if sys.platform == "win32":

    def _readable(pipes: list[IO[bytes]], seconds: float) -> Iterator[IO[bytes]]:
        """Windows cannot wait on a pipe, only look into it."""
        import _winapi
        import msvcrt

        idle = True
        for pipe in pipes:
            with contextlib.suppress(BrokenPipeError):
                if not _winapi.PeekNamedPipe(msvcrt.get_osfhandle(pipe.fileno()))[0]:
                    continue
            idle = False
            yield pipe
        if idle:
            time.sleep(min(seconds, 0.005))

else:

    def _readable(pipes: list[IO[bytes]], seconds: float) -> Iterator[IO[bytes]]:
        """`select.select` would refuse a descriptor above 1023, which a process with many files is given."""
        by_number, waiter = {pipe.fileno(): pipe for pipe in pipes}, select.poll()
        for number in by_number:
            waiter.register(number, select.POLLIN)
        return (by_number[number] for number, _ in waiter.poll(seconds * 1000))
