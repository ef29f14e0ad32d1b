"""Choose which lines of an output are shown: by a filter, or by the profiles and rules together."""

from __future__ import annotations

from typing import TYPE_CHECKING

from capsule_core._internal.selection import Profile, Selection

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from capsule_core._internal.capture import Capture
    from capsule_core.rules import Rule


def select(
    capture: Capture,
    *,
    profiles: Sequence[Profile | Rule],
    find_filter: Callable[[Capture], tuple[str, Selection] | None],
    asked: str,
    lossless: bool,
) -> tuple[str, Selection]:
    """Give the selection for an output, and the name of the filter, profile or rule that made it.

    *profiles* are in order of priority, and *asked* is the name that the caller asked for, if any.
    """
    rules = [each for each in profiles if not isinstance(each, Profile)]
    named = [
        each._replace(select=each.on_request or each.select)
        for each in profiles
        if isinstance(each, Profile) and each.name == asked
    ]
    # Whichever name is asked for, all rules run: one output can come from several programs.
    is_known = named or any(asked == rule.name or asked in rule.aliases for rule in rules)
    if is_known and (combined := combine(capture, [*named, *rules], requested=True)):
        return asked, combined[1]
    if lossless:
        return "layout", Selection()
    if filtered := find_filter(capture):
        return f"filter {filtered[0]}", filtered[1]
    return combine(capture, profiles) or ("layout", Selection())


def combine(
    capture: Capture, profiles: Sequence[Profile | Rule], *, requested: bool = False
) -> tuple[str, Selection] | None:
    """Run profiles and rules in turn on one draft. Give the first name that decided anything, and the result."""
    # Most results are too small to get here, and a cold hook pays for each import.
    from capsule_core.rules import Draft

    draft: Draft | None = None
    names: list[str] = []
    sole: Selection | None = None
    for each in profiles:
        if not isinstance(each, Profile):
            if requested or each.when(capture):
                draft = draft or Draft(capture, requested=requested)
                if draft.run(each):
                    names.append(each.name)
            continue
        if (selection := each.select(capture)) is None:
            continue
        is_final = each.final or selection == Selection()
        if not names and (is_final or selection.summary is not None):
            return each.name, selection
        draft = draft or Draft(capture, requested=requested)
        if selection.summary is not None:
            # A summary stands for all lines, so it cannot combine. It must not undo a keep or a larger saving.
            if not draft.kept and len(selection.summary) < len(draft.open_text()):
                return each.name, selection
            continue
        draft.merge(selection)
        names.append(each.name)
        sole = selection
        if is_final:
            break
    if draft is None or not names:
        return None
    return names[0], sole if sole and len(names) == 1 else draft.selection()
