"""Logs: lines with a time or a level, folded by template."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise

from capsule_plugins.profiles.draft import Draft
from capsule_plugins.profiles.lazy import pattern
from capsule_plugins.profiles.rarity import NO_DIGITS
from capsule_plugins.profiles.templates import fold_groups
from capsule_plugins.profiles.wording import is_trouble

# The look-behind steps over the year in an access log's `25/Dec/2026:10:00:00`.
_TIME = pattern(r"(?:\d{4}-\d\d-\d\d[T ])?(?<!/\d\d)(\d\d):(\d\d):(\d\d)(?:[.,]\d+)?")
_LEVEL = pattern(r"\W{0,2}(?:TRACE|DEBUG|INFO|NOTICE|WARN|WARNING|ERROR|FINE)\b")
_TIME_WITHIN = 100
_FEWEST_LINES = 30
_FEWEST_ALIKE = 6
_MOST_PAUSES = 3
_TIMES_THE_USUAL = 5
# A word that takes this many values at one place is a name, not part of the template.
_MANY_WORDS = 5

Template = tuple[str, ...]
Members = list[tuple[int, Sequence[str]]]


def fold(draft: Draft) -> bool:
    if len(draft.lines) < _FEWEST_LINES:
        return False
    entries: Members = []
    clock: dict[int, int] = {}
    for index, line in draft.open_lines():
        if time := _TIME.search(line, 0, _TIME_WITHIN):
            clock[index] = 3600 * int(time[1]) + 60 * int(time[2]) + int(time[3])
            entries.append((index, _TIME.sub("0", line).split()))
        elif _LEVEL.match(line):
            entries.append((index, line.split()))
    if len(entries) < _FEWEST_LINES:
        return False
    draft.keep(_around_pauses(clock))
    return fold_entries(draft, entries)


def _around_pauses(clock: dict[int, int]) -> list[int]:
    """The lines on both sides of the few silences that are far longer than the log's usual step."""
    steps = sorted((clock[later] - clock[earlier], earlier, later) for earlier, later in pairwise(clock))
    if len(steps) <= _MOST_PAUSES:
        return []
    least = _TIMES_THE_USUAL * max(1, steps[len(steps) * 9 // 10][0])
    return [index for seconds, *pair in steps[-_MOST_PAUSES:] if seconds >= least for index in pair]


def fold_entries(draft: Draft, entries: Members) -> bool:
    """Fold log entries, each given as its index and its words."""
    groups: dict[Template, Members] = defaultdict(list)
    masks: dict[str, str] = {}
    for entry in entries:
        groups[tuple([masks.get(word) or masks.setdefault(word, _mask(word)) for word in entry[1]])].append(entry)
    return fold_groups(draft, _merge(groups), fewest=_FEWEST_ALIKE, label="similar log lines")


def _mask(word: str) -> str:
    """Numbers, ids and paths vary. A word that reports a problem always belongs to the template."""
    if word.isalpha():
        return word
    bare = word.translate(NO_DIGITS)
    if (bare == word and "/" not in word and "@" not in word) or is_trouble(word):
        return bare
    name, equals, _ = bare.partition("=")
    return f"{name}=*" if equals else "*"


def _merge(groups: dict[Template, Members]) -> list[Members]:
    """Join the templates that differ in one word only, where that word takes many values."""
    for place in range(min(40, max(map(len, groups), default=0))):
        alike: dict[Template, list[Template]] = defaultdict(list)
        for template in groups:
            if place < len(template) and len(template) > 4 and _may_be_name(template[place]):
                alike[(*template[:place], "*", *template[place + 1 :])].append(template)
        for general, templates in alike.items():
            if len(templates) >= _MANY_WORDS:
                members = [member for template in templates for member in groups.pop(template)]
                groups[general] = sorted([*groups.get(general, ()), *members])
    return list(groups.values())


def _may_be_name(word: str) -> bool:
    return word != "*" and not word.isupper() and not is_trouble(word)
