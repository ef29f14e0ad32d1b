"""A job as a folder on this machine: `job.json` and `code/` go to the worker, and `out/` comes back."""

import contextlib
import io
import tarfile
import threading
from collections.abc import Callable
from pathlib import Path
from typing import IO

from capsule_plugins.research.errors import NotStartedError, ResearchError
from capsule_plugins.research.executors import worker

WORKER_SOURCE = Path(worker.__file__).read_bytes()
# The worker's source travels on standard input: csh and fish would mangle it on a command line.
WORKER_ARGUMENTS = ("-c", f"import sys; exec(sys.stdin.buffer.read({len(WORKER_SOURCE)}))")


def last_lines(stderr: bytes) -> str:
    """Give the end of a program's complaint, on one line."""
    return " ".join(stderr.decode(errors="replace").strip().splitlines()[-2:])[-300:]


class StagedJob:
    """The `Job` that Capsule gives to executors."""

    def __init__(self, folder: Path, show: Callable[[bytes], None]) -> None:
        self.folder = folder
        self._show = show
        self.logged = 0
        """How much of its log has been seen, in the executor's own unit."""

    def arguments(self) -> list[str]:
        return list(WORKER_ARGUMENTS)

    def stdin(self, *, with_worker: bool = False) -> bytes:
        """Give the worker's source and the job's tar. *with_worker* puts the source in the tar too, for a queue."""
        stream, names = io.BytesIO(), ["job.json", "code"]
        if with_worker:
            (self.folder / "worker.py").write_bytes(WORKER_SOURCE)
            names.append("worker.py")
        stream.write(WORKER_SOURCE)
        worker.pack(self.folder, names, stream)
        return stream.getvalue()

    def receive(self, stdout: IO[bytes], stderr: bytes, exit_code: int) -> None:
        # Whatever a login script printed comes before this line.
        started = any(line.endswith(worker.STARTED) for line in iter(stdout.readline, b""))
        if started and exit_code == 0:
            with contextlib.suppress(tarfile.TarError):
                worker.unpack(stdout, self.folder, ("out",))
                return
        cause = f"(status {exit_code}): {last_lines(stderr)}".rstrip(": ")
        if started:
            raise ResearchError(f"the results did not come back {cause}")
        raise NotStartedError(f"it could not be started {cause}")

    def run_here(self, cancelled: threading.Event) -> None:
        worker.perform(self.folder, cancelled.is_set, self.log)

    def log(self, data: bytes) -> None:
        # This copy stands in for the log if the outputs never come back.
        with (self.folder / "seen.log").open("ab") as seen:
            seen.write(data)
        self._show(data)
