"""Tell whether a code-mode cell does nothing with its tools' output but print it.

A cell gets the same text as the model, so one that parses output must get the original.
This follows each result to every use. A construct that it does not know counts as parsing.
"""

from __future__ import annotations

import enum
import functools
from collections.abc import Iterable, Iterator

import tree_sitter_javascript
from tree_sitter import Language, Node, Parser

_LONGEST_CELL = 30_000
"""The parser takes quadratic time over some broken sources."""
_MOST_STEPS = 5_000
_NAMES = ("identifier", "shorthand_property_identifier")
_CARRIERS = ("await_expression", "parenthesized_expression", "array", "object", "spread_element", "pair")
_BRANCHES = ("if_statement", "switch_statement", "ternary_expression", "catch_clause", "while_statement")
_FUNCTIONS = ("arrow_function", "function_expression", "function_declaration", "method_definition")
_JUMPS = ("break_statement", "continue_statement", "throw_statement")
_ESCAPES = ("eval", "Function", "globalThis", "arguments", "exit")
_HOLDS_TEXT = ("output", "text")
_HOLDS_RESULT = ("value", "content")
_HOLDS_NO_OUTPUT = ("exit_code", "session_id", "wall_time_seconds", "chunk_id", "status", "reason", "isError", "length")
_KEEPS_TEXT = ("trim", "trimEnd", "join")


class _Use(enum.IntEnum):
    """What becomes of a value. Of several uses, the highest counts."""

    DROPPED = 0
    PRINTED = 1
    PARSED = 2


def only_prints(source: str) -> bool:
    """True if the cell is sure to print each command's and each Capsule call's output, and uses it for nothing else."""
    if len(source) > _LONGEST_CELL:
        return False
    root = Parser(_javascript()).parse(source.encode(errors="replace")).root_node
    try:
        return not root.has_error and _Cell(root).only_prints()
    except RecursionError:
        return False


@functools.cache
def _javascript() -> Language:
    return Language(tree_sitter_javascript.language())


class _Cell:
    def __init__(self, root: Node) -> None:
        self._names: dict[str, list[Node]] = {}
        self._keys: set[str] = set()
        """The keys under which the cell has put a result: `{status: result}.status` does hold output."""
        self._jumps = False
        self._steps = 0
        for node in _descendants(root):
            self._jumps |= node.type in _JUMPS
            if node.type in _NAMES:
                self._names.setdefault(_source(node), []).append(node)

    def only_prints(self) -> bool:
        if self._jumps or any(name in self._names for name in _ESCAPES):
            return False
        if any(not _call_of(name) and not _is_callback(name) for name in self._names.get("text", [])):
            return False
        for name in self._names.get("tools", []):
            member = name.parent
            if not member or member.type != "member_expression" or not (call := _call_of(member)):
                return False
            tool = _source(member.child_by_field_name("property"))
            is_shortened = tool in ("exec_command", "shell_command") or tool.startswith("mcp__capsule__")
            if is_shortened and self._follow(call, is_text=False) != _Use.PRINTED:
                return False
        return True

    def _follow(self, node: Node, *, is_text: bool) -> _Use:
        """Give the use of *node*, which is a result, or text taken from one, or a collection of either."""
        parent = node.parent
        self._steps += 1
        if parent is None or self._steps > _MOST_STEPS:
            return _Use.PARSED
        match parent.type:
            case "expression_statement":
                return _Use.DROPPED
            case kind if kind in _CARRIERS:
                self._keys.add(_source(parent.child_by_field_name("key") or node).strip("'\""))
                return self._follow(parent, is_text=is_text)
            case "template_substitution" if parent.parent:
                return self._follow(parent.parent, is_text=True)
            case "binary_expression" if _source(parent.child_by_field_name("operator")) == "+":
                return self._follow(parent, is_text=True)
            case "binary_expression" if _source(parent.child_by_field_name("operator")) in ("||", "??"):
                is_default = node != parent.child_by_field_name("left")
                return _Use.PARSED if is_default else self._follow(parent, is_text=is_text)
            case "member_expression":
                return self._member(parent, is_text=is_text)
            case "subscript_expression" if not is_text and node == parent.child_by_field_name("object"):
                return self._element(parent)
            case "arguments" if parent.parent:
                return self._argument(parent.parent, node, is_text=is_text)
            case "variable_declarator":
                return self._bound(parent.child_by_field_name("name"), is_text=is_text)
            case "for_in_statement" if not is_text and _source(parent.child_by_field_name("operator")) == "of":
                return self._bound(parent.child_by_field_name("left"), is_text=False)
            case "arrow_function" | "return_statement":
                return self._returned(parent, is_text=is_text)
        return _Use.PARSED

    def _member(self, member: Node, *, is_text: bool) -> _Use:
        name = _source(member.child_by_field_name("property"))
        if call := _call_of(member):
            if name in _KEEPS_TEXT:
                return self._follow(call, is_text=True)
            return self._each(call, is_text=is_text) if name in ("map", "forEach") else _Use.PARSED
        if name in _HOLDS_TEXT or name in _HOLDS_RESULT:
            return self._follow(member, is_text=is_text or name in _HOLDS_TEXT)
        return _Use.DROPPED if self._holds_no_output(name) and not is_text else _Use.PARSED

    def _element(self, subscript: Node) -> _Use:
        """Only a block of an MCP result, or the element of a loop: `results[0]` leaves the others unprinted."""
        index = subscript.child_by_field_name("index")
        is_block = _source(subscript.child_by_field_name("object")).endswith(".content")
        is_looped = index and index.type == "identifier" and _ancestor(subscript, ("for_statement",))
        return self._follow(subscript, is_text=False) if is_block or is_looped else _Use.PARSED

    def _argument(self, call: Node, argument: Node, *, is_text: bool) -> _Use:
        if argument != _first_argument(call):
            return _Use.PARSED
        match _source(call.child_by_field_name("function")):
            case "text":
                return _Use.PRINTED if _always_runs(call) else _Use.DROPPED
            case "JSON.stringify" if _has_no_replacer(call):
                return self._follow(call, is_text=True)
            case "Promise.all" | "Promise.allSettled":
                return self._follow(call, is_text=is_text)
        return _Use.PARSED

    def _each(self, call: Node, *, is_text: bool) -> _Use:
        callback = _first_argument(call)
        if _source(callback) == "text":
            return _Use.PRINTED if _always_runs(call) else _Use.DROPPED
        if not callback or callback.type != "arrow_function":
            return _Use.PARSED
        listed = callback.child_by_field_name("parameters")
        parameters = listed.named_children if listed else [callback.child_by_field_name("parameter")]
        return self._bound(parameters[0], is_text=is_text) if len(parameters) in (1, 2) else _Use.PARSED

    def _returned(self, node: Node, *, is_text: bool) -> _Use:
        function = node if node.type == "arrow_function" else _ancestor(node, _FUNCTIONS)
        if function and _is_callback(function) and function.parent and function.parent.parent:
            return self._follow(function.parent.parent, is_text=is_text)
        return _Use.PARSED

    def _bound(self, pattern: Node | None, *, is_text: bool) -> _Use:
        """Give the use of a value that is bound to *pattern*. All variables of one name are taken as one."""
        if pattern is None:
            return _Use.PARSED
        if pattern.type in ("identifier", "shorthand_property_identifier_pattern"):
            uses = [name for name in self._names.get(_source(pattern), []) if not _is_declared(name)]
            return _highest(self._follow(name, is_text=is_text) for name in uses)
        if pattern.type == "array_pattern" and not is_text:
            each = {self._bound(element, is_text=False) for element in pattern.named_children}
            return each.pop() if len(each) == 1 else _Use.PARSED
        if pattern.type == "object_pattern" and not is_text:
            return _highest(map(self._bound_property, pattern.named_children))
        return _Use.PARSED

    def _bound_property(self, part: Node) -> _Use:
        key = _source(part.child_by_field_name("key") or part)
        if key in _HOLDS_TEXT or key in _HOLDS_RESULT:
            return self._bound(part.child_by_field_name("value") or part, is_text=key in _HOLDS_TEXT)
        return _Use.DROPPED if self._holds_no_output(key) else _Use.PARSED

    def _holds_no_output(self, key: str) -> bool:
        return key in _HOLDS_NO_OUTPUT and key not in self._keys


