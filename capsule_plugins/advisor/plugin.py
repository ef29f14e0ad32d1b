"""The advisor's hooks."""

from __future__ import annotations

from typing import TYPE_CHECKING

from capsule_core import Reader, hookimpl
from capsule_core.plugin import Check, ViewLimit

if TYPE_CHECKING:
    from collections.abc import Iterable

    from capsule_core import Action, Caller, Capture, Engine
    from capsule_core.budget import Budget, Situation
    from capsule_core.events import Event, Reply
    from capsule_core.plugin import SettingsSection, StateArea


@hookimpl
def capsule_event(event: Event, engine: Engine) -> Reply | None:
    from capsule_plugins.advisor import events

    return events.handle(event, engine)


@hookimpl
def capsule_budget(situation: Situation, engine: Engine) -> Budget:
    from capsule_plugins.advisor import contract

    return contract.own_budget(situation, engine)


@hookimpl
def capsule_view_limit(capture: Capture, engine: Engine) -> ViewLimit | None:
    from capsule_plugins.advisor import polls, signals

    # The user's wish for raw output holds for the task's subagents too.
    if capture.reader and signals.read("raw", Reader(capture.reader.session), engine):
        return ViewLimit(raw=True)
    return ViewLimit(repeats="poll") if polls.repeats_last(capture, engine) else None


@hookimpl
def capsule_actions() -> Iterable[Action]:
    from capsule_plugins.advisor import action

    return [action.ACTION]


@hookimpl
def capsule_settings() -> Iterable[type[SettingsSection]]:
    from capsule_plugins.advisor.settings import AdvisorSettings

    return [AdvisorSettings]


@hookimpl
def capsule_checks(engine: Engine, caller: Caller) -> Iterable[Check]:
    from capsule_plugins.advisor import contract

    return [Check("advisor", contract.describe_rules(caller.cwd, engine))]


@hookimpl
def capsule_state_areas() -> Iterable[StateArea]:
    from capsule_plugins.advisor import database, signals

    return [database.RECORDS, database.COUNTERS, signals.AREA]
