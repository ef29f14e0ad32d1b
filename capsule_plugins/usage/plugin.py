"""The usage plugin's hooks."""

from __future__ import annotations

from typing import TYPE_CHECKING

from capsule_core import hookimpl
from capsule_core.events import Event, Prompt, Stop
from capsule_core.plugin import Command

if TYPE_CHECKING:
    from pathlib import Path

    import click

    from capsule_core import Action, Engine
    from capsule_core.plugin import Receipt, SettingsSection, StateArea


@hookimpl
def capsule_receipt(receipt: Receipt, engine: Engine) -> None:
    from capsule_plugins.usage import database

    database.record(receipt, engine)
    if receipt.kind != "pass":
        from capsule_plugins.usage import bills

        bills.record(receipt, engine)


@hookimpl
def capsule_event(event: Event, engine: Engine) -> None:
    if isinstance(event, (Prompt, Stop)):
        from capsule_plugins.usage import bills

        bills.follow(event, engine)


@hookimpl
def capsule_last_id(engine: Engine) -> str | None:
    from capsule_plugins.usage import database

    return database.last_id(engine)


@hookimpl
def capsule_actions() -> list[Action]:
    from capsule_plugins.usage import gain, insight, saving

    return [gain.STATS, gain.GAIN, insight.ACTION, saving.ACTION]


@hookimpl
def capsule_commands() -> list[Command]:
    def audit() -> click.Command:
        from capsule_plugins.usage.audit.cli import audit

        return audit

    def explain() -> click.Command:
        from capsule_plugins.usage.explain import explain

        return explain

    return [
        Command("audit", "Find where the tokens went in your agents' logs.", audit, "Measuring"),
        Command("explain", "Show what a view left out, and why.", explain, "Measuring"),
    ]


@hookimpl
def capsule_unclaimed_ids(project: Path, engine: Engine) -> set[str]:
    from capsule_plugins.usage import database

    return database.viewed_ids(project, engine)


@hookimpl
def capsule_settings() -> list[type[SettingsSection]]:
    from capsule_plugins.usage.database import AccountsSettings

    return [AccountsSettings]


@hookimpl
def capsule_state_areas() -> list[StateArea]:
    from capsule_plugins.usage import bills, database

    return [database.AREA, bills.AREA]
