"""Run jobs as Slurm batch jobs, from this machine or through a login node.

A job works in a shared folder, so its log and files are there however it ends.
"""

import base64
import contextlib
import json
import shutil
import sys
import time
from collections.abc import Iterator, Mapping, Sequence

import attrs

from capsule_plugins.kit.processes import Finished, run_process
from capsule_plugins.research.errors import NotStartedError, ResearchError
from capsule_plugins.research.executors.queue import Queue
from capsule_plugins.research.executors.ssh import Ssh
from capsule_plugins.research.executors.staging import WORKER_ARGUMENTS, WORKER_SOURCE, StagedJob, last_lines
from capsule_plugins.research.settings import SlurmSettings, SshSettings

_DEFAULT_JOBS = 64
_SECONDS_BETWEEN_SQUEUES = 15
_ANSWER_SECONDS = 300


class Slurm(Queue):
    """Each job is named after its folder under `remote_root`."""

    def __init__(self, settings: SlurmSettings, ssh: SshSettings) -> None:
        self._settings = settings
        self._login = (
            Ssh(attrs.evolve(ssh, host=settings.host, remote_root=settings.remote_root)) if settings.host else None
        )
        self._python = ssh.python if settings.host else sys.executable
        self._listed_at: dict[str, float] = {}
        """When each job was last known to be in the queue."""
        self.place = f"{settings.host or 'this machine'}:{settings.remote_root}"
        self.limit = f"{settings.time} (executors.slurm.time)" if settings.time else "that of the Slurm partition"
        self.poll_seconds = 10 if settings.host else 2

    @contextlib.contextmanager
    def connect(self, jobs: int | None) -> Iterator[int]:
        if not (self._login or shutil.which("sbatch")):
            raise ResearchError(
                "sbatch is not on PATH. Run this on a login node, or name one as host under [executors.slurm]."
            )
        with self._login.connect(jobs) if self._login else contextlib.nullcontext(jobs or _DEFAULT_JOBS) as slots:
            yield slots

    def submit(self, name: str, job: StagedJob) -> None:
        settings = self._settings
        resources = {
            "partition": settings.partition,
            "account": settings.account,
            "time": settings.time,
            "cpus-per-task": settings.cpus,
            "mem": settings.mem,
            "gres": settings.gpus and f"gpu:{settings.gpus}",
        }
        # A requeued job would be a second start that nobody recorded.
        sbatch = ["sbatch", f"--job-name={name}", "--no-requeue", "--ntasks=1"]
        sbatch += [f"--{flag}={value}" for flag, value in resources.items() if value]
        with self._worker("--submit", name, *sbatch, stdin=job.stdin(with_worker=True)) as submitted:
            if submitted.exit_code:
                raise NotStartedError(
                    f"Slurm refused the job: {last_lines(submitted.stderr)}. Check the settings under [executors.slurm]"
                )
        self._listed_at[name] = time.monotonic()

    def poll(self, jobs: Mapping[str, StagedJob]) -> set[str]:
        # The queue is asked first: a job that has left it has written all that it ever will.
        gone = self._left_the_queue(list(jobs))
        offsets = json.dumps({name: job.logged for name, job in jobs.items()}).encode()
        with self._worker("--poll", "", stdin=WORKER_SOURCE + offsets) as polled:
            answer = json.loads(self._output(polled).splitlines()[-1])
        for name, job in jobs.items():
            job.logged = answer[name]["offset"]
            if new := base64.b64decode(answer[name]["log"]):
                job.log(new)
        return gone | {name for name in jobs if answer[name]["ended"]}

    def _left_the_queue(self, names: list[str]) -> set[str]:
        """Ask `squeue`, but seldom: every user shares the controller."""
        now = time.monotonic()
        if all(name in self._listed_at and now - self._listed_at[name] < _SECONDS_BETWEEN_SQUEUES for name in names):
            return set()
        with self._call(["squeue", "--noheader", "--format=%j", f"--name={','.join(names)}"]) as queue:
            listed = set(self._output(queue).split())
        self._listed_at |= {name: now for name in names if name in listed}
        return set(names) - listed

    def fetch(self, name: str, job: StagedJob) -> list[str]:
        with self._worker("--fetch", name, stdin=WORKER_SOURCE, timeout=None) as fetched:
            if fetched.exit_code:
                raise ConnectionError(f"the outputs on Slurm cannot be read: {last_lines(fetched.stderr)}")
            fetched.output.seek(0)
            job.receive(fetched.output, fetched.stderr, 0)
        return [f"Slurm job {name}"]

    def cancel(self, name: str) -> None:
        with self._call(["scancel", f"--name={name}"]) as cancelled:
            self._output(cancelled)
        self._listed_at.pop(name, None)

    def discard(self, name: str) -> None:
        with self._worker("--discard", name, stdin=WORKER_SOURCE):
            self._listed_at.pop(name, None)

    def _worker(
        self, mode: str, name: str, *more: str, stdin: bytes, timeout: float | None = _ANSWER_SECONDS
    ) -> Finished:
        folder = f"{self._settings.remote_root}/{name}"
        return self._call([self._python, *WORKER_ARGUMENTS, mode, folder, *more], stdin, timeout)

    def _call(
        self, command: Sequence[str], stdin: bytes | None = None, timeout: float | None = _ANSWER_SECONDS
    ) -> Finished:
        line = self._login.command(command) if self._login else command
        return run_process(line, input=stdin, timeout=timeout, merge_stderr=False)

    def _output(self, finished: Finished) -> str:
        if finished.exit_code:
            raise ResearchError(f"Slurm on {self.place} cannot be reached ({last_lines(finished.stderr)})")
        return finished.text
