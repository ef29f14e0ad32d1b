from collections import defaultdict
from collections.abc import Iterator, Mapping

from tree_sitter import Node

from capsule_plugins.project.language import Files, Language
from capsule_plugins.project.languages.syntax import Definition, Grammar, field_text, text_of

_METHODS = frozenset({"method_declaration", "constructor_declaration", "compact_constructor_declaration"})
_CLASSES = frozenset(f"{kind}_declaration" for kind in ("class", "interface", "enum", "record", "annotation_type"))


def _classify(node: Node, in_class: bool) -> Definition | Node | None:
    if node.type in _METHODS:
        return Definition(field_text(node), "function")
    if node.type in _CLASSES:
        return Definition(field_text(node), "class", node.child_by_field_name("body"))
    if node.type == "field_declaration" and (declarator := node.child_by_field_name("declarator")):
        return Definition(field_text(declarator), "value")
    return node if node.type == "enum_body_declarations" else None


def _imports(root: Node, source: bytes) -> Iterator[str]:
    for node in root.named_children:
        if node.type == "import_declaration":
            yield ".".join(map(text_of, node.named_children))
        elif node.type == "package_declaration":
            yield f"package {text_of(node.named_children[-1])}"


def _packages(files: Files) -> Mapping[str, list[str]]:
    """Map every ending of a folder's path, with dots for slashes, to the sources in such folders."""
    packages = defaultdict(list)
    for path in sorted(path for path in files.paths if path.endswith(".java")):
        folders = path.split("/")[:-1]
        for start in range(len(folders)):
            packages[".".join(folders[start:])].append(path)
    return packages


def _resolve(spec: str, importer: str, files: Files) -> list[str]:
    if spec.startswith("package "):
        # Tests share a package with the code that they test, from another folder.
        package, folder = files.derived(_packages).get(spec.split()[1], []), importer.rpartition("/")[0]
        in_test = "/test/" in f"/{importer}"
        return [path for path in package if in_test and path.rpartition("/")[0] != folder]
    if spec.endswith(".*") and (package := files.derived(_packages).get(spec[:-2], [])):
        return package
    parts = spec.split(".")
    for length in range(len(parts), 1, -1):
        if found := files.nearest("/".join(parts[:length]) + ".java", to=importer):
            return found
    return []


JAVA = Language(
    "java",
    (".java",),
    Grammar("tree_sitter_java:language", _classify, _imports),
    _resolve,
    folder_is_package=True,
)
