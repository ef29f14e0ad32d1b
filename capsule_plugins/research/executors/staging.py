"""A job as a folder on this machine: `job.json` and `code/` go to the worker, and `out/` comes back."""

import contextlib
import io
import tarfile
import threading
from pathlib import Path
from typing import IO

from capsule_plugins.research.errors import NotStartedError, ResearchError
from capsule_plugins.research.executors import worker


class StagedJob:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._program = Path(worker.__file__).read_bytes()

    def arguments(self) -> list[str]:
        # The worker's source travels on standard input: csh and fish would mangle it on a command line.
        return ["-c", f"import sys; exec(sys.stdin.buffer.read({len(self._program)}))"]

    def stdin(self) -> bytes:
        stream = io.BytesIO()
        stream.write(self._program)
        worker.pack(self._folder, ["job.json", "code"], stream)
        return stream.getvalue()

    def receive(self, stdout: IO[bytes], stderr: bytes, exit_code: int) -> None:
        # Whatever a login script printed comes before this line.
        started = any(line.endswith(worker.STARTED) for line in iter(stdout.readline, b""))
        if started and exit_code == 0:
            with contextlib.suppress(tarfile.TarError):
                worker.unpack(stdout, self._folder, ("out",))
                return
        last = " ".join(stderr.decode(errors="replace").strip().splitlines()[-2:])[-300:]
        cause = f"(status {exit_code}): {last}".rstrip(": ")
        if started:
            raise ResearchError(f"the results did not come back {cause}")
        raise NotStartedError(f"it could not be started {cause}")

    def run_here(self, cancelled: threading.Event) -> None:
        worker.perform(self._folder, cancelled.is_set)
