"""What an executor is: a way to get a staged folder to the worker, and its `out/` back."""

import contextlib
import io
import tarfile
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Protocol

from capsule_plugins.research.errors import ResearchError
from capsule_plugins.research.executors import worker


class Executor(Protocol):
    name: str
    """As the record should give it."""
    image: str | None
    """The container image in which experiments run, if any."""

    def connect(self, jobs: int | None) -> contextlib.AbstractContextManager[int]:
        """Make sure that runs can start, or raise `CapsuleError`. Gives how many to keep going at once."""

    def execute(self, stage: Path, cancelled: threading.Event) -> list[str]:
        """Have `worker.perform` fill `stage/out`, and name each place where it was started.

        It is called from several threads. An executor that starts a run again must name every start.
        """


def worker_arguments(scratch: str = "") -> list[str]:
    """The arguments of a Python that takes `outbound` on standard input, and answers with a tar."""
    return ["-c", Path(worker.__file__).read_text(encoding="utf-8"), scratch]


def outbound(stage: Path) -> bytes:
    stream = io.BytesIO()
    worker.pack(stage, ["job.json", "code"], stream)
    return stream.getvalue()


def receive(stream: IO[bytes], stage: Path, complaint: bytes, status: int) -> None:
    """Unpack the worker's answer. Results that did not arrive whole are an error, never an empty run."""
    if status == 0:
        with contextlib.suppress(tarfile.TarError):
            worker.unpack(stream, stage, ("out",))
            return
    last = " ".join(complaint.decode(errors="replace").strip().splitlines()[-2:])[-300:]
    hint = "a login script may have printed something" if status == 0 else f"status {status}"
    raise ResearchError(f"the results did not come back ({hint}): {last}".rstrip(": "))


@contextlib.contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise ResearchError(
            f"Running on {extra} needs {error.name}. Install Capsule with its extra: pip install '.[{extra}]'."
        ) from None
