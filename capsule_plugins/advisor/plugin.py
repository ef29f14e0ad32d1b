"""The advisor's hooks."""

from __future__ import annotations

import math
import time
from typing import TYPE_CHECKING

from capsule_core import Check, Reader, ViewLimit, hookimpl

if TYPE_CHECKING:
    from collections.abc import Iterable

    from capsule_core import Action, Caller, Capture, Engine, Profile, SettingsSection
    from capsule_core.budget import Budget, Situation
    from capsule_core.events import Event, Reply

# As long as a task can last, and as a ledger's ids are pinned.
_KEPT_SECONDS = 7 * 86_400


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
    from capsule_plugins.advisor import signals

    # The user's wish for raw output holds for the task's subagents too.
    if capture.reader and signals.read("raw", Reader(capture.reader.session), engine):
        return ViewLimit(raw=True)
    return None


@hookimpl
def capsule_profiles(engine: Engine) -> Iterable[Profile]:
    from capsule_plugins.advisor import polls

    return [polls.profile(engine)]


@hookimpl
def capsule_actions() -> Iterable[Action]:
    from capsule_plugins.advisor import action

    return [action.ACTION]


@hookimpl
def capsule_settings() -> Iterable[type[SettingsSection]]:
    from capsule_plugins.advisor.settings import AdvisorSettings

    return [AdvisorSettings]


@hookimpl
def capsule_checks(engine: Engine, caller: Caller, repair: bool) -> Iterable[Check]:
    from capsule_plugins.advisor import contract, database

    if problem := database.damage(engine):
        if not repair:
            fix = "Run `capsule doctor --repair`. It starts task state afresh, and touches no capsule."
            return [Check("advisor", f"{engine.state.path / database.DATABASE} cannot be used: {problem}", fix)]
        engine.state.remove_database(database.DATABASE)
    return [Check("advisor", contract.describe_rules(caller.cwd, engine))]


@hookimpl
def capsule_purge(scope: str, engine: Engine) -> str | None:
    from capsule_plugins.advisor import database, signals

    if scope not in ("hooks", "history") or not database.exists(engine):
        return None
    if database.damage(engine):
        engine.state.remove_database(database.DATABASE)
    if scope == "history":
        database.delete_counters(engine)
        return "the advisor's counters"
    database.delete_records(engine)
    signals.delete_older(engine, before=math.inf)
    return "tasks and ledgers"


@hookimpl
def capsule_maintain(engine: Engine) -> None:
    from capsule_plugins.advisor import database, signals

    if database.exists(engine):
        database.delete_idle_readers(engine, before=time.time() - _KEPT_SECONDS)
        signals.delete_older(engine, before=time.time() - _KEPT_SECONDS)