def _highest(uses: Iterable[_Use]) -> _Use:
    return max(uses, default=_Use.DROPPED)


def _source(node: Node | None) -> str:
    return node.text.decode() if node and node.text else ""


def _descendants(root: Node) -> Iterator[Node]:
    """Finding a node's parent takes as long as the node is deep, so the recursion limit is a welcome one."""
    yield root
    for child in root.named_children:
        yield from _descendants(child)


def _ancestor(node: Node, kinds: tuple[str, ...]) -> Node | None:
    parent = node.parent
    return parent if parent is None or parent.type in kinds else _ancestor(parent, kinds)


def _call_of(function: Node) -> Node | None:
    call = function.parent
    return (
        call if call and call.type == "call_expression" and call.child_by_field_name("function") == function else None
    )


def _arguments(call: Node) -> list[Node]:
    listed = call.child_by_field_name("arguments")
    return [node for node in listed.named_children if node.type != "comment"] if listed else []


def _first_argument(call: Node) -> Node | None:
    return next(iter(_arguments(call)), None)


def _has_no_replacer(call: Node) -> bool:
    return all(node.type == "null" for node in _arguments(call)[1:2])


def _is_callback(function: Node) -> bool:
    call = function.parent.parent if function.parent and function.parent.type == "arguments" else None
    return bool(call and _source(call.child_by_field_name("function")).endswith((".map", ".forEach")))


def _is_declared(name: Node) -> bool:
    parent = name.parent
    return parent is not None and (
        parent.type in ("formal_parameters", "array_pattern", "pair_pattern")
        or any(parent.child_by_field_name(field) == name for field in ("name", "parameter"))
        or (parent.type == "for_in_statement" and parent.child_by_field_name("left") == name)
    )


def _always_runs(node: Node) -> bool:
    parent = node.parent
    if parent is None:
        return True
    is_optional = parent.type in (*_BRANCHES, "binary_expression") or (
        parent.type in _FUNCTIONS and not _is_callback(parent)
    )
    return not is_optional and _always_runs(parent)
