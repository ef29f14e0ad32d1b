from __future__ import annotations

from typing import TYPE_CHECKING

from capsule_core import hookimpl

if TYPE_CHECKING:
    from collections.abc import Iterable

    from capsule_core import Action, Capture, Check, Engine, Profile, SettingsSection, ViewLimit
    from capsule_core.budget import Budget, Situation
    from capsule_core.events import Event, Reply


@hookimpl
def capsule_event(event: Event, engine: Engine) -> Reply | None:
    from capsule_plugins.advisor import conversation

    return conversation.follow(event, engine)


@hookimpl
def capsule_budget(situation: Situation, engine: Engine) -> Budget:
    from capsule_plugins.advisor import contract

    return contract.default_budget(situation, engine)


@hookimpl
def capsule_view_limit(capture: Capture, engine: Engine) -> ViewLimit | None:
    from capsule_plugins.advisor import signals

    return signals.view_limit(capture.reader, engine) if capture.reader else None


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
def capsule_checks(engine: Engine, repair: bool) -> Iterable[Check]:
    from capsule_plugins.advisor import upkeep

    return [upkeep.check(engine, repair)]


@hookimpl
def capsule_purge(scope: str, engine: Engine) -> str | None:
    from capsule_plugins.advisor import upkeep

    return upkeep.purge(scope, engine)


@hookimpl
def capsule_maintain(engine: Engine) -> None:
    from capsule_plugins.advisor import upkeep

    upkeep.drop_expired(engine)
