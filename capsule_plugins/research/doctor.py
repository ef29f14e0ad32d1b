"""The findings of `doctor` in a research workspace. Elsewhere it has nothing to say."""

import importlib.util
import shutil
from collections.abc import Iterator

from capsule_core import Caller, CapsuleError, Check, Engine
from capsule_plugins._support.wording import counted, printable
from capsule_plugins.research.listing import open_workspace
from capsule_plugins.research.record.index import Index
from capsule_plugins.research.record.workspace import Workspace


def checks(engine: Engine, caller: Caller, repair: bool) -> Iterator[Check]:
    try:
        workspace = open_workspace(engine, caller)
    except CapsuleError:
        return
    rows = Index(workspace).rebuild() if repair else Index(workspace).rows()
    yield Check("research", f"{counted(len(rows), 'capsule')} in {workspace.root}")
    for row in [row for row in rows if row["status"] in ("tampered", "unreadable")][:10]:
        if row["status"] == "tampered":
            yield Check(f"research {row['id']}", row["label"], f"See `capsule show {row['id']}`, then restore it.")
        else:
            yield Check(f"research {row['name']}", printable(row["title"]), "Correct that file.")
    try:
        yield from _tools(workspace, caller)
    except CapsuleError as error:
        yield Check("research settings", printable(str(error)), "Correct that; `capsule settings path` has the files.")


def _tools(workspace: Workspace, caller: Caller) -> Iterator[Check]:
    from capsule_plugins.research.lifecycle.running import choose_executor
    from capsule_plugins.research.runners.session import Agent

    agent, executors = Agent(workspace), workspace.settings.executors
    if not agent.installed:
        yield Check("research agent", f"{agent.name} is not installed, so plans and code are yours to write")
    elif caller.confined:
        yield Check("research agent", f"{agent.name} is installed")
    elif version := agent.version():
        yield Check("research agent", f"{agent.name} {version}, {agent.settings.model or 'its default model'}")
    else:
        yield Check("research agent", f"{agent.name} does not start", f"Run `{agent.name} --version` to see why.")
    pixi = shutil.which("pixi") or "not installed, so runs use the current interpreter"
    yield Check("research pixi", pixi if workspace.settings.pixi.use else "switched off")
    yield Check("research git", shutil.which("git") or "not installed, so no commit is recorded")
    batch = importlib.util.find_spec("submitit") and shutil.which("sbatch")
    lacks = {
        "local": "",
        "dask": "" if importlib.util.find_spec("distributed") else "the dask extra",
        "slurm": "" if batch or executors.slurm.host else "sbatch and the slurm extra, or a host",
        "ssh": "" if executors.ssh.host and shutil.which("ssh") else "ssh and a host",
    }
    detail = "; ".join(f"{name} needs {lack}" if lack else f"{name} is set up" for name, lack in lacks.items())
    if lack := lacks.get(executors.default.lower()):
        yield Check("research executors", detail, f"The default is {executors.default}: give it {lack}.")
    else:
        choose_executor(workspace, executors.default.lower())
        yield Check("research executors", f"{detail}; the default is {executors.default}")
