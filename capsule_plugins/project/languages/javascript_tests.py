"""The `test(...)` and `describe(...)` blocks of JavaScript's test runners, as symbols."""

import re
from collections.abc import Iterator

from tree_sitter import Node

from capsule_plugins.project.language import TITLE_SEPARATOR, Kind, Symbol
from capsule_plugins.project.languages.syntax import field_text, text_of

_SUITES = r"[xf]?describe|x?context|suite"
_MODIFIERS = (
    "only|skip|todo|serial|failing|fails|fixme|concurrent|sequential|parallel|shuffle|ignore|each|for|if|skipIf|runIf"
)
_START = re.compile(rf"\b(?:{_SUITES}|x?test|[xf]?it|specify)(?=(?:\s*\.(?:{_MODIFIERS}))*\s*[(`<])".encode())
_RUNNERS = re.compile(r"s?t+\d?|test|tap|Deno|QUnit")
"""What may stand before the dot. `pattern.test(text)` and `schema.test(name, check)` are no tests."""
_FUNCTIONS = ("function_expression", "arrow_function", "generator_function")
_STATEMENTS = ("expression_statement", "await_expression", "return_statement", "arrow_function", "array")
_LONGEST_TITLE = 200


def blocks(root: Node, source: bytes) -> Iterator[Symbol]:
    """Give the tests and suites at any depth, also those in loops and helpers, in the order of the file."""
    around: list[tuple[int, str]] = []
    for match in _START.finditer(source):
        token = root.descendant_for_byte_range(*match.span())
        call = _call_of(token) if token and token.byte_range == match.span() else None
        kind: Kind = "suite" if re.fullmatch(_SUITES, match[0].decode()) else "test"
        if not call or not (title := _title(call, kind)):
            continue
        around = [each for each in around if each[0] >= call.end_byte]
        around.append((call.end_byte, title[:_LONGEST_TITLE]))
        name = TITLE_SEPARATOR.join(each for _, each in around)
        yield Symbol(name, kind, call.start_point[0] + 1, call.end_point[0] + 1, _top(call))


def _call_of(token: Node) -> Node | None:
    """Give the whole call that a word begins, as in `it.each(rows)(title, body)`, if that is a statement."""
    node = token
    if token.type == "property_identifier" and token.parent:
        node = token.parent
        if not _RUNNERS.fullmatch(field_text(node, "object")):
            return None
    while (parent := node.parent) and node in map(parent.child_by_field_name, ("function", "object")):
        if node.type == "call_expression" and parent.type == "member_expression":
            return node  # Mocha's `it(...).timeout(500)`.
        node = parent
    return node if node.type == "call_expression" and parent and parent.type in _STATEMENTS else None


def _title(call: Node, kind: Kind) -> str:
    """Give the title as it is written. Without a function to run, the call must look like one of AVA's macros."""
    arguments = call.child_by_field_name("arguments")
    first, *rest = [each for each in (arguments.named_children if arguments else ()) if each.type != "comment"] or [
        call
    ]
    if first.type == "object":
        names = [pair for pair in first.named_children if field_text(pair, "key") == "name"]
        return _literal(names[0].child_by_field_name("value")) if names else ""
    if first.type in _FUNCTIONS:
        return field_text(first)
    has_body = any(each.type in _FUNCTIONS for each in rest)
    is_macro = kind == "test" and rest and rest[0].type in ("identifier", "call_expression", "member_expression")
    return _literal(first) if has_body or (is_macro and first.type in ("string", "template_string")) else ""


def _literal(node: Node | None) -> str:
    if node and node.type == "binary_expression" and all(each.type == "string" for each in node.named_children):
        return "".join(map(_literal, node.named_children))
    if not node or node.type not in ("string", "template_string"):
        return text_of(node)
    text = (node.text or b"").decode(errors="replace")[1:-1]
    return re.sub(r"\\(['\"`\\])", r"\1", re.sub(r"\s*[\r\n]\s*", " ", text))


def _top(call: Node) -> int:
    """Give the line on which the comments directly above a call start."""
    node, row = call.parent, call.start_point[0]
    while node and (node := node.prev_sibling) and node.type == "comment" and node.end_point[0] == row - 1:
        if node.prev_sibling and node.prev_sibling.end_point[0] == node.start_point[0]:
            break
        row = node.start_point[0]
    return row + 1
