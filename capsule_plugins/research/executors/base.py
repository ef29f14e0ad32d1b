"""What a plugin implements to add a place where experiments run."""

import contextlib
import threading
from typing import IO, Protocol


class Job(Protocol):
    """One run, or one cell of a sweep. Any Python from 3.9 on carries it out, with nothing of Capsule installed."""

    def arguments(self) -> list[str]:
        """Give what follows `python` on the command line."""

    def stdin(self) -> bytes:
        """Give all that this process must read."""

    def receive(self, stdout: IO[bytes], stderr: bytes, exit_code: int) -> None:
        """Take what the process wrote. Raises `CapsuleError` if the results did not arrive whole; let that pass."""

    def run_here(self, cancelled: threading.Event) -> None:
        """Carry it out on this machine, in place of the three calls above."""

    def log(self, data: bytes) -> None:
        """Take the next piece of the experiment's log, to show it live. An executor need not call this."""


class Executor(Protocol):
    """A place that runs a job while the command that asked for it waits."""

    def connect(self, jobs: int | None) -> contextlib.AbstractContextManager[int]:
        """Give how many jobs to keep going at once. A `CapsuleError` from here costs no capsule a try."""

    def execute(self, job: Job, cancelled: threading.Event) -> list[str]:
        """Carry *job* out, and name the place of each start: more than one if it was started again.

        It is called from several threads. An error from here is recorded as a run that failed.
        """
