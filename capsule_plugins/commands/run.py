"""The `run` action: run a command, and give the view of what it printed."""

import io
import os
import shlex
from pathlib import Path
from typing import IO

import attrs

from capsule_core import Action, Caller, Effect, Engine, PayloadError, Result, View, option
from capsule_plugins.kit.formatting import with_footer
from capsule_plugins.kit.launching import command_argv
from capsule_plugins.kit.processes import Finished, run_process

_RAW_PROFILES = ("raw", "benchmark", "exact", "full", "verbatim")
_FAMILIES = "diff git git-log test diagnostic build listing grep log env network table deps count generic"
"""Kinds of output that a call may name whether or not a profile has that name."""


@attrs.frozen(kw_only=True)
class ViewOptions:
    """The fields of a payload that say how its output is shown."""

    query: str = option("What you are looking for; such lines are kept.", default="")
    profile: str = option("A profile's name, or raw for all of the output.", default="auto")
    max_chars: int | None = option("Longest view. Without it only known noise is left out.", default=None, minimum=100)
    passthrough_chars: int | None = option("Output up to this size comes as it is.", default=None, minimum=0)
    force_refresh: bool = option("Repeat even what you were shown earlier.", default=False)


def check_profile(name: str, engine: Engine) -> None:
    """Refuse a mistyped profile before anything has run."""
    if name.lower() in ("auto", *_RAW_PROFILES, *_FAMILIES.split()):
        return
    if name.lower() not in (known := sorted({profile.name for profile in engine.profiles})):
        raise PayloadError(f"There is no profile {name[:60]!r}. Use auto, raw or one of: {', '.join(known)}.")


def show(
    output: bytes | IO[bytes],
    options: ViewOptions,
    engine: Engine,
    caller: Caller,
    *,
    command: str,
    cwd: Path,
    exit_code: int | None,
    note: str = "",
) -> Result:
    """Give the view of *output*. Its text always states a known status, which has no other way to a model."""
    small = options.passthrough_chars is not None and _size(output) <= options.passthrough_chars
    view = engine.reduce(
        output,
        command=command,
        exit_code=exit_code,
        cwd=cwd,
        reader=None if options.force_refresh else caller.reader,
        host=caller.host,
        query=options.query,
        profile="raw" if small else options.profile,
        max_chars=options.max_chars,
    )
    data = {"output": view.text, "exit_code": exit_code, **describe(view, output)}
    if exit_code is None:
        text = view.text
    elif view.shortened:
        text = with_status(view.body + "\n", exit_code, note, f"capsule expand {view.capsule_id}")
    else:
        text = with_status(view.text, exit_code, note)
    return Result(text, data=data, exit_code=exit_code or 0, capsule_id=view.capsule_id)


def describe(view: View, original: bytes | IO[bytes]) -> dict[str, object]:
    """Give the fields that JSON results have about a view."""
    return {
        "route": "compressed" if view.shortened else "passthrough",
        "profile": view.receipt.profile if view.receipt else "",
        "capsule_id": view.capsule_id,
        "original_bytes": _size(original),
    }


def _size(output: bytes | IO[bytes]) -> int:
    return len(output) if isinstance(output, bytes) else output.seek(0, io.SEEK_END)


def with_status(text: str, exit_code: int, *notes: str | None) -> str:
    """Add a last line that gives the exit status and *notes*."""
    return with_footer(text, f"[{'; '.join(filter(None, [f'exit {exit_code}', *notes]))}]")


@attrs.frozen(kw_only=True)
class Run(ViewOptions):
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
    """Run the command, and give its view with its status."""
    check_profile(payload.profile, engine)
    cwd = working_folder(payload.cwd, caller)
    with launch(payload, caller) as finished:
        return report(finished, payload, engine, caller, command=payload.line, cwd=cwd)


def launch(payload: Run, caller: Caller) -> Finished:
    """Run the command to its end, if the host permits it."""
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
    """Resolve a payload's `cwd` against the caller's, or refuse one that is no folder."""
    folder = caller.cwd / os.path.expanduser(cwd or "")  # noqa: PTH111
    if not os.path.isdir(folder):  # noqa: PTH112
        raise PayloadError(f"cwd {str(folder)[:200]} is not a folder, so nothing was run. Correct it or leave it out.")
    return folder


def report(
    finished: Finished, options: ViewOptions, engine: Engine, caller: Caller, *, command: str, cwd: Path
) -> Result:
    """Give the view of a finished process, with its status and the reason if it was stopped."""
    result = show(
        finished.output,
        options,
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
