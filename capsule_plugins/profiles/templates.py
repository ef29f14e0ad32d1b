"""Folds lines that differ only in their variable parts, and keeps those among them that stand out."""

from collections.abc import Iterable, Sequence

from capsule_plugins.profiles.draft import Draft
from capsule_plugins.profiles.rarity import unseen_names, unusual
from capsule_plugins.profiles.wording import is_tally, is_trouble

# A few lines that report a problem are each worth reading; a flood of them is not.
_FEW_PROBLEMS = 20
_FIRST_PROBLEMS = 5
_SHORTEST_GAP = 3

Group = Sequence[tuple[int, Sequence[str]]]
"""Lines of one template: the index of each, and its fields."""


def fold_groups(draft: Draft, groups: Iterable[Group], *, fewest: int, label: str) -> bool:
    routine: dict[int, Sequence[str]] = {}
    shown: set[int] = set()
    for group in groups:
        if len(group) >= fewest and (samples := _samples(draft, group)):
            routine.update(group)
            shown |= samples
    # What happened just before and after a surprise is part of it.
    for index, line in draft.open_lines():
        if index not in routine and (index - 1 in routine or index + 1 in routine) and is_trouble(line):
            shown.update((index - 1, index + 1))
    runs = _runs(draft, routine.keys() - shown - draft.kept)
    hidden = [index for run in runs if len(run) >= _SHORTEST_GAP for index in run]
    if not hidden:
        return False
    draft.hide(hidden, label)
    in_view = (fields for index, fields in routine.items() if index not in draft.hidden)
    if names := unseen_names((routine[index] for index in hidden), in_view):
        draft.note(hidden[-1] + 1, f"the omitted lines also name: {' '.join(names)}")
    return True


def _samples(draft: Draft, group: Group) -> set[int]:
    """The lines that stand for a group, or none if it is not to be folded."""
    lines = draft.lines
    indexes = [index for index, _ in group]
    first = lines[indexes[0]]
    troubled = is_trouble(first)
    varied = len({lines[index] for index in indexes}) > 1
    if is_tally(first) or (troubled and varied and len(group) <= _FEW_PROBLEMS):
        return set()
    if troubled:
        draft.note(indexes[0] + 1, f"{len(group)} such lines in all")
    odd = (indexes[row] for row in unusual([fields for _, fields in group]))
    return {*indexes[: _FIRST_PROBLEMS if troubled and varied else 1], indexes[-1], *odd}


def _runs(draft: Draft, indexes: set[int]) -> list[list[int]]:
    """Split into runs that only blank and hidden lines interrupt."""
    runs: list[list[int]] = []
    for index in sorted(indexes):
        if runs and all(
            between in draft.hidden or not draft.lines[between] for between in range(runs[-1][-1] + 1, index)
        ):
            runs[-1].append(index)
        else:
            runs.append([index])
    return runs
