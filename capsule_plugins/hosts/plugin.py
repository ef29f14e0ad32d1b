"""The hosts' hooks, commands, settings and checks."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from capsule_core import Command, hookimpl

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from pathlib import Path

    from capsule_core import Caller, Check, Engine, SettingsSection
    from capsule_core.logs import LogFormat


@hookimpl
def capsule_commands() -> list[Command]:
    def lazily(module: str, name: str) -> Any:
        return lambda: getattr(importlib.import_module(f"capsule_plugins.hosts.{module}"), name)

    return [
        Command("install", "Set Capsule up in Codex or Claude Code.", lazily("setup.commands", "install"), "Set-up"),
        Command("uninstall", "Undo `capsule install`.", lazily("setup.commands", "uninstall"), "Set-up"),
        Command("hook", "Answer one of a host's hook events.", lazily("calls", "answer_cold"), "Set-up"),
    ]


@hookimpl
def capsule_host_call(
    arguments: dict[str, Any], meta: dict[str, Any], engine: Engine, afterwards: list[Callable[[], None]]
) -> str | None:
    from capsule_plugins.hosts.calls import answer_warm

    return answer_warm(arguments, meta, engine, afterwards)


@hookimpl
def capsule_host_caller(meta: dict[str, Any], client: str, engine: Engine, preapproved: bool) -> Caller | None:
    from capsule_plugins.hosts.calls import caller_of

    return caller_of(meta, client, engine, preapproved=preapproved)


@hookimpl
def capsule_host_answered(meta: dict[str, Any], text: str, engine: Engine) -> None:
    from capsule_plugins.hosts.calls import note_answer

    note_answer(meta, text, engine)


@hookimpl
def capsule_host_capabilities() -> list[str]:
    from capsule_plugins.hosts.codex.permissions import LAUNCHER, SANDBOX

    return [SANDBOX, LAUNCHER]


@hookimpl
def capsule_shell_project(engine: Engine) -> Path | None:
    if not any(name.endswith("_SESSION_ID") for name in engine.environ):
        return None
    from capsule_plugins.hosts.calls import project_of_shell

    return project_of_shell(engine)


@hookimpl
def capsule_log_formats(engine: Engine) -> Iterable[LogFormat]:
    from capsule_plugins.hosts.claude.logs import ClaudeLogs
    from capsule_plugins.hosts.codex.logs import CodexLogs

    return [ClaudeLogs(engine.environ), CodexLogs(engine.environ)]


@hookimpl
def capsule_settings() -> list[type[SettingsSection]]:
    from capsule_plugins.hosts.settings import HostSettings

    return [HostSettings]


@hookimpl
def capsule_checks(engine: Engine, caller: Caller) -> Iterable[Check]:
    from capsule_plugins.hosts.setup.checks import check_hosts

    return check_hosts(engine, caller.cwd)


@hookimpl
def capsule_maintain(engine: Engine) -> None:
    from capsule_plugins.hosts import sessions, tickets

    tickets.sweep(engine)
    sessions.sweep(engine)


@hookimpl
def capsule_purge(scope: str, engine: Engine) -> str | None:
    import shutil

    from capsule_plugins.hosts import sessions, tickets

    if scope != "hooks" or not (engine.state.path / "hosts").exists():
        return None
    tickets.sweep(engine, older_than=0)
    # A running session's record is what keeps it to its project.
    sessions.sweep(engine, older_than=sessions.ACTIVE_SECONDS)
    shutil.rmtree(engine.state.path / "hosts/modules", ignore_errors=True)
    return "the hosts' tickets"
