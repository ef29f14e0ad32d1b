"""Hooks of the actions that read, edit and compare files."""

from __future__ import annotations

from typing import TYPE_CHECKING

from capsule_core import hookimpl

if TYPE_CHECKING:
    from collections.abc import Iterable
    from pathlib import Path

    from capsule_core import Action, Engine
    from capsule_core.events import Event
    from capsule_core.plugin import StateArea


@hookimpl
def capsule_actions() -> Iterable[Action]:
    from capsule_plugins.files.actions import ACTIONS

    return ACTIONS


@hookimpl
def capsule_event(event: Event, engine: Engine) -> None:
    """Roll back an edit that a power cut interrupted, before a conversation starts on it."""
    from capsule_core.events import Start

    if isinstance(event, Start) and any((engine.state.path / "edits/pending").glob("tx_*")):
        from capsule_plugins.files import journal

        journal.recover(engine.state)


@hookimpl
def capsule_state_areas() -> list[StateArea]:
    from capsule_plugins.files import journal

    return [journal.AREA]


@hookimpl
def capsule_unclaimed_ids(project: Path, engine: Engine) -> list[str]:
    from capsule_plugins.files import journal

    return journal.version_ids(project, engine.state)
