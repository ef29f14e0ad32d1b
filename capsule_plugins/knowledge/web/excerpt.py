"""Fit a long page to a size: its start or the passages asked for, and a map of the rest."""

import itertools
from collections.abc import Iterable

from capsule_plugins.knowledge.index import chunks

_MAP_SHARE = 0.15
_MARKER_CHARS = 40
_MAP_ENTRY_CHARS = 40


def excerpt(text: str, size: int, capsule_id: str, *, prose: bool, wanted: Iterable[tuple[int, int]] = ()) -> str:
    """Show the spans of lines in *wanted* that fit, or else the start. Every gap gives its lines."""
    lines = chunks.lines_of(text)
    headings, fenced = chunks.outline(lines) if prose else ([], set())
    footer = f"[all {len(lines):,} lines: capsule expand {capsule_id}]"
    map_room = int(size * _MAP_SHARE) if headings else 0
    room = size - map_room - len(footer) - _MARKER_CHARS
    kept: set[int] = set()
    for first, last in wanted:
        span = set(range(first, last + 1)) - kept
        if (cost := sum(len(lines[number - 1]) + 1 for number in span) + _MARKER_CHARS) <= room:
            kept, room = kept | span, room - cost
    pieces = []
    if not kept:
        end = sum(1 for used in itertools.accumulate(len(line) + 1 for line in lines) if used <= room)
        # Stop before a code block or a heading, not inside or just after it, unless that wastes the room.
        starts = {heading.line for heading in headings}
        stops = (at for at in range(end, end // 2, -1) if not {at, at + 1} <= fenced and at not in starts)
        kept = set(range(1, next(stops, end) + 1))
        if (used := sum(len(lines[number - 1]) + 1 for number in kept)) < room // 2 and len(kept) == end < len(lines):
            lines[end] = f"{lines[end][: max(0, room - used - _MARKER_CHARS)]}[… line {end + 1} continues]"
            kept.add(end + 1)
    mapped = _map([heading for heading in headings if heading.line not in kept], map_room)
    for shown, run in itertools.groupby(range(1, len(lines) + 1), kept.__contains__):
        first, *rest = run
        last = rest[-1] if rest else first
        if shown:
            pieces += lines[first - 1 : last]
        else:
            entries = "; ".join(entry for line, entry in mapped if first <= line <= last)
            pieces.append(f"[lines {first}-{last} not shown{': ' * bool(entries)}{entries}]")
    return "\n".join([*pieces, footer])


def _map(headings: list[chunks.Heading], room: int) -> list[tuple[int, str]]:
    """Name as many headings as fit, the highest first."""
    entries = []
    for heading in sorted(headings, key=lambda heading: heading.level):
        name = heading.text.replace("`", "").partition("](")[0].replace("[", "")
        entry = f"{heading.line} {(name.partition('(')[0].strip() or name)[:_MAP_ENTRY_CHARS]}"
        if (room := room - len(entry) - 2) < 0:
            break
        entries.append((heading.line, entry))
    return sorted(entries)
