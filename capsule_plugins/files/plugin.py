"""Hooks of the `file` and `diff` actions."""

from __future__ import annotations

from typing import TYPE_CHECKING

from capsule_core import hookimpl

if TYPE_CHECKING:
    from collections.abc import Iterable
    from pathlib import Path

    from capsule_core import Action, Check, Engine
    from capsule_core.events import Event


@hookimpl
def capsule_actions() -> Iterable[Action]:
    from capsule_plugins.files.actions import ACTIONS

    return ACTIONS


@hookimpl
def capsule_event(event: Event, engine: Engine) -> None:
    """After a power cut, no conversation starts on a half-made edit."""
    from capsule_core.events import Start

    if isinstance(event, Start) and any((engine.state.path / "edits/pending").glob("tx_*")):
        from capsule_plugins.files import journal

        journal.recover(engine.state)


@hookimpl
def capsule_checks(engine: Engine, repair: bool) -> Iterable[Check]:
    from capsule_core import Check
    from capsule_plugins.files import journal

    if repair:
        journal.recover(engine.state)
    return [
        Check("edits", f"{record} records an unfinished edit", "Run `capsule doctor --repair` to roll it back.")
        for record in journal.pending(engine.state)
    ]


@hookimpl
def capsule_purge(scope: str, engine: Engine) -> str | None:
    from capsule_plugins._support.wording import counted
    from capsule_plugins.files import journal

    count = journal.forget(engine, older_than_days=0) if scope == "capsules" else 0
    return counted(count, "undo record") if count else None


@hookimpl
def capsule_maintain(engine: Engine) -> None:
    from capsule_plugins.files import journal

    journal.forget(engine, older_than_days=journal.UNDO_DAYS)


@hookimpl
def capsule_stored_by(capsule_id: str, project: Path, engine: Engine) -> bool:
    from capsule_plugins.files import journal

    return journal.holds_version(capsule_id, project, engine.state)
