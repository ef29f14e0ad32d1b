"""A Dask cluster. Its workers need neither Capsule nor a shared file system."""

import contextlib
import io
import logging
import os
import threading
import uuid
from collections.abc import Callable, Iterator
from typing import Any

from capsule_plugins.research.errors import NotStartedError, ResearchError, cancellation, require_extra
from capsule_plugins.research.executors.base import Job
from capsule_plugins.research.settings import DaskSettings

_CONNECT_SECONDS = 30
_FEWEST_JOBS = 16


def _task() -> Callable[..., Any]:
    """A nested function is pickled by value, so a worker does not have to import it."""

    def run(key: str, arguments: list[str], stdin: bytes) -> Any:
        import subprocess
        import sys

        import distributed

        here: Any = distributed.get_worker()
        # Dask starts a task again when its worker dies. The client's call returns once the scheduler has this note.
        distributed.get_client().log_event(key, here.address)
        pipe = subprocess.PIPE
        with subprocess.Popen([sys.executable, *arguments], stdin=pipe, stdout=pipe, stderr=pipe) as child:
            ended = threading.Event()

            def end_if_cancelled() -> None:
                while not ended.wait(0.5):
                    if getattr(here.state.tasks.get(key), "state", "") == "cancelled":
                        child.terminate()

            threading.Thread(target=end_if_cancelled, daemon=True).start()
            try:
                return (*child.communicate(stdin), child.returncode)
            finally:
                ended.set()

    return run


class Dask:
    def __init__(self, settings: DaskSettings) -> None:
        self._address = settings.address or os.environ.get("DASK_SCHEDULER_ADDRESS")

    @contextlib.contextmanager
    def connect(self, jobs: int | None) -> Iterator[int]:
        require_extra("dask", "The Dask executor")
        import distributed

        dask: Any = distributed
        with contextlib.ExitStack() as stack:
            cluster = self._address or stack.enter_context(
                dask.LocalCluster(
                    n_workers=1,
                    processes=False,  # Its threads only wait for child processes.
                    protocol="tcp",
                    threads_per_worker=jobs or os.cpu_count(),
                    host="127.0.0.1",
                    dashboard_address=None,
                    scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
                    silence_logs=logging.CRITICAL,
                )
            )
            try:
                self._client = stack.enter_context(dask.Client(cluster, timeout=_CONNECT_SECONDS, set_as_default=False))
            except (OSError, ValueError) as error:
                raise ResearchError(
                    f"No Dask scheduler answers at {self._address} ({error}). Nothing was started. "
                    "Start one, or change address under [executors.dask]."
                ) from None
            # More than there are threads, so that a cluster which scales on demand sees the demand.
            yield jobs or max(2 * sum(self._client.nthreads().values()), _FEWEST_JOBS)

    def execute(self, job: Job, cancelled: threading.Event) -> list[str]:
        key = f"capsule-{uuid.uuid4().hex}"
        if self._client.status != "running":
            raise NotStartedError("the Dask scheduler has gone")
        future = self._client.submit(_task(), key, job.arguments(), job.stdin(), key=key, pure=False)
        while not future.done():
            if cancelled.wait(0.05):
                future.cancel()
                raise cancellation(started=bool(self._client.get_events(key)))
        try:
            answer, complaint, status = future.result()
        except Exception as error:
            raise ResearchError(f"Dask lost the run: {type(error).__name__}: {str(error)[:300]}") from None
        job.receive(io.BytesIO(answer), complaint, status)
        return [str(address) for _, address in self._client.get_events(key)]
