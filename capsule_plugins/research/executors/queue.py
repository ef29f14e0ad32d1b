"""A cluster's queue: jobs go on without the process that submitted them, and are found again by name."""

import abc
import contextlib
from collections.abc import Mapping

from capsule_plugins.research.executors.staging import StagedJob


class Queue(abc.ABC):
    """A `ResearchError` from `poll` or `cancel` means that the cluster cannot be reached, and ends no job."""

    place: str
    """Names the cluster, so that a job is not looked for in another. Empty if it ends with this process."""
    limit: str = ""
    """The time limit that the cluster puts on a job, in words."""
    poll_seconds: float = 1
    """The longest wait between two polls."""

    @abc.abstractmethod
    def connect(self, jobs: int | None) -> contextlib.AbstractContextManager[int]:
        """Give how many runs to keep going at once."""

    @abc.abstractmethod
    def submit(self, name: str, job: StagedJob) -> None:
        """Queue the job, or raise `NotStartedError`."""

    @abc.abstractmethod
    def poll(self, jobs: Mapping[str, StagedJob]) -> set[str]:
        """Hand each job its new log, and name those that have ended or are gone."""

    @abc.abstractmethod
    def fetch(self, name: str, job: StagedJob) -> list[str]:
        """Have the job receive its outputs, and name the place of each start. Raises if they are lost."""

    @abc.abstractmethod
    def cancel(self, name: str) -> None:
        """Ask for the job to be ended. It is then polled and fetched like any other."""

    @abc.abstractmethod
    def discard(self, name: str) -> None:
        """Free what the cluster holds of a job whose outputs are on the record."""
