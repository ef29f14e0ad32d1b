"""Running commands, and shortening what they print."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from capsule_core import Command, hookimpl

if TYPE_CHECKING:
    from collections.abc import Callable

    from capsule_core import Action, Engine, StateArea


@hookimpl
def capsule_actions() -> list[Action]:
    from capsule_plugins.commands import batch, flow, pipe, run
    from capsule_plugins.commands.execute import action as execute

    return [run.ACTION, pipe.ACTION, batch.ACTION, flow.ACTION, execute.ACTION]


@hookimpl
def capsule_state_areas() -> list[StateArea]:
    from capsule_plugins.commands.execute import jobs

    return [jobs.AREA]


@hookimpl
def capsule_commands() -> list[Command]:
    return [
        Command("run", "Run a command and print its output shortened.", _loader("cli", "run"), "Output"),
        Command("pipe", "Shorten the output that comes on stdin.", _loader("cli", "pipe"), "Output"),
        Command("run", "", _loader("printing", "run_plainly"), claims=_is_plain_run),
        Command("pipe", "", _loader("printing", "pipe_plainly"), claims=_is_plain_pipe),
    ]


def _loader(module: str, name: str) -> Callable[[], Any]:
    return lambda: getattr(importlib.import_module(f"capsule_plugins.commands.{module}"), name)


def _is_plain_run(args: list[str], engine: Engine) -> bool:
    return len(args) > 1 and args[0] == "--"


def _is_plain_pipe(args: list[str], engine: Engine) -> bool:
    return len(args) % 2 == 0 and all(
        name == "--command" or (name == "--exit-code" and value.isdecimal() and len(value) < 12)
        for name, value in zip(args[::2], args[1::2], strict=True)
    )
