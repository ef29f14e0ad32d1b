"""The executors that come with Capsule, by name."""

from capsule_plugins.research.errors import ResearchError
from capsule_plugins.research.executors.base import Executor
from capsule_plugins.research.executors.dask import Dask
from capsule_plugins.research.executors.local import Local
from capsule_plugins.research.executors.queue import Queue
from capsule_plugins.research.executors.slurm import Slurm
from capsule_plugins.research.executors.ssh import Ssh
from capsule_plugins.research.settings import ExecutorSettings


def executor_named(name: str, chosen: ExecutorSettings) -> Executor | Queue | None:
    """Give the built-in executor with this name, if there is one."""
    match name:
        case "local":
            return Local()
        case "dask":
            return Dask(chosen.dask)
        case "ssh":
            return Ssh(chosen.ssh)
        case "slurm":
            return Slurm(chosen.slurm, chosen.ssh)
        case "modal":
            raise ResearchError(
                "Capsule has no Modal executor. "
                "Use local, dask, slurm or ssh, or a plugin that implements capsule_research_executor."
            )
    return None
