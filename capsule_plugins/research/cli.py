"""The research commands. Those that the `research` action has only pass their flags on to it."""

import functools
import json
import os
import subprocess
import typing
from collections.abc import Callable
from pathlib import Path
from typing import Any

import attrs
import click

from capsule_core import Caller, Engine, Result, __version__
from capsule_plugins.kit.formatting import printable
from capsule_plugins.research import listing
from capsule_plugins.research.action import Research, Status
from capsule_plugins.research.catalog import SUMMARIES
from capsule_plugins.research.errors import ResearchError, require_extra
from capsule_plugins.research.operations import perform
from capsule_plugins.research.record.workspace import Workspace

COMMANDS: dict[str, click.Command] = {}

_ident = click.argument("ident", metavar="ID")
_runner = click.option("--runner", help="pi, codex or claude. Default: agent.runner.")
_quiet = click.option("-q", "--quiet", is_flag=True, help="Do not show what the agent is doing.")
_on = click.option("--on", help="local, dask, slurm or ssh. Default: executors.default.")
_jobs = click.option("-j", "--jobs", type=click.IntRange(1, 512), help="How many to run at once.")
_timeout = click.option("--timeout", type=click.FloatRange(0.1, 10**8), help="Seconds. Default: no limit.")
_no_pixi = click.option("--no-pixi", is_flag=True, help="Use the current interpreter.")
_inputs = click.option(
    "--input", "inputs", multiple=True, metavar="NAME=PATH", help="Where an input is on this machine."
)
_follow = click.option("--follow/--quiet", " /-q", default=None, help="Show the log live. Default: at a terminal.")
_folder = click.option("-f", "--folder", default="", help="A folder under capsules/.")


def _command(name: str) -> Callable[[Callable[..., Result]], click.Command]:
    """Register a function that gives a `Result`, and print that as text or as JSON."""

    def register(function: Callable[..., Result]) -> click.Command:
        @functools.wraps(function)
        def show(as_json: bool, **arguments: Any) -> None:
            result = function(**arguments)
            if as_json:
                click.echo(json.dumps({"text": result.text, **result.data}))
            elif result.text:
                click.echo(printable(result.text))
            click.get_current_context().exit(result.exit_code)

        about = f"{SUMMARIES[name]}\n\n    {function.__doc__ or ''}".strip()
        with_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")(show)
        COMMANDS[name] = click.command(name, help=about)(with_json)
        return COMMANDS[name]

    return register


def _engine() -> Engine:
    engine: Engine = click.get_current_context().obj
    return engine


def _caller() -> Caller:
    caller: Caller = click.get_current_context().meta["capsule.caller"]
    return caller


def _workspace(*, create: bool = False) -> Workspace:
    return listing.open_workspace(_engine(), _caller(), create=create)


def _print_progress(label: str, done: int, total: int | None) -> None:
    """Print progress as lines. A batch or an agent can take hours, and often has a log file and no terminal."""
    if total != 1:
        click.echo(printable(f"{label}: {done} of {total}" if total else label), err=True)


def _print_log(line: str) -> None:
    click.echo(printable(line), err=True)


def _call(operation: Any, *, quiet: bool = False, follow: bool | None = False, **fields: Any) -> Result:
    """Carry out an operation of the action. *follow* shows a run's log; `None` does so for a person at a terminal."""
    caller, silent = _caller(), Caller().progress
    if follow is None:
        follow = caller.progress is not silent
    # A progress bar and a live log would fight over the same lines.
    if quiet or follow or caller.progress is silent:
        caller = attrs.evolve(caller, progress=silent if quiet else _print_progress)
    if pairs := fields.pop("inputs", None):
        if not all(pair.partition("=")[2] for pair in pairs):
            raise click.UsageError("Write --input as NAME=PATH.")
        fields["inputs"] = dict(pair.split("=", 1) for pair in pairs)
    try:
        payload = Research(operation=operation, **fields)
    except ValueError as error:
        raise click.UsageError(str(error).replace("either ident or all", "either an ID or --all")) from None
    return perform(payload, _engine(), caller, log=_print_log if follow else None)


