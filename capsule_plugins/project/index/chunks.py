"""Cover a file with the pieces that are ranked: its symbols, and windows over the rest."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from capsule_plugins.project.language import TITLED, Symbol

WINDOW_LINES = 40
NO_SYMBOL = -1


class Chunk(NamedTuple):
    first: int
    last: int
    symbol: int
    """The place in the file's outline of the innermost symbol that holds it."""


def _windows(first: int, last: int, symbol: int) -> Iterator[Chunk]:
    for start in range(first, last + 1, WINDOW_LINES):
        yield Chunk(start, min(start + WINDOW_LINES - 1, last), symbol)


def chunks_of(symbols: Sequence[Symbol], line_count: int) -> Iterator[Chunk]:
    """Cut a file into chunks, so that every line is in exactly one."""
    if not symbols:
        yield from _windows(1, line_count, NO_SYMBOL)
        return
    owners = [NO_SYMBOL] * line_count
    for place, symbol in enumerate(symbols):
        # Short constants mean more together than one by one.
        if symbol.kind != "value" or symbol.last - symbol.top >= 2:
            last = min(symbol.last, line_count)
            owners[symbol.top - 1 : last] = [place] * (last - symbol.top + 1)
    first = 1
    for owner, run in itertools.groupby(owners):
        length = len(list(run))
        kind = symbols[owner].kind if owner != NO_SYMBOL else None
        if kind in (None, "class", "suite") or (kind == "section" and length > 2 * WINDOW_LINES):
            yield from _windows(first, first + length - 1, owner)
        else:
            yield Chunk(first, first + length - 1, owner)
        first += length


def split_name(symbol: Symbol) -> tuple[str, str]:
    """Give the names of the classes around a symbol, and its own. A dot in a heading or a title is only a dot."""
    owner, _, name = symbol.name.rpartition(".")
    return ("", symbol.name) if symbol.kind in ("section", *TITLED) else (owner, name)
