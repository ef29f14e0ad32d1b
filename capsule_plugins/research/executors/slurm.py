"""Slurm: a batch job for each run through submitit, or `srun` on a login node."""

import contextlib
import io
import shutil
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import attrs

from capsule_plugins.research.errors import NotStartedError, ResearchError
from capsule_plugins.research.executors.base import needs_extra, outbound, receive, worker_arguments
from capsule_plugins.research.executors.ssh import Ssh
from capsule_plugins.research.settings import SlurmSettings, SshSettings

_DEFAULT_JOBS = 64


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


def through_login_node(settings: SlurmSettings, ssh: SshSettings) -> Ssh:
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in _resources(settings).items()]
    hop = attrs.evolve(ssh, host=settings.host, remote_root=settings.remote_root, image=None)
    return Ssh(hop, name="slurm", launcher=["srun", "--quiet", "--job-name=capsule", "--ntasks=1", *flags])


class Slurm:
    name = "slurm"
    image: str | None = None

    def __init__(self, settings: SlurmSettings) -> None:
        self._settings = settings

    @contextlib.contextmanager
    def connect(self, jobs: int | None) -> Iterator[int]:
        with needs_extra("slurm"):
            import submitit
        # submitit's AutoExecutor would quietly run on this machine instead.
        if not (shutil.which("sbatch") and shutil.which("srun")):
            raise ResearchError(
                "sbatch is not on PATH. Run this on a login node, or name one as host under [executors.slurm]."
            )
        self._submitit: Any = submitit
        yield jobs or _DEFAULT_JOBS

    def execute(self, stage: Path, cancelled: threading.Event) -> list[str]:
        shared = Path(self._settings.remote_root).expanduser().resolve()
        shared.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=shared, prefix="capsule-job-", ignore_cleanup_errors=True) as folder:
            executor = self._submitit.SlurmExecutor(folder)
            # A requeued job would be a second start that nobody recorded.
            extra = {"no_requeue": True, "chdir": folder}
            executor.update_parameters(job_name="capsule", additional_parameters=extra, **_resources(self._settings))
            command = [sys.executable, *worker_arguments(str(shared))]
            try:
                job = executor.submit(subprocess.run, command, input=outbound(stage), capture_output=True)
            except self._submitit.core.utils.FailedJobError as error:
                raise NotStartedError(f"Slurm refused the job: {' '.join(str(error).split())[-300:]}") from None
            _wait(job, cancelled)
            if not job.paths.result_pickle.exists() or job.exception():
                raise ResearchError(f"Slurm job {job.job_id} ended with no result: {(job.stderr() or '')[-300:]}")
            done = job.result()
        receive(io.BytesIO(done.stdout), stage, done.stderr, done.returncode)
        return [f"Slurm job {job.job_id}"]


def _wait(job: Any, cancelled: threading.Event) -> None:
    """Ask `squeue`, which works without the accounting database that submitit's own polling needs."""
    polls = 0
    while not job.paths.result_pickle.exists():
        if cancelled.wait(0.25):
            job.cancel(check=False)
            raise ResearchError("it was cancelled")
        if (polls := polls + 1) % 80 == 0:
            queue = subprocess.run(["squeue", "-h", "-j", job.job_id], capture_output=True, check=False)
            if (queue.returncode == 0 and not queue.stdout.strip()) or b"Invalid job id" in queue.stderr:
                return
