"""The findings of `doctor` in a research workspace. Elsewhere it has nothing to say."""

import importlib.util
import shutil
from collections.abc import Iterator

from capsule_core import Caller, CapsuleError, Engine
from capsule_core.plugin import Check
from capsule_plugins.kit.formatting import counted, printable
from capsule_plugins.research.listing import open_workspace
from capsule_plugins.research.record import git
from capsule_plugins.research.record.index import Index, Row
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
    yield from _private_copies(workspace, rows, repair=repair)
    try:
        yield from _tools(workspace, caller)
    except CapsuleError as error:
        yield Check("research settings", printable(str(error)), "Correct that; `capsule settings path` has the files.")


def _private_copies(workspace: Workspace, rows: list[Row], *, repair: bool) -> Iterator[Check]:
    """Find capsules through which git would take copies of files that it ignores."""
    from capsule_plugins.research.record.capsule import Capsule
    from capsule_plugins.research.record.caveats import some
    from capsule_plugins.research.record.git_rules import exposed_copies, protect_copies

    for row in rows if git.private_folder(workspace.root) else ():
        path, name = workspace.capsules / row["folder"] / row["name"], f"research {row['id']}"
        if row["status"] == "unreadable" or not (path / "runs").is_dir():
            continue
        try:
            if not (exposed := exposed_copies(Capsule(path, workspace))):
                continue
            if repair:
                with Capsule.locked(workspace, path) as capsule:
                    yield Check(
                        name, printable(" ".join(["Private copies are ignored now.", *protect_copies(capsule)]))
                    )
            else:
                problem = printable(f"git does not ignore these copies of ignored files: {some(exposed)}")
                yield Check(name, problem, "Run `capsule doctor --repair`.")
        except CapsuleError as error:
            yield Check(name, printable(str(error)), "Mend that, and run `capsule doctor` again.")


def _tools(workspace: Workspace, caller: Caller) -> Iterator[Check]:
    from capsule_plugins.research.runners.session import Agent
    from capsule_plugins.research.runs.commands import choose_executor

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
    lacks = {
        "local": "",
        "dask": "" if importlib.util.find_spec("distributed") else "the dask extra",
        "slurm": "" if shutil.which("sbatch") or executors.slurm.host else "sbatch, or a host",
        "ssh": "" if executors.ssh.host and shutil.which("ssh") else "ssh and a host",
    }
    detail = "; ".join(f"{name} needs {lack}" if lack else f"{name} is set up" for name, lack in lacks.items())
    if lack := lacks.get(executors.default.lower()):
        yield Check("research executors", detail, f"The default is {executors.default}: give it {lack}.")
    else:
        choose_executor(workspace, executors.default.lower())
        yield Check("research executors", f"{detail}; the default is {executors.default}")
