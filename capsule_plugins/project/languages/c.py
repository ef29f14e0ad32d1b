"""C and C++."""

import posixpath
import re
from collections.abc import Iterator

from tree_sitter import Node

from capsule_plugins.project.language import Files, Language
from capsule_plugins.project.languages.syntax import Definition, Grammar, field_text, parents_of, text_of

_INCLUDE = re.compile(rb"#[ \t]*include")
_SOURCES = (".c", ".cc", ".cpp", ".cxx")
_RECORDS = frozenset({"class_specifier", "struct_specifier", "union_specifier", "enum_specifier"})
_TRANSPARENT = frozenset(
    {"preproc_if", "preproc_ifdef", "preproc_else", "preproc_elif", "preproc_elifdef", "declaration_list"}
)


def _declared_name(node: Node) -> tuple[str, bool]:
    """Give the name at the heart of a declarator, and whether it is a function's."""
    is_function = False
    while inner := node.child_by_field_name("declarator") or (
        node.named_children[-1] if node.type in ("reference_declarator", "parenthesized_declarator") else None
    ):
        is_function |= inner.type == "function_declarator"
        node = inner
    return re.sub(r"(?<!operator)<[^<>]*>", "", text_of(node)).replace("::", "."), is_function


def _classify(node: Node, in_class: bool) -> Definition | Node | None:
    body = node.child_by_field_name("body")
    match node.type:
        case "function_definition" if field_text(node, "type") == "namespace":
            return body  # A macro after its name makes a namespace look like a function.
        case "function_definition":
            return Definition(_declared_name(node)[0], "function")
        case "template_declaration":
            return _classify(node.named_children[-1], in_class)
        case "namespace_definition" | "linkage_specification":
            return body if body and body.type == "declaration_list" else node
        case "type_definition":
            return Definition(_declared_name(node)[0], "type")
        case "preproc_function_def":
            return Definition(field_text(node), "function")
        case "preproc_def" if node.child_by_field_name("value"):
            return Definition(field_text(node), "value")
        case "declaration" | "field_declaration":
            record = node.child_by_field_name("type")
            if record and record.type in _RECORDS and record.child_by_field_name("body"):
                return _classify(record, in_class)
            if not in_class and node.child_by_field_name("declarator"):
                name, is_prototype = _declared_name(node)
                return None if is_prototype else Definition(name, "value")
        case kind if kind in _RECORDS and body:
            has_methods = kind == "class_specifier" or any(
                child.type in ("function_definition", "template_declaration") for child in body.named_children
            )
            name = field_text(node).partition("<")[0]
            return Definition(name, "class", body) if has_methods else Definition(name, "type")
    return node if node.type in _TRANSPARENT else None


def _imports(root: Node, source: bytes) -> Iterator[str]:
    for node in parents_of(_INCLUDE, root, source):
        if node.type == "preproc_include":
            yield field_text(node, "path")


def _resolve(spec: str, importer: str, files: Files) -> list[str]:
    name = spec[1:-1]
    beside = posixpath.normpath(posixpath.join(posixpath.dirname(importer), name))
    found = files.first([beside] if spec.startswith('"') else []) or files.nearest(name, to=importer)
    if spec.startswith("<") and "/" not in name:
        found = [path for path in found if "include/" in path]  # Not a namesake of a system header.
    # Who includes a header depends on the source that implements it.
    for header in found[:1]:
        stem = posixpath.splitext(posixpath.basename(header))[0]
        found += [path for ending in _SOURCES for path in files.nearest(stem + ending, to=header)]
    return found


C = Language("c", (".c",), Grammar("tree_sitter_c:language", _classify, _imports), _resolve)
CPP = Language(
    "c++",
    (".h", ".hh", ".hpp", ".hxx", ".cc", ".cpp", ".cxx", ".c++", ".ipp", ".tcc", ".tpp", ".inl"),
    Grammar("tree_sitter_cpp:language", _classify, _imports),
    _resolve,
)
