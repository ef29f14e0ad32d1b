"""How a plugin adds an agent or a place to run. Implement these with `capsule_core.hookimpl`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from capsule_core.plugin import hookspec

if TYPE_CHECKING:
    from pathlib import Path

    from capsule_core import Engine
    from capsule_plugins.research.executors.base import Executor
    from capsule_plugins.research.runners.base import Runner


@hookspec(firstresult=True)
def capsule_research_runner(name: str) -> Runner | None:
    """Give the runner that `agent.runner` or `--runner` names, or `None` if the name is not yours."""


@hookspec(firstresult=True)
def capsule_research_executor(name: str, root: Path, engine: Engine) -> Executor | None:
    """Give the executor that `executors.default` or `--on` names, or `None` if the name is not yours.

    *root* is the folder that holds `capsules/`.
    """
