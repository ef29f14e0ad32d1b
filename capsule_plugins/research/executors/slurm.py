"""Slurm: a batch job for each run through submitit, or `srun` on a login node."""

import contextlib
import io
import itertools
import shutil
import subprocess
import sys
import tempfile
import threading
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import attrs

from capsule_plugins._support.processes import run_process
from capsule_plugins.research.errors import NotStartedError, ResearchError, cancellation, require_extra
from capsule_plugins.research.executors.base import Job
from capsule_plugins.research.executors.ssh import Ssh
from capsule_plugins.research.settings import SlurmSettings, SshSettings

_DEFAULT_JOBS = 64
_POLL_SECONDS, _POLLS_FOR_EACH_SQUEUE = 0.25, 80


def _resources(settings: SlurmSettings) -> dict[str, object]:
    wanted = {
        "partition": settings.partition,
        "account": settings.account,
        "time": settings.time,
        "cpus_per_task": settings.cpus,
        "mem": settings.mem,
        "gres": settings.gpus and f"gpu:{settings.gpus}",
    }
    return {name: value for name, value in wanted.items() if value}


class SlurmOverSsh:
    def __init__(self, settings: SlurmSettings, ssh: SshSettings) -> None:
        self._login = Ssh(attrs.evolve(ssh, host=settings.host, remote_root=settings.remote_root, image=None))
        flags = [f"--{name.replace('_', '-')}={value}" for name, value in _resources(settings).items()]
        self._srun = ["srun", "--quiet", "--ntasks=1", *flags]

    @contextlib.contextmanager
    def connect(self, jobs: int | None) -> Iterator[int]:
        with self._login.connect(jobs) as slots:
            with self._login.ask(*self._srun, "--test-only", "true") as probe:
                if probe.exit_code:
                    complaint = " ".join(probe.stderr.decode(errors="replace").split())[-300:]
                    raise ResearchError(
                        f"Slurm on {self._login.host} refuses the job: {complaint}. "
                        "Nothing was started. Check the settings under [executors.slurm]."
                    )
            yield slots

    def execute(self, job: Job, cancelled: threading.Event) -> list[str]:
        name = f"capsule-{uuid.uuid4().hex[:12]}"
        try:
            return self._login.execute(job, cancelled, [*self._srun, f"--job-name={name}"])
        except ResearchError:
            # srun outlives its connection.
            with self._login.ask("scancel", f"--name={name}"):
                raise


class Slurm:
    def __init__(self, settings: SlurmSettings) -> None:
        self._settings = settings

    @contextlib.contextmanager
    def connect(self, jobs: int | None) -> Iterator[int]:
        require_extra("slurm", "The Slurm executor")
        import submitit

        # submitit's AutoExecutor would quietly run on this machine instead.
        if not (shutil.which("sbatch") and shutil.which("srun")):
            raise ResearchError(
                "sbatch is not on PATH. Run this on a login node, or name one as host under [executors.slurm]."
            )
        self._submitit: Any = submitit
        self._shared = Path(self._settings.remote_root).expanduser().resolve()
        self._shared.mkdir(parents=True, exist_ok=True)
        yield jobs or _DEFAULT_JOBS

    def execute(self, job: Job, cancelled: threading.Event) -> list[str]:
        with tempfile.TemporaryDirectory(dir=self._shared, prefix="capsule-job-", ignore_cleanup_errors=True) as folder:
            executor = self._submitit.SlurmExecutor(folder)
            # A requeued job would be a second start that nobody recorded.
            extra = {"no_requeue": True, "chdir": folder}
            executor.update_parameters(job_name="capsule", additional_parameters=extra, **_resources(self._settings))
            command = [sys.executable, *job.arguments(), str(self._shared)]
            try:
                batch = executor.submit(subprocess.run, command, input=job.stdin(), capture_output=True)
            except self._submitit.core.utils.FailedJobError as error:
                raise NotStartedError(f"Slurm refused the job: {' '.join(str(error).split())[-300:]}") from None
            _wait(batch, cancelled)
            if not batch.paths.result_pickle.exists() or batch.exception():
                raise ResearchError(f"Slurm job {batch.job_id} ended with no result: {(batch.stderr() or '')[-300:]}")
            done = batch.result()
        job.receive(io.BytesIO(done.stdout), done.stderr, done.returncode)
        return [f"Slurm job {batch.job_id}"]


def _wait(batch: Any, cancelled: threading.Event) -> None:
    for poll in itertools.count(1):
        if batch.paths.result_pickle.exists() or (poll % _POLLS_FOR_EACH_SQUEUE == 0 and not _state(batch.job_id)):
            return
        if cancelled.wait(_POLL_SECONDS):
            waiting = _state(batch.job_id) == "PENDING"
            batch.cancel(check=False)
            raise cancellation(started=not waiting)


def _state(job_id: str) -> str:
    """Empty once the job has left the queue. submitit's own polling would need an accounting database."""
    with run_process(["squeue", "--noheader", "--format=%T", f"--jobs={job_id}"], merge_stderr=False) as queue:
        if queue.exit_code and b"Invalid job id" not in queue.stderr:
            return "UNKNOWN"
        return queue.text.strip()
