"""Finds the lines of an unknown program that differ only in a name, where a list of the names says as much."""

from collections import Counter

from capsule_core.rules import pattern
from capsule_plugins.profiles.draft import Draft
from capsule_plugins.profiles.rarity import NO_DIGITS, unseen_names
from capsule_plugins.profiles.templates import Group, by_template
from capsule_plugins.profiles.wording import is_finding

# A counter, a duration or an aside: numbers that are not what a line has to say about its item.
_INCIDENTAL = pattern(r"^\W*+\d++(?:/\d++|%|[).])|\d[\d.]{0,12}+ ?(?:[mµn]?s|sec)\b|\(\d[\d.]*+ ?[kKMG]?i?B?\)")
_NUMBER = pattern(r"(?<![\w.-])-?\d")
_LAST_LINES_OF_FAILURE = 5
_LARGEST_SHARE_OF_NAMES = 0.6


def find_items(draft: Draft, fewest: int, *, without: set[int]) -> list[Group]:
    lines = [(index, line) for index, line in draft.open_lines() if index not in without]
    if draft.capture.failed:
        del lines[-_LAST_LINES_OF_FAILURE:]
    # Such lines agree in their first word or their last, which is far quicker to find out than their template.
    firsts = [line.lstrip().partition(" ")[0].translate(NO_DIGITS) for _, line in lines]
    lasts = [line.rpartition(" ")[2].translate(NO_DIGITS) for _, line in lines]
    common = {word for word, count in (Counter(firsts) | Counter(lasts)).items() if count >= fewest}
    entries = [
        (index, _INCIDENTAL.sub("", line).split())
        for (index, line), first, last in zip(lines, firsts, lasts, strict=True)
        if first in common or last in common
    ]
    return [group for group in by_template(entries) if len(group) >= fewest and _names_say_all(group, fewest)]


def _names_say_all(group: Group, fewest: int) -> bool:
    rows = [fields for _, fields in group]
    varied = [values for column in zip(*rows, strict=True) if len(values := set(column)) > 1]
    if len(varied) != 1 or any(map(_NUMBER.search, varied[0])) or is_finding(rows[0][0]):
        return False
    names = unseen_names([[value] for value in varied[0]], [])
    are_listed = len(names) >= max(fewest, 0.9 * len(varied[0]))
    return are_listed and sum(map(len, names)) < _LARGEST_SHARE_OF_NAMES * sum(len(" ".join(row)) for row in rows)
