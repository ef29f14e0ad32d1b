"""Go."""

import posixpath
import re
from collections.abc import Iterator

import tree_sitter_go
from tree_sitter import Node

from capsule_plugins.project.language import Files, Language
from capsule_plugins.project.languages.syntax import Definition, Grammar, field_text

_GROUPS = frozenset({"import_declaration", "import_spec_list"})


def _classify(node: Node, in_class: bool) -> Definition | Node | None:
    match node.type:
        case "function_declaration":
            return Definition(field_text(node), "function")
        case "method_declaration":
            receiver = re.findall(r"\w+", field_text(node, "receiver").partition("[")[0])[-1:]
            return Definition(".".join([*receiver, field_text(node)]), "function")
        case "type_declaration" | "var_declaration" | "const_declaration" | "var_spec_list":
            return node
        case "type_spec" | "type_alias":
            return Definition(field_text(node), "type")
        case "var_spec" | "const_spec":
            return Definition(field_text(node), "value")
    return None


def _imports(root: Node, source: bytes) -> Iterator[str]:
    for node in root.named_children:
        if node.type == "import_spec":
            yield field_text(node, "path")[1:-1]
        elif node.type in _GROUPS:
            yield from _imports(node, source)


def _modules(files: Files) -> list[tuple[str, str]]:
    """List (module path, folder), the longest path first."""
    found = [
        (match[1], posixpath.dirname(path))
        for path in files.named("go.mod")
        if (match := re.search(r'(?m)^module\s+"?([^\s"]+)', files.read(path)))
    ]
    return sorted(found, key=lambda module: -len(module[0]))


def _folder_of(spec: str, files: Files) -> str | None:
    for module, home in files.derived(_modules):
        if f"{spec}/".startswith(f"{module}/"):
            return f"{home}{spec[len(module) :]}".strip("/")
    return None if "go.mod" in files else files.below_root(spec)


def _resolve(spec: str, importer: str, files: Files) -> list[str]:
    package = () if (folder := _folder_of(spec, files)) is None else files.inside(folder)
    return [path for path in package if path.endswith(".go") and not path.endswith("_test.go")]


GO = Language(
    "go",
    (".go",),
    Grammar(tree_sitter_go.language, _classify, _imports),
    _resolve,
    grammar=tree_sitter_go.language,
    manifests=("go.mod",),
    folder_is_package=True,
)
