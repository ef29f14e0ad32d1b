"""The commands and hooks that serve every host."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from capsule_core import hookimpl
from capsule_core.hookspecs import McpClient
from capsule_core.plugin import Command, StateArea
from capsule_plugins.kit.hosts import hosts_of, sessions
from capsule_plugins.kit.hosts.host import STANDING_TOKENS

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable

    from capsule_core import Caller, Engine
    from capsule_core.logs import LogFormat
    from capsule_core.plugin import Check, SettingsSection


@hookimpl
def capsule_commands() -> list[Command]:
    def install() -> object:
        from capsule_plugins.hosts.install import install

        return install

    def uninstall() -> object:
        from capsule_plugins.hosts.install import uninstall

        return uninstall

    def hook() -> object:
        from capsule_plugins.hosts.hook import answer_cold

        return answer_cold

    return [
        Command("install", "Set Capsule up in a coding agent.", install, "Set-up"),
        Command("uninstall", "Undo `capsule install`.", uninstall, "Set-up"),
        Command("hook", "Answer one of a host's hook events.", hook, "Set-up"),
    ]


@hookimpl
def capsule_host_call(
    arguments: dict[str, Any], meta: dict[str, Any], engine: Engine, afterwards: list[Callable[[], None]]
) -> str | None:
    from capsule_plugins.hosts.hook import answer_warm

    return answer_warm(arguments, meta, engine, afterwards)


@hookimpl
def capsule_host_caller(meta: dict[str, Any], client: str, engine: Engine, preapproved: bool) -> Caller | None:
    for host in hosts_of(engine):
        if client.startswith(host.mcp_client) if host.mcp_client else engine.environ.get("CAPSULE_HOST") == host.name:
            return host.caller(meta, preapproved=preapproved)
    return None


@hookimpl
def capsule_mcp_clients(engine: Engine) -> list[McpClient]:
    from capsule_plugins.kit.hosts.footer import shell_word

    return [
        McpClient(
            host.mcp_client,
            host.mcp_capabilities,
            lists_hook_tool=host.lists_hook_tool,
            defers_tools=host.defers_tools,
            shell_word=shell_word(host),
            standing_tokens=STANDING_TOKENS,
        )
        for host in hosts_of(engine)
        if host.mcp_client or engine.environ.get("CAPSULE_HOST") == host.name
    ]


@hookimpl
def capsule_shell_project(engine: Engine) -> Path | None:
    projects = [project for host in hosts_of(engine) if (project := host.shell_project())]
    # One host may run in another's shell. A session's record counts before the mere working folder.
    return min(projects, key=lambda project: project == engine.project, default=None)


@hookimpl
def capsule_log_formats(engine: Engine) -> Iterable[LogFormat]:
    return [logs for host in hosts_of(engine) if (logs := host.logs())]


@hookimpl
def capsule_settings() -> list[type[SettingsSection]]:
    from capsule_plugins.kit.hosts.settings import HostSettings

    return [HostSettings]


@hookimpl
def capsule_checks(engine: Engine, caller: Caller) -> Iterable[Check]:
    from capsule_plugins.hosts.checks import check_host

    return [check for host in hosts_of(engine) for check in check_host(host, caller.cwd)]


@hookimpl
def capsule_state_areas() -> list[StateArea]:
    from capsule_plugins.kit.hosts import tickets

    def purge(engine: Engine) -> bool:
        tickets.sweep(engine, older_than=0)
        # A running session's record is what keeps it to its project.
        sessions.sweep(engine, older_than=sessions.ACTIVE_SECONDS)
        return (engine.state.path / "hosts").exists()

    return [
        StateArea(name="the hosts' tickets", scopes=("hooks",), maintain=tickets.sweep, purge=purge),
        StateArea(
            name="the marks of sessions", scopes=("hooks",), files="hosts/modules/*", days=0, maintain=sessions.sweep
        ),
    ]
