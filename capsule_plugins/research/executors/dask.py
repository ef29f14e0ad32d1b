"""Run jobs on a Dask cluster. Its workers need neither Capsule nor a shared file system."""

import contextlib
import io
import logging
import os
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from capsule_plugins.research.errors import NotStartedError, ResearchError, cancellation, require_extra
from capsule_plugins.research.executors.queue import Queue
from capsule_plugins.research.executors.staging import StagedJob
from capsule_plugins.research.settings import DaskSettings

_CONNECT_SECONDS = 30
_FEWEST_JOBS = 16


def _task() -> Callable[..., Any]:
    """Give the function that a worker runs. A nested one is pickled by value, so a worker need not import it."""

    def run(name: str, arguments: list[str], stdin: bytes) -> Any:
        import subprocess
        import sys
        import tempfile
        import time
        from pathlib import Path

        import distributed

        dask: Any = distributed
        client = dask.get_client()
        # Dask starts a task again when its worker dies. The call returns once the scheduler has this note.
        client.log_event(name, dask.get_worker().address)
        with tempfile.TemporaryDirectory(prefix="capsule-task-") as scratch:
            given, answer, log = (Path(scratch, each) for each in ("in", "out", "log"))
            given.write_bytes(stdin)
            with given.open("rb") as source, answer.open("wb") as out, log.open("wb") as err, log.open("rb") as news:
                command = [sys.executable, *arguments, "", "", "live"]
                with subprocess.Popen(command, stdin=source, stdout=out, stderr=err) as child:
                    while child.poll() is None:
                        with contextlib.suppress(subprocess.TimeoutExpired):
                            child.wait(0.5)
                        if new := news.read()[-(2**14) :]:
                            client.log_event(f"{name}-log", (time.time_ns(), new))
                        if client.get_events(f"{name}-cancel"):
                            child.terminate()
            return answer.read_bytes(), log.read_bytes()[-2000:], child.returncode

    return run


class Dask(Queue):
    """Each job is a future that is published on the scheduler, which keeps it when the client has gone."""

    def __init__(self, settings: DaskSettings) -> None:
        self.place = settings.address or os.environ.get("DASK_SCHEDULER_ADDRESS", "")
        self._futures: dict[str, Any] = {}

    @contextlib.contextmanager
    def connect(self, jobs: int | None) -> Iterator[int]:
        require_extra("dask", "The Dask executor")
        import distributed

        dask: Any = distributed
        with contextlib.ExitStack() as stack:
            cluster = self.place or stack.enter_context(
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
                    f"No Dask scheduler answers at {self.place} ({error}). Nothing was started. "
                    "Start one, or change address under [executors.dask]."
                ) from None
            # More than there are threads, so that a cluster which scales on demand sees the demand.
            yield jobs or max(2 * sum(self._client.nthreads().values()), _FEWEST_JOBS)

    def submit(self, name: str, job: StagedJob) -> None:
        if self._client.status != "running":
            raise NotStartedError("the Dask scheduler has gone")
        future = self._client.submit(_task(), name, job.arguments(), job.stdin(), key=name, pure=False)
        self._client.publish_dataset(future, name=name)
        self._futures[name] = future

    def poll(self, jobs: Mapping[str, StagedJob]) -> set[str]:
        with self._reaching_the_scheduler():
            published = set(self._client.list_datasets())
            for name in published.intersection(jobs).difference(self._futures):
                self._futures[name] = self._client.get_dataset(name)
            # A future that was only just looked up does not know its state yet, so the scheduler is asked.
            holders = self._client.who_has([self._futures[name] for name in published.intersection(jobs)])
            ended = {name for name in jobs if name not in published or holders.get(name) or self._futures[name].done()}
            for name, job in jobs.items():
                for _, (stamp, data) in self._client.get_events(f"{name}-log"):
                    if stamp > job.logged:
                        job.logged = stamp
                        job.log(data)
        return ended

    def fetch(self, name: str, job: StagedJob) -> list[str]:
        starts = [str(address) for _, address in self._client.get_events(name)]
        if name not in self._futures:
            if self._client.get_events(f"{name}-cancel"):
                raise cancellation(started=bool(starts))
            raise ResearchError("the Dask scheduler does not know the job. It may have been restarted")
        try:
            answer, complaint, status = self._futures[name].result()
        except Exception as error:
            raise ResearchError(f"Dask lost the run: {type(error).__name__}: {str(error)[:300]}") from None
        job.receive(io.BytesIO(answer), complaint, status)
        return starts

    def cancel(self, name: str) -> None:
        with self._reaching_the_scheduler():
            # A job that is running sees this, ends its experiment, and still returns what was written.
            self._client.log_event(f"{name}-cancel", True)
            if not self._client.get_events(name):
                self.discard(name)

    def discard(self, name: str) -> None:
        with contextlib.suppress(KeyError, OSError):
            self._client.unpublish_dataset(name)
        if future := self._futures.pop(name, None):
            future.release()

    @contextlib.contextmanager
    def _reaching_the_scheduler(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # A client that has lost its scheduler raises all kinds.
            raise ResearchError(f"the Dask scheduler at {self.place} cannot be reached ({error})") from None
