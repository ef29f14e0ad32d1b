"""A pool of child processes on this machine."""

import contextlib
import os
import platform
import threading
from pathlib import Path

from capsule_plugins.research.executors import worker


class Local:
    name = "local"
    image: str | None = None

    def connect(self, jobs: int | None) -> contextlib.AbstractContextManager[int]:
        return contextlib.nullcontext(jobs or os.cpu_count() or 1)

    def execute(self, stage: Path, cancelled: threading.Event) -> list[str]:
        worker.perform(stage, cancelled.is_set)
        return [platform.node()]