@_command("new")
@click.argument("title")
@_folder
@click.option("-q", "--question", default="", help="The research question.")
def new(**fields: Any) -> Result:
    return _call("new", **fields)


@_command("design")
@_ident
@click.option("-n", "--note", help="A wish for the agent.")
@click.option("--fresh", is_flag=True, help="Start again, and do not revise the present plan.")
@click.option("--from", "source", type=click.Path(exists=True, dir_okay=False, path_type=Path), help="Use this file.")
@_runner
@_quiet
def design(source: Path | None, **fields: Any) -> Result:
    from capsule_plugins.research.documents import Toml
    from capsule_plugins.research.plan.validation import valid_prereg

    if source:
        document = Toml.read(source.resolve())
        valid_prereg(document)
        fields["prereg"] = document.text
    return _call("design", **fields)


@_command("freeze")
@_ident
def freeze(ident: str) -> Result:
    return _call("freeze", ident=ident)


@_command("unfreeze")
@_ident
@click.option("-r", "--reason", help="Why. It stays on the record for good.")
@click.option("-y", "--yes", "confirm", is_flag=True, help="Go on although results exist.")
def unfreeze(reason: str | None, **fields: Any) -> Result:
    if reason is None and _caller().confirm:
        reason = click.prompt("Reason", err=True)
    return _call("unfreeze", reason=reason, **fields)


@_command("implement")
@_ident
@_runner
@_quiet
def implement(**fields: Any) -> Result:
    return _call("implement", **fields)


@_command("run")
@click.argument("ident", metavar="[ID]", required=False)
@click.option("--all", is_flag=True, help="Run every capsule that waits for its deciding run.")
@_folder
@_on
@_jobs
@click.option("--pilot", is_flag=True, help="A trial. It is counted, and decides nothing.")
@click.option("--seed", type=click.IntRange(0, 2**31 - 1), help="A pilot's seed.")
@click.option("--detach", is_flag=True, help="Submit to Slurm or Dask and return; `collect` fetches the run.")
@_inputs
@_timeout
@_no_pixi
@_follow
def run(**fields: Any) -> Result:
    """The first run without --pilot that finishes decides. To run a program: capsule run -- PROGRAM"""
    return _call("run", **fields)


@_command("log")
@_ident
@click.option("-n", "--lines", "limit", type=click.IntRange(0, 10**6), help="How many of the last lines. 0 is all.")
@click.option("-f", "--follow", is_flag=True, help="Go on until the run ends.")
def log(**fields: Any) -> Result:
    return _call("log", **fields)


@_command("collect")
@click.argument("ident", metavar="[ID]", required=False)
@click.option("--all", is_flag=True, help="Collect from every capsule that has a submitted run.")
@_folder
@click.option("--wait", is_flag=True, help="Wait until the run has ended. Ctrl-C leaves it going.")
@_follow
def collect(wait: bool, follow: bool | None, **fields: Any) -> Result:
    """Exits 4 if a run failed, and 8 if one has not ended."""
    return _call("collect", wait=wait, follow=follow if wait else bool(follow), **fields)


@_command("cancel")
@_ident
@click.option("-y", "--yes", "confirm", is_flag=True, help="Give the run up if its cluster cannot be reached.")
def cancel(**fields: Any) -> Result:
    """A confirming run that had started counts as a try."""
    return _call("cancel", **fields)


@_command("compare")
@click.argument("idents", metavar="[ID]...", nargs=-1)
@_folder
@click.option("-k", "--key", "keys", multiple=True, help="A result to show. Default: the first few numbers.")
@click.option("-o", "--out", help="Also write the table to a .csv file, or a plot to an .svg file.")
def compare(**fields: Any) -> Result:
    """With no ID, it compares all the capsules of the workspace or the folder."""
    return _call("compare", **fields)


