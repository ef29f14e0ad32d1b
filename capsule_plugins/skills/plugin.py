"""Registers `skills`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from capsule_core import hookimpl

if TYPE_CHECKING:
    from collections.abc import Iterable

    from capsule_core import Action, Caller, Engine
    from capsule_core.plugin import Check


@hookimpl
def capsule_actions() -> Iterable[Action]:
    from capsule_plugins.skills.action import ACTION

    return [ACTION]


@hookimpl
def capsule_checks(engine: Engine, caller: Caller) -> Iterable[Check]:
    from capsule_plugins.skills import results

    return [results.check(engine, caller)]
