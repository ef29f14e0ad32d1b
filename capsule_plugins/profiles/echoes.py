"""Folds a passage that the same output has shown already. Its first line stays, to say which passage it is."""

from capsule_plugins.profiles.draft import Draft

_FEWEST_CHARS = 160
_TELLING_CHARS = 12


def fold(draft: Draft) -> bool:
    lines, before = draft.lines, len(draft.hidden)
    firsts: dict[str, int] = {}
    end = 0
    for index, line in list(draft.open_lines()):
        if index < end or sum(map(str.isalpha, line[:100])) < _TELLING_CHARS:
            continue
        first = firsts.setdefault(line, index)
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
            draft.hide(range(index + 1, end), "continues as above")
    return len(draft.hidden) > before
