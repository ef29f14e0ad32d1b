"""The code actions: symbols by name, their uses, and the code that a task needs."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from capsule_core import Action, Effect, hookimpl

if TYPE_CHECKING:
    from collections.abc import Callable

    from capsule_core import Caller, Engine, Result
    from capsule_core.plugin import SettingsSection, StateArea
    from capsule_plugins.project.language import Language


def _has_extra() -> bool:
    from capsule_plugins.kit import extras

    return extras.is_installed("project")


def _lazily(action: str, target: str) -> Callable[[Any, Engine, Caller], Result]:
    """Give the function `MODULE:NAME`. Its module needs the extra, and is imported at the first call."""

    def run(payload: Any, engine: Engine, caller: Caller) -> Result:
        import pkgutil

        from capsule_plugins.kit import extras

        extras.require("project", action)
        result: Result = pkgutil.resolve_name(f"{__package__}.{target}")(payload, engine, caller)
        return result

    return run


@hookimpl
def capsule_actions() -> list[Action]:
    from capsule_plugins.project.impact.payload import TestsCall
    from capsule_plugins.project.lookup.payloads import Outline, Read, Rename, Uses
    from capsule_plugins.project.payload import Find, ProjectCall

    def code(name: str, payload: type, target: str, **effects: Any) -> Action:
        return Action(
            name, payload, _lazily(name, target), group="Code", heavy=True, is_available=_has_extra, **effects
        )

    return [
        code("read", Read, "lookup.read:read"),
        code("outline", Outline, "lookup.outline:outline"),
        code("uses", Uses, "lookup.uses:uses"),
        code("find", Find, "operations:find"),
        code("tests", TestsCall, "impact.listing:run"),
        code(
            "rename",
            Rename,
            "lookup.rename:rename",
            effects=Effect.READ | Effect.WRITE | Effect.EXECUTE,
            effects_of=lambda payload: payload.effects,
        ),
        code(
            "project",
            ProjectCall,
            "operations:project",
            effects=Effect.READ | Effect.WRITE,
            # Limits of the caller's own can remove indexes that the settings would keep.
            effects_of=lambda payload: Effect.WRITE if payload.limits else Effect.READ,
        ),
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


@hookimpl
def capsule_syntax_errors(path: str, source: bytes, engine: Engine) -> list[int] | None:
    from capsule_plugins.kit import extras

    if not extras.is_installed("project"):
        return None
    from capsule_plugins.project.syntax_errors import error_lines

    return error_lines(path, source, engine)
