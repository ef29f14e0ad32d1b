"""The profile for tables: CSV, TSV, and columns that are aligned or divided by `|`."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import pairwise

from capsule_core import Capture, Selection
from capsule_core.rules import is_whole, reports_problem
from capsule_plugins.profiles.logs.outliers import NO_DIGITS, outlying_rows, unseen_names

_LONG_CHARS = 8_000
_LONG_ROWS = 120
_FIRST_ROWS = 6
_LAST_ROWS = 3
_MOST_PROBLEM_ROWS = 30
_SAMPLE_ROWS = 40
_WIDEST_HEADER = 300
_LONGEST_ROW = 10_000
_COLUMN_NAME = re.compile(r"[^\W\d][\w %()/.:#-]{0,60}|%\w+|#|")
_NUMBERS = re.compile(r"[-\d.]++([,;\t])(?:[-\d.]++\1){2}")

Splitter = Callable[[str], Sequence[str]]


def select(capture: Capture) -> Selection | None:
    """Leave a table of ordinary size whole. Of a long one, show the ends and the rows that stand out."""
    lines = [line.rstrip("\r") for line in capture.lines]
    if not (found := _header(lines) or _bare_numbers(lines)):
        return None
    header, split = found
    width = len(split(lines[len(lines) // 2]))
    cells = {i: split(lines[i]) for i in range(header + 1, len(lines)) if len(lines[i]) < _LONGEST_ROW}
    rows = [index for index, row in cells.items() if len(row) == width]
    if len(rows) < 0.9 * (len(lines) - header - 4):
        return None
    if len(rows) < _LONG_ROWS or sum(map(len, lines)) < _LONG_CHARS:
        return Selection()
    shown = {*rows[:_FIRST_ROWS], *rows[-_LAST_ROWS:], *(rows[row] for row in outlying_rows([cells[i] for i in rows]))}
    shown.update([index for index in rows if reports_problem(lines[index])][:_MOST_PROBLEM_ROWS])
    count = f"{len(rows)} rows" if is_whole(capture) else "of a sample of the rows"
    note = f"{count}; shown are the first, the last and those with a new, rare or extreme value"
    hidden = [index for index in rows if index not in shown]
    if names := unseen_names((cells[index] for index in hidden), (cells[index] for index in shown)):
        note += f"; the others also name: {', '.join(names)}"
    return Selection(hidden=dict.fromkeys(hidden, "rows"), essential={header}, notes={len(lines): note})


def _header(lines: Sequence[str]) -> tuple[int, Splitter] | None:
    """Find the line that names the columns, under a separator or a title if there is one, and how rows divide."""
    for index, line in enumerate(lines[:3]):
        if len(line) >= _LONGEST_ROW:
            return None
        mark, count = Counter({mark: line.count(mark) for mark in "\t|,;"}).most_common(1)[0]
        split = _delimited(mark) if count else _aligned(line, lines[index + 1 :])
        names = split(line)
        sample = lines[len(lines) // 2]
        if (
            len(set(names)) > 2
            and all(map(_COLUMN_NAME.fullmatch, names))
            and len(sample) < _LONGEST_ROW
            and len(split(sample)) == len(names)
            and split(sample)[0].translate(NO_DIGITS) != (names[0] or None)
        ):
            return index, split
    return None


def _bare_numbers(lines: Sequence[str]) -> tuple[int, Splitter] | None:
    """Recognise rows of numbers without a header. The first line is then shown in its place."""
    row = _NUMBERS.match(lines[len(lines) // 2][:_LONGEST_ROW]) if lines else None
    return (0, _delimited(row[1])) if row and len(row.string) < _LONGEST_ROW else None


def _delimited(mark: str) -> Splitter:
    def split(line: str) -> list[str]:
        quoted = '"' in line and "\r" not in line
        cells = next(csv.reader([line], delimiter=mark)) if quoted else line.strip("| ").split(mark)
        return [cell.strip() for cell in cells]

    return split


def _aligned(header: str, rows: Sequence[str]) -> Splitter:
    """Make a splitter that cuts where the header and nearly every row have a space. Other lines are one cell."""
    sample = rows[:: len(rows) // _SAMPLE_ROWS + 1]
    cuts = []
    for gap in re.finditer(r"(?<=\S) +", header[:_WIDEST_HEADER].rstrip()):
        count, place = max((sum(row[at : at + 1] == " " for row in sample), at) for at in range(*gap.span()))
        if count >= 0.95 * len(sample):
            cuts.append(place)

    def split(line: str) -> list[str]:
        if any(line[cut : cut + 1].strip() for cut in cuts):
            return [line]
        return [line[start:end].strip() for start, end in pairwise([0, *cuts, len(line)])]

    return split
