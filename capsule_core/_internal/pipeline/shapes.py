"""Group lines by their form, find the rows that stand out in a group, and count a group's values."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from capsule_core._internal.patterns import pattern

NO_DIGITS = str.maketrans("", "", "0123456789")
_FIELD = pattern(r"([0-9A-Za-z_./:+-]++|[^\W0-9A-Za-z_]++)")
# One number, with a short label before it or a unit after it: `250ms`.
_NUMBER = pattern(r"[^\d-]{0,40}+(-?\d{1,18}+(?:\.\d{1,18}+)?+)\D{0,12}$")
_BLANKS = frozenset({"", "None", "null", "NULL", "NaN", "nan"})
_EXAMINED_CHARS = 300
_MOST_VALUES = 8
_RARE_ROWS = 5
_COMMON_WORD = 5

Group = dict[int, list[str]]
"""Each line by its index, split into fields and the text between them."""


def group_by_shape(lines: Mapping[int, str]) -> list[Group]:
    """Group the lines that differ only in numbers and in words that seldom occur. The smallest group is first."""
    split = {at: _FIELD.split(line[:_EXAMINED_CHARS]) for at, line in lines.items()}
    counts = Counter(field for parts in split.values() for field in parts[1::2])
    least = max(_COMMON_WORD, len(lines) // 200)
    common = {word for word, count in counts.items() if count >= least and word == word.translate(NO_DIGITS)}
    groups: dict[tuple[str, ...], Group] = defaultdict(dict)
    for at, parts in split.items():
        groups[tuple([field if field in common else "" for field in parts[1::2]])][at] = parts
    return sorted(groups.values(), key=len)


def notable_rows(column: Sequence[str]) -> list[int]:
    """Find the rows with a rare value or a rare form of value, and those with the least and the greatest number."""
    values = Counter(column)
    if len(values) == 1:
        return []
    forms = {value: value if len(values) <= _MOST_VALUES else value.translate(NO_DIGITS) for value in values}
    counts = Counter(map(forms.__getitem__, column))
    rare = {form for form, count in counts.items() if count <= min(_RARE_ROWS, len(column) // 10)}
    rows = [row for row, value in enumerate(column) if forms[value] in rare] if len(counts) <= _MOST_VALUES else []
    rows += [row for row, value in enumerate(column) if value in _BLANKS and forms[value] in rare]
    return [*rows, *map(column.index, _extremes(values))]


def describe(group: Group) -> str:
    """Write a group's form. A field is given by its counts if it takes few values, or else by its range."""
    words = []
    for at, column in enumerate(zip(*group.values(), strict=True)):
        values = Counter(column)
        if len(values) == 1 or at % 2 == 0:
            words.append(column[0] if column[0].strip() else column[0][:1])
        elif len(values) <= _MOST_VALUES:
            words.append("{" + ", ".join(f"{value} ×{count}" for value, count in values.most_common()) + "}")
        else:
            words.append("{" + (" to ".join(_extremes(values)) or "…") + "}")
    return "".join(words)


def _extremes(values: Counter[str]) -> list[str]:
    """Give the least and the greatest of values that are all numbers."""
    numbers = []
    for value in values:
        if not (number := _NUMBER.match(value)):
            return []
        numbers.append((float(number[1]), value))
    return [min(numbers)[1], max(numbers)[1]]
