"""C and C++."""

import functools
import posixpath
import re
from collections.abc import Callable, Iterator

import tree_sitter_c
import tree_sitter_cpp
from tree_sitter import Node

from capsule_plugins.project.language import Files, Language, Outline
from capsule_plugins.project.languages.preprocessor import without_export_macros, without_macros
from capsule_plugins.project.languages.syntax import Definition, Grammar, field_text, fuller, parents_of, text_of

_INCLUDE = re.compile(rb"#[ \t]*include")
_BARE_WORDS = re.compile(r"\( ?\w+(, ?\w+)* ?\)")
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
        if node.type == "operator_cast":
            break
    return _dotted(text_of(node)), is_function


def _dotted(name: str) -> str:
    """Write `A<T>::f` as `A.f`. What follows `operator` stays as it is, up to a conversion's brackets."""
    owner, *operator = re.split(r"\b(?=operator\b)", name, maxsplit=1)
    return re.sub(r"<[^:]*>|<.*>", "", owner).replace("::", ".") + re.sub(r"(?<=.{9})\(\).*", "", "".join(operator))


def _function_name(node: Node) -> str:
    """Give a function's name. A macro such as `TEST(Suite, Case)` has it in its arguments."""
    name, declarator = _declared_name(node)[0], node.child_by_field_name("declarator")
    arguments = declarator and field_text(declarator, "parameters")
    if name.isupper() and arguments and _BARE_WORDS.fullmatch(arguments) and not node.child_by_field_name("type"):
        return ".".join(re.findall(r"\w+", arguments))
    return name


def _classify(node: Node, in_class: bool) -> Definition | Node | None:
    body = node.child_by_field_name("body")
    match node.type:
        case "function_definition" if field_text(node, "type") == "namespace":
            return body  # A macro after its name makes a namespace look like a function.
        case "function_definition":
            return Definition(_function_name(node), "function")
        case "template_declaration" | "friend_declaration" if node.named_children:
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
            name = _dotted(field_text(node))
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
    if not found and (inner := files.below_root(name)):
        found = files.first([inner])
    if spec.startswith("<") and "/" not in name:
        found = [path for path in found if "include/" in path]  # Not a namesake of a system header.
    # Who includes a header depends on the source that implements it.
    for header in found[:1]:
        stem = posixpath.splitext(posixpath.basename(header))[0]
        found += [path for ending in _SOURCES for path in files.nearest(stem + ending, to=header)]
    return found


def _outline(binding: Callable[[], object], source: bytes) -> Outline:
    grammar, source = Grammar(binding, _classify, _imports), without_export_macros(source)
    plain = grammar(source)
    if not plain.damaged:
        return plain
    rewritten = grammar(without_macros(source))
    # The stray pieces of a bad parse count as symbols too, so a clean one wins even with fewer.
    return fuller(rewritten, plain if rewritten.damaged else plain._replace(symbols=()))


C = Language(
    "c",
    (".c",),
    functools.partial(_outline, tree_sitter_c.language),
    _resolve,
    grammar=tree_sitter_c.language,
    has_headers=True,
)
CPP = Language(
    "c++",
    (".h", ".hh", ".hpp", ".hxx", ".cc", ".cpp", ".cxx", ".c++", ".ipp", ".tcc", ".tpp", ".inl"),
    functools.partial(_outline, tree_sitter_cpp.language),
    _resolve,
    grammar=tree_sitter_cpp.language,
    has_headers=True,
)
