"""A JSON document: whole without its whitespace, or if long, pruned to valid JSON that says what it lacks."""

from collections import defaultdict
from collections.abc import Sequence

from capsule_core import Capture, Selection
from capsule_plugins.profiles import json_lines
from capsule_plugins.profiles.draft import counted, is_whole
from capsule_plugins.profiles.json_values import Number, Value, fields, parse_start, write
from capsule_plugins.profiles.lazy import pattern
from capsule_plugins.profiles.rarity import unusual

_SPACE_OR_STRING = pattern(r'("(?:[^"\\]++|\\.)*+")|\s++')
_TROUBLE = pattern(r"(?i)(?:errors?|err|fail(?:ed|ures?)?|fatal|critical|invalid|missing|problems?|exception)\b")
_WHOLE_CHARS = 12_000
_LONG_LIST = 20
_LONG_OBJECT = 200
_LONG_STRING = 600
_FIRST_ITEMS = 3
_MOST_UNUSUAL = 25
_DEEPEST = 12
_LINES_AROUND = 7


def select(capture: Capture) -> Selection | None:
    lines = [line.lstrip("\ufeff") for line in capture.lines]
    if selection := json_lines.select(capture, lines):
        return selection
    if not is_whole(capture):
        return None
    openings = (index for index, line in enumerate(lines[: _LINES_AROUND + 1]) if line.lstrip().startswith(("{", "[")))
    start = next(openings, 0)
    text = "\n".join(lines[start:]).lstrip()
    try:
        value, end = parse_start(text)
        after = text[end:].strip().splitlines()
        if len(after) > _LINES_AROUND or not isinstance(value, (dict, list)):
            return None
        compact = _SPACE_OR_STRING.sub(r"\1", text[:end])
        heading = "[the whole JSON, without its whitespace]"
        if len(compact) > _WHOLE_CHARS and len(pruned := _fit(value)) < 0.8 * len(compact):
            compact, heading = pruned, '[part of the JSON: each "[… omitted]" in it stands for what is left out]'
        elif len(compact) > 0.9 * end:
            return Selection()
    except (ValueError, RecursionError):
        return None
    return Selection(summary="\n".join([*lines[:start], heading, compact, *after]))


def _fit(value: Value) -> str:
    """Long lists are shortened first, and then the deepest levels go, one by one."""
    pruner = _Pruner()
    for depth in range(_DEEPEST, 0, -1):
        if len(text := write(pruner.prune(value, depth))) <= _WHOLE_CHARS:
            break
    return text


class _Pruner:
    """Remembers what it has found out about each container, since a value is pruned at several depths."""

    def __init__(self) -> None:
        self._troubled: dict[int, bool] = {}
        self._chosen: dict[int, list[int]] = {}

    def prune(self, value: Value, depth: int) -> Value:
        if isinstance(value, str) and not isinstance(value, Number) and len(value) > 2 * _LONG_STRING:
            return f"{value[:_LONG_STRING]}[{len(value) - _LONG_STRING - 100} characters omitted]{value[-100:]}"
        if not value or not isinstance(value, (dict, list)):
            return value
        if depth <= 0 and not self._is_troubled(value):
            return f"[{counted(len(value), 'key' if isinstance(value, dict) else 'item')} omitted]"
        if isinstance(value, list):
            return self._prune_list(value, depth)
        pairs = list(value.items())
        if len(pairs) > _LONG_OBJECT:
            pairs = [pairs[index] for index in self._choose(value, list(value.values()), _LONG_LIST)]
        pruned = {key: self.prune(item, depth - 1) for key, item in pairs}
        if len(pairs) < len(value):
            pruned[f"[{len(value) - len(pairs)} of {len(value)} keys omitted]"] = "…"
        return pruned

    def _prune_list(self, items: list[Value], depth: int) -> Value:
        chosen = self._choose(items, items, _FIRST_ITEMS) if len(items) > _LONG_LIST else range(len(items))
        pruned: list[Value] = []
        expected = 0
        for index in chosen:
            if index > expected:
                span = f"item {index}" if index == expected + 1 else f"items {expected + 1}-{index}"
                pruned.append(f"[{span} of {len(items)} omitted]")
            pruned.append(self.prune(items[index], depth - 1))
            expected = index + 1
        return pruned

    def _choose(self, container: Value, items: Sequence[Value], first: int) -> list[int]:
        """The first items, the last, and those that stand out."""
        if id(container) not in self._chosen:
            troubled = [index for index, item in enumerate(items) if self._is_troubled(item)]
            odd = [*troubled[:_MOST_UNUSUAL], *_unusual_items(items)[:_MOST_UNUSUAL]]
            self._chosen[id(container)] = sorted({*range(first), len(items) - 1, *odd})
        return self._chosen[id(container)]

    def _is_troubled(self, value: Value) -> bool:
        if isinstance(value, str):
            return _TROUBLE.match(value) is not None
        if not isinstance(value, (dict, list)):
            return False
        if id(value) not in self._troubled:
            pairs = value.items() if isinstance(value, dict) else (("", item) for item in value)
            self._troubled[id(value)] = any(
                (item and item != "0" and _TROUBLE.fullmatch(key)) or self._is_troubled(item) for key, item in pairs
            )
        return self._troubled[id(value)]


def _unusual_items(items: Sequence[Value]) -> list[int]:
    """The first item with each set of keys, and the items with rare values, the rarest shapes first."""
    shapes: dict[tuple[str, ...], list[tuple[int, list[str]]]] = defaultdict(list)
    for index, item in enumerate(items):
        flat = dict(fields(item))
        cells = [f"{len(cell)} items" if isinstance(cell, list) else str(cell) for cell in flat.values()]
        shapes[tuple(flat)].append((index, cells))
    found: list[int] = []
    for members in sorted(shapes.values(), key=len):
        rows = unusual([cells for _, cells in members]) if len(members) > _FIRST_ITEMS else range(len(members))
        found += [members[row][0] for row in sorted({0, *rows})]
    return found
