"""Turn a tree-sitter tree into an outline. Each language says which of its nodes are definitions."""

import functools
import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import attrs
import tree_sitter
from tree_sitter import Node

from capsule_plugins.project.language import Kind, Outline, Symbol

_LONGEST_NAME = 120


class Definition(NamedTuple):
    name: str
    kind: Kind
    members: Node | None = None
    """The node whose children are definitions inside this one."""


@attrs.frozen
class Grammar:
    """A tree-sitter grammar with a language's rules. Called with a file's bytes, it gives the outline."""

    binding: Callable[[], object]
    """The `language` function of the grammar's wheel."""
    classify: Callable[[Node, bool], Definition | Node | None]
    """Takes a statement and whether it is in a class. A node in return is searched as if it were not there."""
    imports: Callable[[Node, bytes], Iterable[str]]
    prefixes: frozenset[str] = frozenset()
    """Nodes that stand before a definition and belong to it, such as attributes."""
    blocks: Callable[[Node, bytes], Iterable[Symbol]] | None = None
    """Finds the symbols that are not definitions and may stand at any depth, such as tests."""

    def __call__(self, source: bytes) -> Outline:
        root = parse(self.binding, source)
        symbols: list[Symbol] = []
        self._visit(root, "", symbols)
        if self.blocks:
            symbols = sorted([*symbols, *self.blocks(root, source)], key=lambda each: each.first)
        return Outline(symbols, list(dict.fromkeys(self.imports(root, source))), root.has_error)

    def _visit(self, parent: Node, owner: str, symbols: list[Symbol]) -> None:
        comment = prefix = before = 0
        for node in parent.named_children:
            first, (row, column) = node.start_point[0] + 1, node.end_point
            last, kind = row + (column > 0), node.type
            if first > before + 1:
                comment = 0
            if kind.endswith("comment"):
                comment = comment or (first if first > before else 0)
            elif kind in self.prefixes:
                prefix = prefix or first
            else:
                found = node if kind == "ERROR" else self.classify(node, bool(owner))
                if isinstance(found, Node):
                    self._visit(found, owner, symbols)
                elif found and found.name:
                    name, first = owner + found.name[:_LONGEST_NAME], prefix or first
                    symbols.append(Symbol(name, found.kind, first, last, min(comment or first, first)))
                    if found.members:
                        self._visit(found.members, f"{name}.", symbols)
                comment = prefix = 0
            before = last


def fuller(one: Outline, other: Outline) -> Outline:
    """Choose the outline with more symbols of two readings of a file's macros, and keep the imports of both."""
    best = max(one, other, key=lambda each: len(each.symbols))
    return best._replace(imports=list(dict.fromkeys([*one.imports, *other.imports])))


def parse(binding: Callable[[], object], source: bytes) -> Node:
    """Give the root of the syntax tree."""
    return tree_sitter.Parser(_load(binding)).parse(source).root_node


@functools.cache
def _load(binding: Callable[[], object]) -> tree_sitter.Language:
    return tree_sitter.Language(binding())


def text_of(node: Node | None) -> str:
    return " ".join((node.text or b"").decode(errors="replace").split()) if node else ""


def field_text(node: Node, field: str = "name") -> str:
    return text_of(node.child_by_field_name(field))


def parents_of(keyword: re.Pattern[bytes], root: Node, source: bytes) -> Iterator[Node]:
    """Give the node around each token that *keyword* matches, leaving out comments and strings.

    This finds imports at any depth for a fraction of the cost of a query, which visits every node.
    """
    for match in keyword.finditer(source):
        token = root.descendant_for_byte_range(*match.span())
        if token and token.byte_range == match.span() and (parent := token.parent):
            yield parent
