"""Choose which lines of an output are shown: by a filter, or by the profiles and rules together."""

from __future__ import annotations

from typing import TYPE_CHECKING

from capsule_core._internal.pipeline.check import checked
from capsule_core._internal.selection import Profile, Selection

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from capsule_core._internal.capture import Capture
    from capsule_core._internal.pipeline.chains import Part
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
    if len(capture.invocations) > 1 and len(capture.kinds) > 1:
        from capsule_core._internal.pipeline.chains import split_chain

        if len(parts := split_chain(capture)) > 1:
            return _by_part(parts, profiles)
    return combine(capture, profiles) or ("layout", Selection())


def _by_part(parts: Sequence[Part], profiles: Sequence[Profile | Rule]) -> tuple[str, Selection]:
    """Select in each part of a chain as if it had run alone. A part cannot be summarised."""
    made = [(part.start, *each) for part in parts if (each := combine(part.capture, profiles))]
    made = [(start, name, each) for start, name, each in made if each.summary is None]
    return made[0][1] if made else "layout", Selection(
        hidden={start + at: label for start, _, each in made for at, label in each.hidden.items()},
        essential={start + at for start, _, each in made for at in each.essential},
        notes={start + at: note for start, _, each in made for at, note in each.notes.items()},
        reworded={start + at: text for start, _, each in made for at, text in each.reworded.items()},
        equal=[
            [message._replace(lines=[start + at for at in message.lines]) for message in group]
            for start, _, each in made
            for group in each.equal
        ],
        factorable={start + at for start, _, each in made for at in each.factorable},
        failures={start + at: name for start, _, each in made for at, name in each.failures.items()},
    )


def combine(
    capture: Capture, profiles: Sequence[Profile | Rule], *, requested: bool = False
) -> tuple[str, Selection] | None:
    """Run profiles and rules in turn on one draft. Give the first name that decided anything, and the result."""
    # Most results are too small to get here, and a cold hook pays for each import.
    from capsule_core.rules import Draft

    may_lose = requested or capture.room is not None
    draft: Draft | None = None
    names: list[str] = []
    for each in profiles:
        if not isinstance(each, Profile):
            if requested or each.when(capture):
                draft = draft or Draft(capture, requested=requested)
                if draft.run(each):
                    names.append(each.name)
            continue
        claimed = each.select(capture)
        if claimed is None or (selection := checked(capture, claimed, may_lose=may_lose)) is None:
            continue
        is_final = each.final or claimed == Selection()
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
        if is_final:
            break
    if draft is None or not names:
        return None
    return names[0], checked(capture, draft.selection(), may_lose=may_lose) or Selection()
