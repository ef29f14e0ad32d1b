"""Registers `index`, `search`, `remember` and `fetch`, and gives a new conversation its project's notes."""

from __future__ import annotations

from typing import TYPE_CHECKING

from capsule_core import hookimpl
from capsule_core.events import Reply, Start

if TYPE_CHECKING:
    from collections.abc import Iterable
    from pathlib import Path

    from capsule_core import Action, Engine
    from capsule_core.events import Event
    from capsule_core.plugin import SettingsSection, StateArea


@hookimpl
def capsule_actions() -> Iterable[Action]:
    from capsule_plugins.knowledge.actions import ACTIONS

    return ACTIONS


@hookimpl
def capsule_settings() -> Iterable[type[SettingsSection]]:
    from capsule_plugins.knowledge.settings import FetchSettings, IndexSettings

    return [IndexSettings, FetchSettings]


@hookimpl
def capsule_event(event: Event, engine: Engine) -> Reply | None:
    # A conversation that is resumed, forked or compacted has had the notes already.
    is_new = isinstance(event, Start) and event.source in ("startup", "clear")
    if not (is_new and (engine.state.path / "knowledge").exists()):
        return None
    from capsule_plugins.knowledge.recall import recall

    return Reply(context=recall(engine))


@hookimpl
def capsule_state_areas() -> Iterable[StateArea]:
    from capsule_plugins.knowledge import upkeep

    return upkeep.AREAS


@hookimpl
def capsule_unclaimed_ids(project: Path, engine: Engine) -> list[str]:
    if not (engine.state.path / "knowledge").exists():
        return []
    from capsule_plugins.knowledge import upkeep

    return upkeep.indexed_ids(project, engine)
