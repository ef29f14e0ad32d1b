"""The accounts and the history audit."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from capsule_core import Command, hookimpl

if TYPE_CHECKING:
    from capsule_core import Action, Check, Engine, Receipt, SettingsSection


@hookimpl
def capsule_receipt(receipt: Receipt, engine: Engine) -> None:
    from capsule_plugins.usage import database

    database.record(receipt, engine)


@hookimpl
def capsule_actions() -> list[Action]:
    from capsule_plugins.usage import gain, insight

    return [gain.STATS, gain.GAIN, insight.ACTION]


@hookimpl
def capsule_commands() -> list[Command]:
    def module() -> Any:
        return importlib.import_module("capsule_plugins.usage.cli")

    return [
        Command("audit", "Find where the tokens went in your agents' logs.", lambda: module().audit, "Measuring"),
        Command(
            "explain", "Show an original beside its view, and what hid what.", lambda: module().explain, "Measuring"
        ),
    ]


@hookimpl
def capsule_settings() -> list[type[SettingsSection]]:
    from capsule_plugins.usage.database import AccountsSettings

    return [AccountsSettings]


@hookimpl
def capsule_checks(engine: Engine, repair: bool) -> list[Check]:
    from capsule_plugins.usage import database

    return [database.check(engine, repair=repair)]


@hookimpl
def capsule_purge(scope: str, engine: Engine) -> str | None:
    from capsule_plugins.usage import database

    return database.purge(engine) if scope == "history" else None


@hookimpl
def capsule_maintain(engine: Engine) -> None:
    from capsule_plugins.usage import database

    database.condense(engine)
