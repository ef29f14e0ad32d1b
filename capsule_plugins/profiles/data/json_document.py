"""The profile for JSON."""

from capsule_core import Capture, Selection
from capsule_core.rules import is_whole, pattern
from capsule_plugins.profiles.data import json_lines
from capsule_plugins.profiles.data.json_pruning import pruned_to
from capsule_plugins.profiles.data.json_values import parse_start, tabulated

_SPACE_OR_STRING = pattern(r'("(?:[^"\\]++|\\.)*+")|\s++')
_MARKERS_CHARS = 200
_LINES_AROUND = 7


def select(capture: Capture) -> Selection | None:
    """Give a document whole without its whitespace or, if there is no room for that, pruned."""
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
        # Writing the values anew would turn their escapes into characters.
        compact = _SPACE_OR_STRING.sub(r"\1", text[:end]) if "\\u" in text else tabulated(value)
        heading = "[the whole JSON, without its whitespace]"
        around = sum(map(len, [*lines[:start], *after])) + _MARKERS_CHARS
        if capture.room and len(compact) + around > capture.room:
            compact = pruned_to(value, capture.room - around)
            heading = '[part of the JSON: each "[… omitted]" in it stands for what is left out]'
        elif len(compact) > 0.9 * end:
            return Selection()
    except (ValueError, RecursionError):
        return None
    return Selection(summary="\n".join([*lines[:start], heading, compact, *after]))
