"""Choose which lines of an output are shown: by a filter, or by the profiles."""

from collections.abc import Callable, Sequence

from capsule_core._internal.views.capture import Capture
from capsule_core._internal.views.selection import Profile, Selection


def select(
    capture: Capture,
    *,
    profiles: Sequence[Profile],
    find_filter: Callable[[Capture], tuple[str, Selection] | None],
    asked: str,
    lossless: bool,
) -> tuple[str, Selection]:
    """Give the selection for an output, and the name of the filter or profile that made it.

    *profiles* are in order of priority, and *asked* is the name of the one that the caller asked for, if any.
    """
    named = next((profile for profile in profiles if profile.name == asked), None)
    if named and (selection := (named.on_request or named.select)(capture)):
        return named.name, selection
    if lossless:
        return "layout", Selection()
    if filtered := find_filter(capture):
        return f"filter {filtered[0]}", filtered[1]
    for profile in profiles:
        if selection := profile.select(capture):
            return profile.name, selection
    return "layout", Selection()
