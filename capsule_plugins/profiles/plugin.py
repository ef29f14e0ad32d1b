"""Registers the built-in profiles."""

from __future__ import annotations

from typing import TYPE_CHECKING

from capsule_core import hookimpl

if TYPE_CHECKING:
    from capsule_core import Capture, Profile


@hookimpl
def capsule_profiles() -> list[Profile]:
    from capsule_plugins.profiles import dispatch

    return dispatch.profiles()


@hookimpl
def capsule_test_outcome(capture: Capture) -> str | None:
    if "other" not in capture.kinds:
        return None
    from capsule_plugins.profiles import outcome

    return outcome.verdict(capture.lines)
