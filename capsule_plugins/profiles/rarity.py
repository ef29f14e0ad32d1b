"""Finds the rows that stand out among many of one shape: log lines, table rows and JSON records."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise

from capsule_plugins.profiles.lazy import pattern

NO_DIGITS = str.maketrans("", "", "0123456789")
_NUMBER = pattern(r"[^\d-]{0,40}+(-?\d{1,18}+(?:\.\d{1,18}+)?+)\D{0,12}$")
_MOST_VALUES = 12
_MOST_OUTLIERS = 3
_RARE_ROWS = 5


def unusual(rows: Sequence[Sequence[str]]) -> set[int]:
    """The rows that hold the first or a rare use of a value in a column with few values, or an outlying number."""
    found: set[int] = set()
    for column in zip(*rows, strict=False):
        values = Counter(column)
        if len(values) == 1:
            continue
        if _is_categorical(values, len(column)):
            found.update(_first_and_rare(column, values))
        else:
            shapes = [value.translate(NO_DIGITS) for value in column]
            if _is_categorical(counts := Counter(shapes), len(column)):
                found.update(_first_and_rare(shapes, counts))
            elif (common := values.most_common(1)[0])[1] >= 0.9 * len(column):
                found.update([row for row, value in enumerate(column) if value != common[0]][:_MOST_VALUES])
        found.update(_outliers(column, values))
    return found


def _is_categorical(values: Counter[str], rows: int) -> bool:
    return len(values) <= min(_MOST_VALUES, max(2, rows // 4))


def _first_and_rare(column: Sequence[str], values: Counter[str]) -> Iterator[int]:
    for value, count in values.items():
        row = -1
        for _ in range(count if count <= min(_RARE_ROWS, len(column) // 20) else 1):
            row = column.index(value, row + 1)
            yield row


def _outliers(column: Sequence[str], values: Counter[str]) -> list[int]:
    """Numbers cut off from the rest by a gap that is wider than all the rest together."""
    if not _NUMBER.match(column[len(column) // 2]):
        return []
    numbers = sorted((float(number[1]), value) for value in values if (number := _NUMBER.match(value)))
    found: list[str] = []
    for ordered in (numbers, numbers[::-1]):
        tail = ordered[-_MOST_OUTLIERS - 1 :]
        for place, (inner, outer) in enumerate(pairwise(tail)):
            if len(ordered) > 2 * _MOST_OUTLIERS and abs(outer[0] - inner[0]) > abs(inner[0] - ordered[0][0]):
                found += [value for _, value in tail[place + 1 :]]
                break
    return [column.index(value) for value in found]
