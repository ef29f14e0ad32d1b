"""Register the built-in profiles and rules."""

from __future__ import annotations

from typing import TYPE_CHECKING

from capsule_core import hookimpl
from capsule_core.plugin import ViewLimit
from capsule_plugins.profiles.benchmarks import is_benchmark

if TYPE_CHECKING:
    from capsule_core import Capture, Engine, Profile
    from capsule_core.rules import Rule


@hookimpl
def capsule_profiles() -> list[Profile]:
    from capsule_plugins.profiles import registry

    return registry.profiles()


@hookimpl
def capsule_rules(engine: Engine) -> list[Rule]:
    from capsule_plugins.profiles import registry

    return registry.rules(engine.state)


@hookimpl
def capsule_view_limit(capture: Capture) -> ViewLimit | None:
    return ViewLimit(raw=True) if any(map(is_benchmark, capture.invocations)) else None


@hookimpl
def capsule_test_outcome(capture: Capture) -> str | None:
    if "other" not in capture.kinds:
        return None
    from capsule_plugins.profiles.runners.verdict import verdict

    return verdict(capture.lines)
