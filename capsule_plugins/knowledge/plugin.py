"""Registers `index`, `search`, `remember` and `fetch`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from capsule_core import hookimpl

if TYPE_CHECKING:
    from collections.abc import Iterable
    from pathlib import Path

    from capsule_core import Action, Check, Engine, SettingsSection


@hookimpl
def capsule_actions() -> Iterable[Action]:
    from capsule_plugins.knowledge.actions import ACTIONS

    return ACTIONS


@hookimpl
def capsule_settings() -> Iterable[type[SettingsSection]]:
    from capsule_plugins.knowledge.settings import FetchSettings, IndexSettings

    return [IndexSettings, FetchSettings]


@hookimpl
def capsule_checks(engine: Engine, repair: bool) -> Iterable[Check]:
    from capsule_plugins.knowledge import upkeep

    return upkeep.checks(engine, repair)


@hookimpl
def capsule_purge(scope: str, engine: Engine) -> str | None:
    from capsule_plugins.knowledge import upkeep

    return upkeep.purge(scope, engine)


@hookimpl
def capsule_maintain(engine: Engine) -> None:
    if (engine.state.path / "knowledge").exists():
        from capsule_plugins.knowledge import upkeep

        upkeep.maintain(engine)


@hookimpl
def capsule_stored_by(capsule_id: str, project: Path, engine: Engine) -> bool:
    if not (engine.state.path / "knowledge").exists():
        return False
    from capsule_plugins.knowledge import upkeep

    return upkeep.is_indexed(capsule_id, project, engine)
