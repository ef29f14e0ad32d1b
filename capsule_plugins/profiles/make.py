"""Keep the lines on which make names the folder that an error's path is relative to."""

from itertools import pairwise

from capsule_core.rules import Draft, pattern

_CHANGE_OF_FOLDER = pattern(r"g?make(?:\[\d+\])?: (?:Entering|Leaving) directory")


def keep_folders_of_errors(draft: Draft) -> None:
    """Keep the last `Entering directory` that is in force at each essential line."""
    changes = [index for index, line in draft.open_lines() if " directory" in line and _CHANGE_OF_FOLDER.match(line)]
    entered: list[int] = []
    for start, end in pairwise([*changes, len(draft.lines)]):
        if ": Entering " in draft.lines[start]:
            entered.append(start)
        elif entered:
            entered.pop()
        if not draft.essential.isdisjoint(range(start, end)):
            draft.keep(entered[-1:])