@_command("reproduce")
@click.argument("ident", metavar="ID|BUNDLE")
@_on
@_jobs
@_inputs
@click.option("--tolerance", type=click.FloatRange(0), help="An absolute tolerance, in place of the plan's.")
@click.option("-o", "--out", help="A new folder for the outputs. Default: a temporary one.")
@_timeout
@_no_pixi
@_follow
def reproduce(**fields: Any) -> Result:
    """It runs the capsule's code with your rights. Exits 0 reproduced, 4 the run failed, 7 the results differ."""
    return _call("reproduce", **fields)


@_command("verify")
@_ident
@click.option("--strict", is_flag=True, help="The judge must agree.")
@click.option("--no-judge", "skip_judge", is_flag=True, help="Ask no model.")
@click.option("--unqualified", is_flag=True, help="Exit 6 if the verdict is qualified.")
@_runner
def verify(**fields: Any) -> Result:
    """Exits 0 verified, 3 refuted, 4 failed, 5 tampered or stale."""
    return _call("verify", **fields)


@_command("restore")
@_ident
@click.option("--code", is_flag=True, help="Also bring back the code of the deciding run.")
@click.option("-r", "--reason", help="Go on without what is lost. It qualifies every later verdict.")
def restore(ident: str, code: bool, reason: str | None) -> Result:
    from capsule_plugins.research.lifecycle import restoring
    from capsule_plugins.research.record.capsule import Capsule

    with Capsule.locked(_workspace(), ident) as capsule:
        return restoring.restore(capsule, code=code, reason=reason)


@_command("list")
@_folder
@click.option(
    "-s", "--status", type=click.Choice(typing.get_args(Status), case_sensitive=False), help="Only this status."
)
def list_(**fields: Any) -> Result:
    return _call("list", limit=0, **fields)


@_command("tree")
def tree() -> Result:
    return listing.tree(_workspace())


@_command("show")
@_ident
def show(ident: str) -> Result:
    return _call("get", ident=ident)


@_command("search")
@click.argument("words", nargs=-1, required=True)
@click.option("-n", "--limit", type=click.IntRange(1, 10**6), default=20, help="The most capsules to show.")
def search(words: tuple[str, ...], limit: int) -> Result:
    """Search research capsules alone."""
    return _call("search", query=" ".join(words), limit=limit)


@_command("export")
@_ident
@click.option("--format", type=click.Choice(["bundle", "markdown", "html"], case_sensitive=False), default="bundle")
@click.option("-o", "--out", help="The file to write. Default: the capsule's name, here.")
@click.option("--include-transcripts", is_flag=True, help="Bundle the agents' event streams too.")
def export(**fields: Any) -> Result:
    return _call("export", **fields)


@_command("check")
@click.argument("bundle")
@click.option("--head", help="A ledger hash that was published earlier, and must be in the chain.")
def check(**fields: Any) -> Result:
    """Exits as verify does, and 6 if the verdict stands but something is flagged."""
    return _call("check", **fields)


@_command("open")
@_ident
@click.option("-f", "--file", default="", help="A file in the capsule.")
@click.option("-e", "--editor", help="The editor's command line.")
def open_(ident: str, file: str, editor: str | None) -> Result:
    from capsule_plugins.research.editing import editor_command

    workspace = _workspace()
    folder = workspace.locate(ident)
    if not (folder / file).resolve().is_relative_to(folder.resolve()):
        raise ResearchError(f"{file} is outside the capsule. Give a path within {folder}.")
    command = editor_command(workspace.settings.editor, folder / file, editor)
    return Result("", exit_code=subprocess.run(command, check=False).returncode)


@_command("tui")
def tui() -> Result:
    require_extra("research", "The terminal interface")
    from capsule_plugins.research.tui.app import ResearchApp

    if not (os.isatty(0) and os.isatty(1)):
        raise ResearchError("The TUI needs a terminal. `capsule list` and `capsule show` print text.")
    ResearchApp(_workspace()).run()
    return Result("")


@_command("init")
@click.argument("path", type=click.Path(file_okay=False, path_type=Path), default=".")
def init(path: Path) -> Result:
    for name in ("capsules", ".capsule-corp"):
        (path / name).mkdir(parents=True, exist_ok=True)
    return Result(f"{path.resolve()} is a research workspace. Next: `capsule new TITLE` there.")


