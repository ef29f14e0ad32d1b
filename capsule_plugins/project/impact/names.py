"""The names by which other code reaches a symbol."""

import re

from capsule_plugins.project.index.chunks import split_name
from capsule_plugins.project.index.tables import Index
from capsule_plugins.project.language import TITLED

CALLED_UNNAMED = re.compile(r"__\w+__|constructor|default|main")
SIGILS = "#$"
"""JavaScript allows these in a name, and the index takes them for separators."""
INLINE_TESTS = ("tests.", "test.")
"""Rust keeps tests in a module of the file that they test."""


def own_name(index: Index, row: int) -> str:
    """Give the name by which other code spells a symbol. A constructor or an operator goes by its class's."""
    symbol = index.symbol(row)
    if symbol.kind in TITLED:
        return ""
    owner, name = split_name(symbol)
    return owner.rpartition(".")[2] if owner and CALLED_UNNAMED.fullmatch(name) else name.strip(SIGILS)
