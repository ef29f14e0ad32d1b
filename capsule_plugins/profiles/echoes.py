"""Folds a passage that the same output has shown already. Its first line stays, to say which passage it is."""

from capsule_plugins.profiles.draft import Draft

_FEWEST_CHARS = 160
_TELLING_CHARS = 12
_SMALLEST_SHARE = 0.15


def fold(draft: Draft) -> bool:
    lines = draft.lines
    repeated: list[int] = []
    firsts: dict[str, int] = {}
    end = 0
    for index, line in draft.open_lines():
        first = firsts.setdefault(line, index) if index >= end else index
        if first == index or sum(map(str.isalpha, line[:100])) < _TELLING_CHARS:
            continue
        end = index + 1
        while (
            (earlier := first + end - index) < index
            and end < len(lines)
            and lines[end] == lines[earlier]
            and draft.is_open(end)
            and earlier not in draft.hidden
        ):
            end += 1
        if sum(map(len, lines[index + 1 : end])) >= _FEWEST_CHARS:
            repeated += range(index + 1, end)
    # Source that a script printed repeats itself too, though seldom much.
    if not repeated or sum(len(lines[index]) for index in repeated) < _SMALLEST_SHARE * len(draft.open_text()):
        return False
    draft.hide(repeated, "continues as above")
    return True
