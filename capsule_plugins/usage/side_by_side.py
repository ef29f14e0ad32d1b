"""Lay an original and its view next to each other."""

import difflib
import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

import click
from rich.cells import chop_cells, set_cell_size

from capsule_core import Gap
from capsule_plugins._support.wording import printable

_MARKER = re.compile(r"[ +-]?\[(?:lines? [\d-]+ omitted|.* shown earlier)")
_PREFIX = re.compile(r"^(?:\S*?[:-]\d+[:-]|\s*\d+[:\t-])")
_GAP_KEY = "\0"
_GAP_SAMPLE = 2


class Pair(NamedTuple):
    number: int | None
    original: str
    view: str = ""
    is_hidden: bool = False


def align(original: list[str], view: list[str], gaps: list[Gap], *, full: bool) -> list[Pair]:
    """Match lines by their text, less the prefixes that a view moves or drops, and each gap with its marker."""
    blocks = list(_blocks(original, gaps, full=full))
    left = [_GAP_KEY if block[0].is_hidden else _key(block[0].original) for block in blocks]
    right = [_GAP_KEY if _MARKER.match(line) else _key(line) for line in view]
    pairs = []
    for _, start, end, view_start, view_end in difflib.SequenceMatcher(None, left, right).get_opcodes():
        for block, line in itertools.zip_longest(blocks[start:end], view[view_start:view_end]):
            first, *rest = block or [Pair(None, "")]
            pairs += [first._replace(view=line or ""), *rest]
    return pairs


def _key(line: str) -> str:
    return _PREFIX.sub("", line[:400]).strip()


def _blocks(lines: list[str], gaps: list[Gap], *, full: bool) -> Iterator[list[Pair]]:
    """Give each shown line by itself, and the lines of each gap together."""
    ends, number = {gap.first: gap.last for gap in gaps}, 1
    while number <= len(lines):
        last = max(number, min(ends.get(number, number), len(lines)))
        block = [Pair(each, lines[each - 1], is_hidden=number in ends) for each in range(number, last + 1)]
        if not full and (unsampled := len(block) - 2 * _GAP_SAMPLE) > 1:
            block[_GAP_SAMPLE:-_GAP_SAMPLE] = [Pair(None, f"… {unsampled:,} more", is_hidden=True)]
        yield block
        number = last + 1


def draw(pairs: list[Pair], width: int, *, wrap: bool, colour: bool) -> str:
    digits = len(str(max(pair.number or 0 for pair in pairs)))
    column = max((width - digits - 6) // 2, 10)

    def rows(text: str) -> list[str]:
        text = printable((text if wrap else text[: 2 * column]).expandtabs(4))
        pieces = chop_cells(text, column) or [""]
        return pieces if wrap or len(pieces) == 1 else [set_cell_size(text, column - 1) + "…"]

    lines = []
    for pair in (Pair(None, "original (- hidden)", "view"), *pairs):
        number = str(pair.number or "")
        for left, right in itertools.zip_longest(rows(pair.original), rows(pair.view), fillvalue=""):
            start = f"{number:>{digits}} {'-' if pair.is_hidden else ' '} {set_cell_size(left, column)}"
            if colour and pair.is_hidden:
                start, right = click.style(start, dim=True), click.style(right, "yellow")
            lines.append(f"{start} │ {right}".rstrip())
            number = ""
    return "\n".join(lines)
