"""The `project` action: the code that a task needs, from an index that follows the files."""

from __future__ import annotations

from typing import TYPE_CHECKING

from capsule_core import Action, Effect, hookimpl

if TYPE_CHECKING:
    from capsule_core import Caller, Engine, Result
    from capsule_core.plugin import SettingsSection, StateArea
    from capsule_plugins.project.impact.payload import TestsCall
    from capsule_plugins.project.language import Language
    from capsule_plugins.project.payload import ProjectCall


def _run(payload: ProjectCall, engine: Engine, caller: Caller) -> Result:
    from capsule_plugins.kit import extras

    extras.require("project", "project")
    from capsule_plugins.project.operations import run

    return run(payload, engine, caller)


def _tests(payload: TestsCall, engine: Engine, caller: Caller) -> Result:
    from capsule_plugins.kit import extras

    extras.require("project", "tests")
    from capsule_plugins.project.impact.listing import run

    return run(payload, engine, caller)


@hookimpl
def capsule_actions() -> list[Action]:
    from capsule_plugins.project.impact.payload import TestsCall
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
        ),
        Action("tests", TestsCall, _tests, group="Code", heavy=True),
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
def capsule_hookspecs() -> object:
    from capsule_plugins.project import hookspecs

    return hookspecs


@hookimpl
def capsule_state_areas() -> list[StateArea]:
    from capsule_plugins.project.index import cache

    return [cache.AREA]
