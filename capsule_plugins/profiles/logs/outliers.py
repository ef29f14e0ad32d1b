"""Find the rows that stand out among many of one shape: log lines, table rows and JSON records."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain, islice, pairwise, zip_longest

from capsule_core.rules import pattern

NO_DIGITS = str.maketrans("", "", "0123456789")
# One number, with a short label before it or a unit after it: `loss=0.31`, `250ms`.
_NUMBER = pattern(r"[^\d-]{0,40}+(-?\d{1,18}+(?:\.\d{1,18}+)?+)\D{0,12}$")
_HASH = pattern(r"(?<![a-z])[0-9a-f-]{7,}+(?![a-z])")
_WORD = pattern(r"[^\W\d_]{3,}")
_BLANKS = frozenset({"", "None", "null", "NULL", "NaN", "nan", "NA", "N/A"})
_MOST_VALUES = 12
_MOST_OUTLIERS = 5
_RARE_ROWS = 5
_SHORTEST_COUNT = 30
_MOST_BREAKS = 3
_MOST_NAME_CHARS = 12_000
_LONGEST_NAME = 60
_MOST_COLUMNS = 100


def outlying_rows(rows: Sequence[Sequence[str]]) -> set[int]:
    """Find the rows that are odd, or that show the range of a column."""
    return {row for column in zip(*rows, strict=False) for row in (*odd_rows(column), *range_rows(column))}


def odd_rows(column: Sequence[str]) -> list[int]:
    """Find the rows with a rare value, a rare form of value, no value, or a number far from the others."""
    values = Counter(column)
    if len(values) == 1:
        return []
    blank = [row for row, value in enumerate(column) if value in _BLANKS]
    return [
        *_rare(column),
        *_rare(_shapes(column)),
        *blank[: _RARE_ROWS if 10 * len(blank) < len(column) else 1],
        *map(column.index, _outliers(_by_size(column))),
        *_breaks_in_count(column),
    ]


def range_rows(column: Sequence[str]) -> list[int]:
    """Find the first row with each of a few values, the last with a minority's, and the extreme numbers."""
    values = Counter(column)
    if len(values) == 1:
        return []
    numbers = _by_size(column)
    rows = [column.index(value) for _, value in numbers[:1] + numbers[-1:]]
    if not _is_categorical(values, len(column)):
        column = _shapes(column)
        values = Counter(column)
    if _is_categorical(values, len(column)):
        last = {value: row for row, value in enumerate(column)}
        rows += map(column.index, values)
        rows += [last[value] for value, count in values.items() if 10 * count < len(column)]
    return rows


def unseen_names(hidden: Iterable[Sequence[str]], shown: Iterable[Sequence[str]]) -> list[str]:
    """List the hidden fields whose words no shown field has: of each column all, or if too many, none."""
    known = {(), *map(_words, set(chain.from_iterable(shown)))}
    names: list[str] = []
    for column in islice(zip_longest(*hidden, fillvalue=""), _MOST_COLUMNS):
        new: dict[tuple[str, ...], str] = {}
        room = _MOST_NAME_CHARS - sum(map(len, names))
        for field in dict.fromkeys(column):
            if len(field) <= _LONGEST_NAME and (words := _words(field)) not in known and words not in new:
                new[words] = field
                if (room := room - len(field)) < 0:
                    break
        else:
            names += new.values()
            known.update(new)
    return names


def _words(field: str) -> tuple[str, ...]:
    return tuple(_WORD.findall(_HASH.sub("", field.lower())))


def _shapes(column: Sequence[str]) -> list[str]:
    return [value.translate(NO_DIGITS) for value in column]


def _is_categorical(values: Counter[str], rows: int) -> bool:
    return len(values) <= min(_MOST_VALUES, max(2, rows // 4))


def _rare(column: Sequence[str]) -> list[int]:
    """Find the rows with a rare value. Among ids or measurements, which seldom recur, none is rare."""
    values = Counter(column)
    if len(values) > 2 * _MOST_VALUES and _NUMBER.match(column[0]):
        return []
    for most in (min(_RARE_ROWS, len(column) // 20), 1):
        rows = [row for row, value in enumerate(column) if values[value] <= most]
        if len(rows) <= min(2 * _MOST_VALUES, len(column) // 10):
            return rows
    return []


def _breaks_in_count(column: Sequence[str]) -> list[int]:
    """Find the rows on both sides of the few places where a counter skips or repeats."""
    if len(column) < _SHORTEST_COUNT or not all(value.isdecimal() and len(value) < 18 for value in column):
        return []
    breaks = [row for row, (one, other) in enumerate(pairwise(map(int, column))) if other != one + 1]
    return [row + side for row in breaks for side in (0, 1)] if len(breaks) <= _MOST_BREAKS else []


def _by_size(column: Sequence[str]) -> list[tuple[float, str]]:
    """Sort the distinct numbers of a column that is mostly numbers, the least first."""
    values = set(column)
    if not any(_NUMBER.match(column[row]) for row in (0, len(column) // 2, -1)):
        return []
    return sorted((float(number[1]), value) for value in values if (number := _NUMBER.match(value)))


def _outliers(numbers: Sequence[tuple[float, str]]) -> list[str]:
    """Find the numbers cut off from the rest by a gap that is wider than all the rest together."""
    found: list[str] = []
    for ordered in (numbers, numbers[::-1]):
        tail = ordered[-min(_MOST_OUTLIERS, len(ordered) // 3) - 1 :]
        for place, (inner, outer) in enumerate(pairwise(tail)):
            if abs(outer[0] - inner[0]) > abs(inner[0] - ordered[0][0]):
                found += [value for _, value in tail[place + 1 :]]
                break
    return found
