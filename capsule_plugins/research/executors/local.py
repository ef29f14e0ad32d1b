"""Run jobs as child processes on this machine."""

import contextlib
import os
import platform
import threading

from capsule_plugins.research.executors.base import Job


class Local:
    """One job for each processor at a time, unless the user gives another number."""

    def connect(self, jobs: int | None) -> contextlib.AbstractContextManager[int]:
        return contextlib.nullcontext(jobs or os.cpu_count() or 1)

    def execute(self, job: Job, cancelled: threading.Event) -> list[str]:
        job.run_here(cancelled)
        return [platform.node()]
