"""Find the command that the arguments name, and run it. Hooks start here, so little is imported."""

import contextlib
import io
import os
import sqlite3
import sys
from collections.abc import Sequence
from pathlib import Path

from capsule_core import CapsuleError, Engine
from capsule_core.plugin import Command, SettingsError

_INTERRUPTED = 130
_BROKEN_PIPE = 141
_CARRY_OUTPUT = ("hook", "pipe", "run")
"""These carry another program's output, which has to get through whatever is wrong with Capsule."""


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command line, and give its exit status."""
    args = _without_byte_order_marks(list(sys.argv[1:] if argv is None else argv))
    sys.stdout = sys.stdout or Path(os.devnull).open("w")  # noqa: SIM115 - after `>&-` a command still has to run
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        status = _dispatch(args)
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # Or Python's last flush would complain too.
        return _BROKEN_PIPE
    except (CapsuleError, OSError, sqlite3.Error) as error:
        print(f"capsule: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return _INTERRUPTED
    return status


def _without_byte_order_marks(args: list[str]) -> list[str]:
    """Drop the mark that an argument has if it was read from a file. Another program's arguments stay as they are."""
    if args and args[0] in _CARRY_OUTPUT:
        return args
    end = args.index("--") if "--" in args else len(args)
    return [*(arg.removeprefix("\ufeff") for arg in args[:end]), *args[end:]]


def _dispatch(args: list[str]) -> int:
    with contextlib.redirect_stdout(sys.stderr):
        engine = _engine(args)
        if args[:1] not in (["hook"], ["mcp"]) and (
            project := engine.plugins.hook.capsule_shell_project(engine=engine)
        ):
            engine = engine.within(project)
        commands: list[Command] = engine.plugins.gather("capsule_commands")
        chosen = _choose(commands, args, engine)
        loaded = chosen.load() if chosen else None
    if loaded is not None and not hasattr(loaded, "make_context"):
        return int(loaded(args[1:], engine))
    from capsule_cli.group import run_group

    return run_group(args, engine, commands, {chosen.name: loaded} if chosen else {})


def _engine(args: list[str]) -> Engine:
    try:
        return Engine()
    except SettingsError as error:
        if not args or args[0] not in _CARRY_OUTPUT:
            raise
        print(f"capsule: {error}", file=sys.stderr)
        return Engine(Path(os.devnull, "state"))  # Nothing can be stored there, so nothing is shortened.


def _choose(commands: list[Command], args: list[str], engine: Engine) -> Command | None:
    """Give the plugin's command that claims these arguments, or else the one of that name that needs no claim."""
    named = [command for command in commands if [command.name] == args[:1]]
    for command in named:
        try:
            if command.claims and command.claims(args[1:], engine):
                return command
        except Exception as error:
            engine.state.log_error(f"command {command.name}", error)
    return next((command for command in named if not command.claims), None)
