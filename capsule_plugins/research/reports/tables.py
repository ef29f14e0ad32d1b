"""Read the start of a CSV or TSV output, to show it in a report."""

import csv
import io
import itertools
from pathlib import Path
from typing import NamedTuple

TABLE_SUFFIXES = (".csv", ".tsv")
_ROWS, _COLUMNS, _CHARS = 100, 40, 2**20


class Preview(NamedTuple):
    """The first rows and columns of a table. The first row is the header, and all are equally long."""

    rows: list[tuple[str, ...]]
    note: str
    """What is not shown, if anything."""


def preview(path: Path) -> Preview:
    """Read a table. Its separator is the comma, semicolon or tab that splits its first rows best."""
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            text = file.read(_CHARS)
            is_longer = bool(file.read(1))
        separators = "\t" if path.suffix.lower() == ".tsv" else ",;\t"
        rows = max((_rows(text, each) for each in separators), key=_columns_in_common)
    except UnicodeDecodeError:
        return Preview([], "not shown: it is not UTF-8")
    except csv.Error as error:
        return Preview([], f"not shown: {error}")
    if is_longer and len(rows) <= _ROWS + 1:
        rows = rows[:-1]  # The read ended within this row.
    width = max(map(len, rows), default=0)
    cuts = []
    if is_longer or len(rows) > _ROWS + 1:
        cuts.append(f"the first {len(rows[1 : _ROWS + 1])} rows")
    if width > _COLUMNS:
        cuts.append(f"the first {_COLUMNS} of {width:,} columns")
    padded = [tuple(row + [""] * (width - len(row)))[:_COLUMNS] for row in rows[: _ROWS + 1]]
    return Preview(padded, " and ".join(cuts) if rows or cuts else "it is empty")


def _rows(text: str, separator: str) -> list[list[str]]:
    """Parse one row more than is shown, to tell whether there are more."""
    rows = csv.reader(io.StringIO(text, newline=""), delimiter=separator)
    return list(itertools.islice(filter(None, rows), _ROWS + 2))


def _columns_in_common(rows: list[list[str]]) -> tuple[int, int]:
    widths = [len(row) for row in rows] or [0]
    return min(widths), sum(widths)
