"""The server's commands, settings and `doctor` check."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from capsule_core import hookimpl
from capsule_core.plugin import Command

if TYPE_CHECKING:
    from capsule_core import Engine
    from capsule_core.plugin import Check, SettingsSection


@hookimpl
def capsule_commands() -> list[Command]:
    def module() -> Any:
        return importlib.import_module("capsule_mcp.cli")

    return [
        Command("mcp", "Serve Capsule's tools over stdio.", lambda: module().mcp, "Set-up"),
        Command("call", "Print what the MCP tool would return for a call.", lambda: module().call, "Set-up"),
    ]


@hookimpl
def capsule_settings() -> list[type[SettingsSection]]:
    from capsule_mcp.settings import McpSettings

    return [McpSettings]


@hookimpl
def capsule_checks(engine: Engine) -> list[Check]:
    from capsule_mcp.probe import check_server

    return [check_server(engine)]
