"""Rust."""

import contextlib
import posixpath
import re
import tomllib
from collections.abc import Iterator, Mapping

import tree_sitter_rust
from tree_sitter import Node

from capsule_plugins.project.language import Files, Kind, Language, Outline
from capsule_plugins.project.languages.syntax import Definition, Grammar, field_text, fuller, parents_of, text_of

_IMPORT = re.compile(rb"(?:use|mod)(?=\s)|(?:crate|super)(?=::)")
_AROUND_ITEMS = re.compile(
    rb"(?m)^[ \t]*+[\w:]++! ?\{"
    rb"(?=\s*+(?://|#\[|(?:pub|mod|use|fn|async|unsafe|impl|struct|enum|trait)\b))"
)
_CRATE_ROOTS = ("lib.rs", "main.rs")
_KINDS: dict[str, Kind] = {
    "function_item": "function",
    "function_signature_item": "function",
    "macro_definition": "function",
    "struct_item": "type",
    "enum_item": "type",
    "union_item": "type",
    "type_item": "type",
    "const_item": "value",
    "static_item": "value",
}


def _classify(node: Node, in_class: bool) -> Definition | Node | None:
    if kind := _KINDS.get(node.type):
        return Definition(field_text(node), kind)
    body = node.child_by_field_name("body")
    if body and node.type in ("impl_item", "trait_item", "mod_item"):
        name = field_text(node) or field_text(node, "type").partition("<")[0].rpartition("::")[2]
        return Definition(re.sub(r"^&('\w+ )?(mut )?", "", name), "class", body)
    return body if node.type == "foreign_mod_item" else None


def _paths_in(node: Node | None) -> Iterator[str]:
    if node is None or node.type.endswith("comment"):
        return
    if node.type == "scoped_use_list":
        head = field_text(node, "path")
        yield from (f"{head}::{tail}" for tail in _paths_in(node.child_by_field_name("list")))
    elif node.type == "use_list":
        yield from (path for child in node.named_children for path in _paths_in(child))
    else:
        yield text_of(node).partition(" as ")[0]


def _inline_modules(node: Node) -> Iterator[str]:
    if node.parent:
        yield from _inline_modules(node.parent)
        if node.parent.type == "mod_item":
            yield field_text(node.parent)


def _from_file(path: str, node: Node) -> str:
    """Make a relative path start at the file's module, and not at an inline one."""
    return "::".join(["self", *_inline_modules(node), path]) if path.startswith(("self::", "super::")) else path


def _imports(root: Node, source: bytes) -> Iterator[str]:
    for node in parents_of(_IMPORT, root, source):
        if node.type == "use_declaration":
            yield from (_from_file(path, node) for path in _paths_in(node.child_by_field_name("argument")))
        elif node.type == "mod_item" and not node.child_by_field_name("body"):
            yield _from_file(f"self::{field_text(node)}", node)
        elif node.type.startswith("scoped_"):
            while node.parent and node.parent.type.startswith("scoped_"):
                node = node.parent
            if node.type != "scoped_use_list":
                yield _from_file(text_of(node), node)


def _crates(files: Files) -> Mapping[str, str]:
    """Map the name of each crate to its source folder."""
    found = {}
    for path in files.named("Cargo.toml"):
        with contextlib.suppress(ValueError, LookupError, TypeError, AttributeError):
            name = tomllib.loads(files.read(path))["package"]["name"].replace("-", "_")
            found[name] = posixpath.join(posixpath.dirname(path), "src")
    return found


def _crate_folder(importer: str, files: Files) -> str:
    folder = posixpath.dirname(importer)
    while folder and not files.first(f"{folder}/{name}" for name in _CRATE_ROOTS):
        folder = posixpath.dirname(folder)
    return folder


def _resolve(spec: str, importer: str, files: Files) -> list[str]:
    head, *rest = spec.split("::")
    folder, name = posixpath.split(importer)
    is_root = name in (*_CRATE_ROOTS, "mod.rs") or posixpath.basename(folder) in ("tests", "examples", "benches", "bin")
    module = folder if is_root else importer.removesuffix(".rs")
    if head == "crate":
        module = _crate_folder(importer, files)
    elif head in (crates := files.derived(_crates)):
        module = crates[head]
    elif head != "self":
        rest.insert(0, head)
    # A path ends in items as well as modules, so the longest part of it that is a file wins.
    for length in range(len(rest), -1, -1):
        parts = [{"super": "..", "self": "."}.get(part, part) for part in rest[:length]]
        place = posixpath.normpath(posixpath.join(module, *parts))
        inside = (f"{place}/{name}".removeprefix("./") for name in ("mod.rs", *_CRATE_ROOTS))
        if found := files.first([f"{place}.rs", *inside]):
            return found if length or head != (rest or [""])[0] else []
    return []


def _outline(source: bytes) -> Outline:
    """Outline a file, with the items in `some_macro! { }`. The grammar reads those only as an `extern` block."""
    unwrapped, count = _AROUND_ITEMS.subn(b"extern {", source)
    outline = _GRAMMAR(unwrapped)
    return fuller(_GRAMMAR(source), outline) if count and outline.damaged else outline


_GRAMMAR = Grammar(tree_sitter_rust.language, _classify, _imports, frozenset({"attribute_item"}))
RUST = Language("rust", (".rs",), _outline, _resolve, grammar=tree_sitter_rust.language, manifests=("Cargo.toml",))
