"""Tell from the syntax tree what part one token plays."""

import re
from collections.abc import Iterator

from tree_sitter import Node

from capsule_plugins.project.languages.syntax import field_text

_IMPORTS = ("import_statement", "import_from_statement", "import_declaration", "use_declaration")
_PATTERNS = ("pattern_list", "tuple_pattern", "array_pattern", "as_pattern_target")
_BOUND_FIELDS = {
    **dict.fromkeys(("assignment", "for_statement", "for_in_clause", "for_in_statement"), "left"),
    **dict.fromkeys(("short_var_declaration", "range_clause"), "left"),
    **dict.fromkeys(("variable_declarator", "var_spec", "named_expression", "enhanced_for_statement"), "name"),
    **dict.fromkeys(("function_definition", "function_declaration", "function_item"), "name"),
    **dict.fromkeys(("let_declaration", "for_expression"), "pattern"),
    "arrow_function": "parameter",
    "init_declarator": "declarator",
}
_KEYS = re.compile("property_identifier|field_identifier")
_TAKES_A_TYPE = re.compile(r"\b(cast|TypeVar(Tuple)?|ParamSpec|NewType|NamedTuple|namedtuple|TypedDict)$")
_DEEPEST = 8


def is_text(token: Node) -> bool:
    return bool(re.search("comment|string|text", token.type))


def is_key(token: Node) -> bool:
    """Say whether a token names a keyword argument, a field or a key, which is chosen by whoever receives it."""
    parent = token.parent
    if parent and parent.type == "keyword_argument":
        return token == parent.child_by_field_name("name")
    is_exported = parent and parent.parent and field_text(parent.parent, "left") == "module.exports"
    return bool(_KEYS.search(token.type)) and not is_exported and not import_around(token)


def is_name(token: Node) -> bool:
    """Say whether a token refers to something in scope, or binds it."""
    return token.type in ("identifier", "type_identifier") and not is_key(token)


def follows_a_dot(token: Node) -> bool:
    before = token.prev_sibling
    return bool(before and before.type in (".", "optional_chain", "?.", "::", "->"))


def binds(token: Node) -> bool:
    """Say whether a token brings a parameter or a variable into being."""
    if token.parent and token.parent.type == "expression_list":
        token = token.parent
    if not (parent := token.parent) or token.type == "type_identifier":
        return False
    if "parameter" in parent.type:
        return token not in (parent.child_by_field_name("value"), parent.child_by_field_name("type"))
    field = _BOUND_FIELDS.get(parent.type)
    return parent.type in _PATTERNS or bool(field and token == parent.child_by_field_name(field))


def import_around(token: Node) -> Node | None:
    """Give the statement that imports a token, if there is one."""
    for node in _around(token):
        if node.type in _IMPORTS or (node.type == "export_statement" and node.child_by_field_name("source")):
            return node
        if node.type == "variable_declarator" and field_text(node, "value").startswith("require("):
            return node.parent
    return None


def is_module(token: Node) -> bool:
    """Say whether a token can only name a module or a package."""
    if token.type == "package_identifier" or (token.parent and token.parent.type == "mod_item"):
        return True
    if not (statement := import_around(token)):
        return False
    source = statement.child_by_field_name("module_name") or statement.child_by_field_name("source")
    if source:
        return source.start_byte <= token.start_byte < source.end_byte
    return bool(token.parent and token.parent.type == "dotted_name")


def is_quoted_name(token: Node) -> bool:
    """Say whether a string holds names in scope, as in `__all__`, a quoted annotation and `TypeVar("T")`."""
    if (string := token.parent) and (arguments := string.parent) and (call := arguments.parent):
        if call.type == "call":
            return string == arguments.named_child(0) and bool(_TAKES_A_TYPE.search(field_text(call, "function")))
        if arguments.type == "keyword_argument":
            return field_text(arguments) == "bound"
    for node in _around(token):
        if node.type in ("subscript", "generic_type"):
            if (node.text or b"").partition(b"[")[0].endswith((b"Literal", b"Annotated")):
                return False
        elif node.type == "type" and node.parent and node.parent.type != "type_parameter":
            return True
        elif node.type in ("assignment", "augmented_assignment"):
            return field_text(node, "left") == "__all__"
    return False


def _around(token: Node) -> Iterator[Node]:
    """Give the nearest nodes around a token. Each step up costs a walk down from the root."""
    node = token.parent
    for _ in range(_DEEPEST):
        if node is None or node.type in ("block", "statement_block", "call", "call_expression"):
            return
        yield node
        node = node.parent