@_command("mkdir")
@click.argument("path")
def mkdir(path: str) -> Result:
    folder = _workspace(create=True).subfolder(path)
    folder.mkdir(parents=True, exist_ok=True)
    return Result(f"Created {folder}", data={"path": str(folder)})


@_command("mv")
@_ident
@click.argument("destination", metavar="DEST")
def mv(ident: str, destination: str) -> Result:
    from capsule_plugins.research.lifecycle.housekeeping import move

    path = move(_workspace(), ident, destination)
    return Result(f"Moved to {path}", data={"path": str(path)})


@_command("renumber")
@_ident
@click.argument("new", metavar="[NEW-ID]", required=False)
def renumber(ident: str, new: str | None) -> Result:
    """The verdict stays, and the ledger notes the old id."""
    from capsule_plugins.research.lifecycle import housekeeping

    capsule = housekeeping.renumber(_workspace(), ident, new)
    return Result(f"It is {capsule.id} now, in {capsule.path}", data={"id": capsule.id, "path": str(capsule.path)})


@_command("rm")
@_ident
@click.option("-y", "--yes", is_flag=True, help="Do not ask.")
@click.option("-r", "--reason", default="", help="Why. It goes into the trace.")
def rm(ident: str, yes: bool, reason: str) -> Result:
    from capsule_plugins.research.lifecycle.housekeeping import remove

    workspace, ask = _workspace(), _caller().confirm
    path = workspace.locate(ident)
    if not yes and not (ask and ask(f"Delete {path} for good?")):
        raise ResearchError(f"Nothing was deleted. To delete {path.name} for good, pass --yes.")
    trace = remove(workspace, path, reason)
    return Result(f"Deleted {path.name}. Its id stays taken, and its ledger is in {trace}", data={"trace": str(trace)})


@_command("scaffold")
@_ident
@click.option("--overwrite", is_flag=True, help="Replace the files that are there.")
def scaffold(ident: str, overwrite: bool) -> Result:
    from capsule_plugins.research.lifecycle import housekeeping
    from capsule_plugins.research.record.capsule import Capsule

    workspace = _workspace()
    with Capsule.locked(workspace, ident) as capsule:
        written = housekeeping.scaffold(workspace, capsule, overwrite=overwrite)
    text = f"Wrote {', '.join(written)}." if written else "All three files are there; --overwrite replaces them."
    return Result(text, data={"written": written})


@_command("settings")
@click.argument("what", type=click.Choice(["show", "path", "init"], case_sensitive=False), default="show")
@click.option("--project", is_flag=True, help="init: write the workspace's file, not the user's.")
def settings(what: str, project: bool) -> Result:
    """Capsule's other settings are in settings.toml in its state folder; `path` names that too."""
    from capsule_plugins.research.record.files import write_file
    from capsule_plugins.research.settings import Settings, as_toml, project_file, user_file

    workspace = _workspace(create=True)
    paths = {"user": user_file(), "project": project_file(workspace.root)}
    others = f"These are for research capsules. Capsule's other settings: {_engine().state.path / 'settings.toml'}"
    if what == "show":
        text = f"# {others}\n\n{as_toml(workspace.settings).rstrip()}"
        return Result(text, data=attrs.asdict(workspace.settings))
    if what == "path":
        lines = [f"{name}: {path}{'' if path.exists() else ' (not there)'}" for name, path in paths.items()]
        return Result("\n".join([*lines, others]), data={name: str(path) for name, path in paths.items()})
    path = paths["project" if project else "user"]
    if path.exists():
        raise ResearchError(f"{path} exists already, and was left as it is.")
    write_file(path, as_toml(Settings(), commented=True))
    return Result(f"Wrote {path}", data={"path": str(path)})


@_command("reindex")
def reindex() -> Result:
    return listing.reindex(_workspace())


@_command("version")
def version() -> Result:
    return Result(f"capsule {__version__}", data={"version": __version__})
