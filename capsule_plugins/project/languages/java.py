"""Java."""

import posixpath
from collections import defaultdict
from collections.abc import Iterator, Mapping

import tree_sitter_java
from tree_sitter import Node

from capsule_plugins.project.index.words import code_words_of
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
    """List the imports. The file's own package, and one with `*`, is followed by the names that it could supply."""
    names = b" ".join(sorted({word for word in code_words_of(source) if word[:1].isupper()})).decode(errors="replace")
    own = ""
    for node in root.named_children:
        if node.type == "import_declaration":
            path = ".".join(map(text_of, node.named_children))
            yield f"{path.removesuffix('.*')}:{names}" if path.endswith(".*") else path
        elif node.type == "package_declaration":
            own = text_of(node.named_children[-1])
    yield f"{own}:{names}"


def _packages(files: Files) -> Mapping[str, list[str]]:
    """Map every ending of a folder's path, with dots for slashes, to the folders of sources that end so."""
    packages = defaultdict(list)
    for folder in sorted({posixpath.dirname(path) for path in files.paths if path.endswith(".java")}):
        parts = folder.split("/")
        for start in range(len(parts)):
            packages[".".join(parts[start:])].append(folder)
    return packages


def _resolve(spec: str, importer: str, files: Files) -> list[str]:
    package, is_package, names = spec.partition(":")
    # One package can lie in several folders, as a test's does with the code that it tests.
    folders = files.derived(_packages).get(package) if package else [posixpath.dirname(importer)]
    inner = files.below_root(package.replace(".", "/"))
    if not folders and inner is not None:
        folders = [inner]
    if is_package and folders:
        paths = (posixpath.join(folder, f"{name}.java") for folder in folders for name in names.split())
        return [path for path in paths if path in files]
    parts = package.split(".")
    for length in range(len(parts), 1, -1):
        if found := files.nearest("/".join(parts[:length]) + ".java", to=importer):
            return found
    return files.first([f"{inner}.java", f"{posixpath.dirname(inner)}.java"]) if inner else []


JAVA = Language(
    "java",
    (".java",),
    Grammar(tree_sitter_java.language, _classify, _imports),
    _resolve,
    grammar=tree_sitter_java.language,
    folder_is_package=True,
)
