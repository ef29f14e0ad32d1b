"""The `run` action: run a command, and give the view of what it printed."""

import os
import shlex
from pathlib import Path

import attrs

from capsule_core import Action, Caller, Effect, Engine, PayloadError, Result, option
from capsule_plugins._support.launching import command_argv
from capsule_plugins._support.processes import Finished, run_process
from capsule_plugins.commands.showing import Showing, check_profile, show


@attrs.frozen(kw_only=True)
class Run(Showing):
    """Run a command and show its output shortened.

    Without args, a command that is more than a program's name is run by the shell.
    """

    command: str = option("The program, or a shell line.", positional=True, example="git --version")
    args: tuple[str, ...] = option("Arguments, passed on untouched.", default=(), positional=True)
    cwd: str | None = option("The folder to run in.", default=None)
    timeout_ms: int = option("When to stop it. Output so far is kept.", default=30_000, minimum=100, maximum=3_600_000)
    max_output_bytes: int = option("Output at which to stop it.", default=32 * 2**20, minimum=1)

    def __attrs_post_init__(self) -> None:
        if not self.command.strip():
            raise ValueError("command is empty")
        if "\0" in "".join((self.command, *self.args, self.cwd or "")):
            raise ValueError("no command can take a NUL character; write it as an escape that the program reads")

    @property
    def line(self) -> str:
        """The command as a shell would be given it."""
        return shlex.join([self.command, *self.args]) if self.args else self.command


def run(payload: Run, engine: Engine, caller: Caller) -> Result:
    check_profile(payload.profile, engine)
    cwd = working_folder(payload.cwd, caller)
    with launch(payload, caller) as finished:
        return report(finished, payload, engine, caller, command=payload.line, cwd=cwd)


def launch(payload: Run, caller: Caller) -> Finished:
    cwd = working_folder(payload.cwd, caller)
    require_command(payload.line, cwd, caller)
    return run_process(
        command_argv(payload.command, payload.args, cwd=cwd),
        cwd=cwd,
        timeout=payload.timeout_ms / 1000,
        cancelled=caller.cancelled,
        max_bytes=payload.max_output_bytes,
    )


def require_command(line: str, cwd: Path, caller: Caller) -> None:
    """Raise unless the host would run *line* in *cwd*, against which its rules read the paths in the line."""
    elsewhere = [] if cwd == caller.cwd else [f"cd {shlex.quote(str(cwd))} && {line}"]
    caller.require(Effect.EXECUTE, line, *elsewhere)


def working_folder(cwd: str | None, caller: Caller) -> Path:
    folder = caller.cwd / os.path.expanduser(cwd or "")  # noqa: PTH111
    if not os.path.isdir(folder):  # noqa: PTH112
        raise PayloadError(f"cwd {str(folder)[:200]} is not a folder, so nothing was run. Correct it or leave it out.")
    return folder


def report(finished: Finished, showing: Showing, engine: Engine, caller: Caller, *, command: str, cwd: Path) -> Result:
    """Give the view of a finished process, with its status and the reason if it was stopped."""
    result = show(
        finished.output,
        showing,
        engine,
        caller,
        command=command,
        cwd=cwd,
        exit_code=finished.exit_code,
        note=_note(finished),
    )
    facts = {"elapsed_ms": finished.elapsed_ms, "timed_out": finished.timed_out, "stopped": finished.stopped}
    return attrs.evolve(result, data={**result.data, **facts})


def _note(finished: Finished) -> str:
    if finished.timed_out:
        return "timed out, output is partial; raise timeout_ms"
    if finished.stopped == "output limit":
        return "stopped, output is partial; raise max_output_bytes"
    if finished.left_children:
        return "its background processes were ended; redirect their output to keep them"
    return finished.stopped or ""


ACTION = Action("run", Run, run, effects=Effect.EXECUTE, group="Output")
