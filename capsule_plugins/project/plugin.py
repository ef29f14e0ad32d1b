"""The `project` action: the code that a task needs, from an index that follows the files."""

from __future__ import annotations

from typing import TYPE_CHECKING

from capsule_core import Action, Check, Effect, hookimpl

if TYPE_CHECKING:
    from capsule_core import Caller, Engine, Result, SettingsSection
    from capsule_plugins.project.language import Language
    from capsule_plugins.project.payload import ProjectCall


def _run(payload: ProjectCall, engine: Engine, caller: Caller) -> Result:
    from capsule_plugins._support import extras

    extras.require("project", "project")
    from capsule_plugins.project.operations import run

    return run(payload, engine, caller)


@hookimpl
def capsule_actions() -> list[Action]:
    from capsule_plugins.project.payload import ProjectCall

    return [
        Action(
            "project",
            ProjectCall,
            _run,
            effects=Effect.READ | Effect.WRITE,
            # Limits of the caller's own can remove indexes that the settings would keep.
            effects_of=lambda payload: Effect.WRITE if payload.limits else Effect.READ,
            group="Code",
            heavy=True,
        )
    ]


@hookimpl(optionalhook=True)
def capsule_languages() -> list[Language]:
    from capsule_plugins.project.languages import BUILT_IN

    return BUILT_IN


@hookimpl
def capsule_settings() -> list[type[SettingsSection]]:
    from capsule_plugins.project.settings import ProjectSettings

    return [ProjectSettings]


@hookimpl
def capsule_checks(engine: Engine) -> list[Check]:
    from capsule_plugins.project.index import cache

    stored = cache.reachable(engine)
    return [Check("project indexes", f"{len(stored)}, in {cache.size_text(stored)}")]


@hookimpl
def capsule_purge(scope: str, engine: Engine) -> str | None:
    from capsule_plugins.project.index import cache

    count = cache.purge(engine) if scope == "projects" else 0
    return f"{count} project index{'es' * (count != 1)}" if count else None


@hookimpl
def capsule_maintain(engine: Engine) -> None:
    from capsule_plugins.project.index import cache
    from capsule_plugins.project.settings import ProjectSettings

    cache.collect(cache.stored(engine.state), engine.state, engine.settings(ProjectSettings))
