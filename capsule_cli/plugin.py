"""The commands that are about Capsule itself."""

from __future__ import annotations

from typing import TYPE_CHECKING

from capsule_core import hookimpl
from capsule_core.plugin import Command

if TYPE_CHECKING:
    from collections.abc import Callable

    import click

    from capsule_core import Engine


@hookimpl
def capsule_commands() -> list[Command]:
    def own(name: str, summary: str) -> Command:
        return Command(name, summary, lambda: _commands()[name], "Set-up")

    return [
        own("config", "List, read and change the settings."),
        own("off", "Leave all output alone, until `capsule on`."),
        own("on", "Shorten output again."),
        own("exclude", "Leave a project's or a command's output alone."),
        own("plugins", "List the plugins and what each adds."),
        own("completion", "Print the script that completes commands in a shell."),
        Command("show", "", _show_as_expand, claims=_names_stored_output),
    ]


def _commands() -> dict[str | None, click.Command]:
    from capsule_cli.about import completion, plugins
    from capsule_cli.settings import config, exclude, off, on

    return {command.name: command for command in (config, off, on, exclude, plugins, completion)}


def _names_stored_output(args: list[str], engine: Engine) -> bool:
    return any(arg.strip().lower().startswith("cap_") for arg in args)


def _show_as_expand() -> Callable[[list[str], Engine], int]:
    from capsule_cli.group import run_group

    return lambda args, engine: run_group(["expand", *args], engine, [], {})
