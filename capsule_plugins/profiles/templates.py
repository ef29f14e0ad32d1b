"""Folds lines that differ only in their variable parts, and keeps those among them that stand out."""

from collections.abc import Iterable, Sequence

from capsule_plugins.profiles.draft import Draft, is_tally, is_trouble
from capsule_plugins.profiles.rarity import unusual

# A few lines that report a problem are each worth reading; a flood of them is not.
_FEW_PROBLEMS = 20
_FIRST_PROBLEMS = 5
_SHORTEST_GAP = 3

Group = Sequence[tuple[int, Sequence[str]]]
"""Lines of one template: the index of each, and its fields."""


def fold_groups(draft: Draft, groups: Iterable[Group], *, fewest: int, label: str) -> bool:
    lines = draft.lines
    routine: set[int] = set()
    shown: set[int] = set()
    for group in groups:
        if len(group) < fewest:
            continue
        indexes = [index for index, _ in group]
        sample = lines[indexes[0]]
        if is_tally(sample):
            continue
        if is_trouble(sample) and len({lines[index] for index in indexes}) > 1:
            if len(group) <= _FEW_PROBLEMS:
                continue
            shown.update(indexes[:_FIRST_PROBLEMS])
        if is_trouble(sample):
            draft.note(indexes[0] + 1, f"{len(group)} such lines in all")
        routine.update(indexes)
        shown.update((indexes[0], indexes[-1]))
        shown.update(indexes[row] for row in unusual([fields for _, fields in group]))
    # What happened just before and after a surprise is part of it.
    for index, line in draft.open_lines():
        if index not in routine and (index - 1 in routine or index + 1 in routine) and is_trouble(line):
            shown.update((index - 1, index + 1))
    hidden = [index for run in _runs(draft, routine - shown) if len(run) >= _SHORTEST_GAP for index in run]
    draft.hide(hidden, label)
    return bool(hidden)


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
