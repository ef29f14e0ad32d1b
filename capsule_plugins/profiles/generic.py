"""The fold for programs that no other knows: it hides only long runs of lines that repeat but for numbers."""

from collections import defaultdict

from capsule_plugins.profiles.draft import Draft, is_trouble
from capsule_plugins.profiles.lazy import pattern
from capsule_plugins.profiles.rarity import NO_DIGITS
from capsule_plugins.profiles.templates import fold_groups

# A short series may be the very result that a script was run for, unless the script failed.
_FEWEST_ALIKE = 40
_FEWEST_ALIKE_IN_FAILURE = 15
_HASH = pattern(r"\b[0-9a-f]{8}(?:[0-9a-f-]*+)\b")
_WORD = pattern(r"[^\W\d_]{2}")
# One line for each file handled: `copying a -> b`, `  inflating: a`, `removed 'a'`.
_ON_A_FILE = pattern(r"\s*+([A-Za-z]++(?<=ing)|removed):? ++(?:directory )?\S*[/.]\S++(?: -> \S++| \([^()]*\))? *$")


def fold(draft: Draft) -> bool:
    fewest = _FEWEST_ALIKE_IN_FAILURE if draft.capture.failed else _FEWEST_ALIKE
    remaining = list(draft.open_lines())
    folded = False
    if len(remaining) >= fewest:
        groups: dict[str, list[int]] = defaultdict(list)
        for index, line in remaining:
            verb = _ON_A_FILE.match(line)
            if verb and not is_trouble(verb[1]):
                groups[verb[1]].append(index)
            else:
                groups[" ".join(_HASH.sub("", line).translate(NO_DIGITS).split())].append(index)
        alike = [
            [(index, draft.lines[index].split()) for index in indexes]
            for template, indexes in groups.items()
            # Bare numbers are data, and bare paths a listing.
            if len(indexes) >= fewest // 3 and _WORD.search(template) and not _is_listing(draft, indexes)
        ]
        if sum(map(len, alike)) >= fewest and 2 * sum(map(len, alike)) >= len(remaining):
            folded = fold_groups(draft, alike, fewest=fewest // 3, label="similar lines")
    return folded


def _is_listing(draft: Draft, indexes: list[int]) -> bool:
    first = draft.lines[indexes[0]]
    return first != draft.lines[indexes[1]] and " " not in first.strip() and ("/" in first or "." in first)
