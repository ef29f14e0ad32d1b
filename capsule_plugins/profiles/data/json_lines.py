"""The profile for JSON Lines."""

from collections import defaultdict
from collections.abc import Sequence

from capsule_core import Capture, Selection
from capsule_core.rules import is_whole
from capsule_plugins.profiles.data.json_values import Value, fields, parse_start, write

_FEWEST_RECORDS = 10
_FEWEST_ROWS = 5

Record = dict[str, Value]


def select(capture: Capture) -> Selection | None:
    """Make records into tables that name each key once. Of too many, the lines are factored and cut like any."""
    lines = capture.lines
    records = {index: record for index, line in enumerate(lines) if (record := _record(line.strip()))}
    if len(records) < max(_FEWEST_RECORDS, len(lines) // 2):
        return None
    shapes: dict[tuple[str, ...], list[int]] = defaultdict(list)
    for index, record in records.items():
        shapes[tuple(record)].append(index)
    groups = [indexes for indexes in shapes.values() if len(indexes) >= _FEWEST_ROWS]
    if groups and is_whole(capture):
        text = _tabulated(lines, records, groups)
        if len(text) <= (capture.room or len(text)):
            return Selection(summary=text)
    return Selection(factorable=range(len(lines)))


def _record(line: str) -> Record | None:
    if not (line.startswith("{") and line.endswith("}")) or "\\u" in line:
        return None
    try:
        value, end = parse_start(line)
        record = dict(pairs := list(fields(value)))
        return record if end == len(line) and len(record) == len(pairs) else None
    except (ValueError, RecursionError):
        return None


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
