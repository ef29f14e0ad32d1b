"""The fold for programs that no other knows: it hides only long runs of lines that repeat but for numbers."""

from collections import defaultdict
from collections.abc import Sequence

from capsule_plugins.profiles.draft import Draft
from capsule_plugins.profiles.lazy import pattern
from capsule_plugins.profiles.rarity import NO_DIGITS
from capsule_plugins.profiles.templates import fold_groups
from capsule_plugins.profiles.wording import is_trouble

# A short series may be the very result that a script was run for, unless the script failed.
_FEWEST_ALIKE = 40
_FEWEST_ALIKE_IN_FAILURE = 15
_SMALLEST_SUCCESS_CHARS = 3_000
_ENUMERATORS = frozenset({"git", "du", "df", "wc", "stat"})
_HELPERS = frozenset({"cd", "sort", "uniq", "head", "tail"})
_MOST_FINDINGS = 100
_PLACE = pattern(r"[^\s:(]*\.[A-Za-z]\w*[:(]\d")
_HASH = pattern(r"\b[0-9a-f]{8}(?:[0-9a-f-]*+)\b")
_WORD = pattern(r"[^\W\d_]{2}")
# One line for each file handled: `copying a -> b`, `  inflating: a`, `removed 'a'`.
_ON_A_FILE = pattern(r"\s*+([A-Za-z]++(?<=ing)|removed):? ++(?:directory )?\S*[/.]\S++(?: -> \S++| \([^()]*\))? *$")


def fold(draft: Draft) -> bool:
    fewest = _FEWEST_ALIKE_IN_FAILURE if draft.capture.failed else _FEWEST_ALIKE
    remaining = list(draft.open_lines())
    if len(remaining) < fewest or _is_answer(draft):
        return False
    groups: dict[str, list[int]] = defaultdict(list)
    for index, line in remaining:
        groups[_template(line)].append(index)
    alike = [
        [(index, draft.lines[index].split()) for index in indexes]
        for template, indexes in groups.items()
        if len(indexes) >= fewest // 3 and _is_routine(template, [draft.lines[index] for index in indexes])
    ]
    mostly_alike = sum(map(len, alike)) >= max(fewest, len(remaining) / 2)
    return mostly_alike and fold_groups(draft, alike, fewest=fewest // 3, label="similar lines")


def _is_answer(draft: Draft) -> bool:
    """Whether the lines are probably what the command was run for, such as tags or the sizes of files."""
    capture = draft.capture
    enumerates = capture.programs & _ENUMERATORS and capture.programs <= _ENUMERATORS | _HELPERS
    return not capture.failed and (bool(enumerates) or len(draft.text) < _SMALLEST_SUCCESS_CHARS)


def _template(line: str) -> str:
    if (verb := _ON_A_FILE.match(line)) and not is_trouble(verb[1]):
        return verb[1]
    return " ".join(_HASH.sub("", line).translate(NO_DIGITS).split())


def _is_routine(template: str, lines: Sequence[str]) -> bool:
    """Bare numbers are data, bare paths a listing, and each place in a file is something to mend."""
    if not _WORD.search(template):
        return False
    if len(set(lines)) == 1:
        return True
    first = lines[0].strip()
    is_path = " " not in first and ("/" in first or "." in first)
    return not is_path and not (len(lines) <= _MOST_FINDINGS and _PLACE.match(first))
