"""The profile for JSON Lines."""

from collections import defaultdict
from collections.abc import Sequence

from capsule_core import Capture, Selection
from capsule_core.rules import Draft, is_whole
from capsule_plugins.profiles.data.json_values import Value, fields, parse_start, write
from capsule_plugins.profiles.logs.entries import collapse_entries
from capsule_plugins.profiles.logs.outliers import outlying_rows

_FEWEST_RECORDS = 10
_FEWEST_ROWS = 5
_FEWEST_LOG_RECORDS = 30
_WHOLE_CHARS = 24_000
_WHOLE_SEARCH_CHARS = 120_000
_LEVELS = frozenset({"level", "lvl", "severity", "levelname", "log.level", "@level"})

Record = dict[str, Value]


def select(capture: Capture) -> Selection | None:
    """Collapse a structured log like any log, and make other records into tables that name each key once."""
    lines = capture.lines
    records = {index: record for index, line in enumerate(lines) if (record := _record(line.strip()))}
    if len(records) < max(_FEWEST_RECORDS, len(lines) // 2):
        return None
    shapes: dict[tuple[str, ...], list[int]] = defaultdict(list)
    for index, record in records.items():
        shapes[tuple(record)].append(index)
    keys = {key.lower() for key in max(shapes, key=lambda shape: len(shapes[shape]))}
    if keys & _LEVELS and len(records) >= _FEWEST_LOG_RECORDS:
        draft = Draft(capture)
        if collapse_entries(draft, [(index, _words(record)) for index, record in records.items()]):
            return draft.selection()
    groups = [indexes for indexes in shapes.values() if len(indexes) >= _FEWEST_ROWS]
    if not groups:
        return Selection()
    if is_whole(capture):
        text = _tabulated(lines, records, groups)
        if len(text) <= (_WHOLE_SEARCH_CHARS if "search" in capture.kinds else _WHOLE_CHARS):
            return Selection(summary=text)
    return _sampled(capture, records, groups)


def _record(line: str) -> Record | None:
    if not (line.startswith("{") and line.endswith("}")):
        return None
    try:
        value, end = parse_start(line)
        return dict(fields(value)) if end == len(line) else None
    except (ValueError, RecursionError):
        return None


def _words(record: Record) -> list[str]:
    return [word for key, value in record.items() for word in (f"{key}:", *str(value).split())]


def _tabulated(lines: Sequence[str], records: dict[int, Record], groups: Sequence[Sequence[int]]) -> str:
    """Write every value of every record. Each row starts with its line's number, so the order is not lost."""
    out = ["[JSON Lines, regrouped by their keys; no value is left out]"]
    for indexes in groups:
        columns = {key: [write(records[index][key]) for index in indexes] for key in records[indexes[0]]}
        varying = {key: column for key, column in columns.items() if len(set(column)) > 1}
        constant = ", ".join(f"{key}={column[0]}" for key, column in columns.items() if key not in varying)
        out.append(f"[{len(indexes)} records, all with {constant}]" if constant else f"[{len(indexes)} records]")
        out.append(",".join(["line", *varying]))
        out += map(",".join, zip((str(index + 1) for index in indexes), *varying.values(), strict=True))
    tabulated = {index for indexes in groups for index in indexes}
    if others := [f"{index + 1}: {line}" for index, line in enumerate(lines) if index not in tabulated and line]:
        out += ["[other lines]", *others]
    return "\n".join(out)


def _sampled(capture: Capture, records: dict[int, Record], groups: Sequence[Sequence[int]]) -> Selection:
    hidden: dict[int, str] = {}
    for indexes in groups:
        odd = outlying_rows([[str(value) for value in records[index].values()] for index in indexes])
        hidden |= {index: "records" for row, index in enumerate(indexes[:-1]) if row >= 3 and row not in odd}
    note = "shown are the first and last records with each set of keys, and those with a new, rare or extreme value"
    return Selection(hidden=hidden, notes={len(capture.lines): note})
