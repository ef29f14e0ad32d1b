"""The commands that are about Capsule itself."""

from __future__ import annotations

import importlib
from typing import Any

from capsule_core import Command, hookimpl


def _command(name: str, summary: str, module: str) -> Command:
    def load() -> Any:
        return getattr(importlib.import_module(f"capsule_cli.{module}"), name)

    return Command(name, summary, load, "Set-up")


@hookimpl
def capsule_commands() -> list[Command]:
    return [
        _command("off", "Leave all output alone, until `capsule on`.", "switches"),
        _command("on", "Shorten output again.", "switches"),
        _command("exclude", "Leave a project's or a command's output alone.", "switches"),
        _command("plugins", "List the plugins and what each adds.", "about"),
        _command("completion", "Print the script that completes commands in a shell.", "about"),
    ]
