"""The profile for JSON."""

from collections.abc import Iterator

from capsule_core import Capture, Selection
from capsule_core.rules import is_whole, pattern
from capsule_plugins.profiles.data import json_lines
from capsule_plugins.profiles.data.json_pruning import pruned_to
from capsule_plugins.profiles.data.json_values import Value, parse_start, write
from capsule_plugins.profiles.logs.outliers import unseen_names

_SPACE_OR_STRING = pattern(r'("(?:[^"\\]++|\\.)*+")|\s++')
_STRING = pattern(r'"(?:[^"\\]++|\\.)*+"')
_NAME_KEYS = frozenset({"name", "title", "path", "file", "filename", "key", "id"})
_WHOLE_CHARS = 12_000
_LINES_AROUND = 7
_DEEPEST_COLUMN = 12


def select(capture: Capture) -> Selection | None:
    """Give a document whole without its whitespace or, if it is long, pruned, with the names of what it lacks."""
    lines = capture.lines
    if selection := json_lines.select(capture):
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
        if len(compact) > _WHOLE_CHARS and len(pruned := pruned_to(value, _WHOLE_CHARS)) < 0.8 * len(compact):
            compact, heading = pruned, '[part of the JSON: each "[… omitted]" in it stands for what is left out]'
            if names := unseen_names(_names(value), [list(_STRING.findall(pruned))]):
                after.insert(0, f"[the omitted parts also name: {','.join(names)}]")
        elif len(compact) > 0.9 * end:
            return Selection()
    except (ValueError, RecursionError):
        return None
    return Selection(summary="\n".join([*lines[:start], heading, compact, *after]))


def _names(value: Value, depth: int = 0) -> Iterator[list[str]]:
    """Give each key, and each value of a key such as `name`, in a column for its depth."""
    if isinstance(value, list):
        for item in value:
            yield from _names(item, depth + 1)
    elif isinstance(value, dict):
        for key, item in value.items():
            is_name = isinstance(item, str) and key.lower() in _NAME_KEYS
            yield [*[""] * min(depth, _DEEPEST_COLUMN), write(item if is_name else key)]
            yield from _names(item, depth + 1)
