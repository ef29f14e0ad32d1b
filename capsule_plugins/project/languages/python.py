"""Python."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping

import tree_sitter_python
from tree_sitter import Node

from capsule_plugins.project.language import Files, Language, Outline
from capsule_plugins.project.languages.syntax import Definition, Grammar, field_text, parents_of, text_of

_IMPORT = re.compile(rb"import\b")
_FUNCTION = re.compile(
    rb"(?P<head>\n(?P<indent>[ \t]*+)def \w+\((?:[^()]*+|.*)\)(?: -> .*)?:)"
    rb"(?P<body>(?:(?:\r?\n[ \t]*+(?:#[^\r\n]*+)?(?=\r?\n))*+\r?\n(?P=indent)[ \t]++[^#\s][^\r\n]*+)++)"
)
_TRANSPARENT = frozenset(
    {"if_statement", "elif_clause", "else_clause", "try_statement", "except_clause", "with_statement", "block"}
)


def _classify(node: Node, in_class: bool) -> Definition | Node | None:
    if node.type == "decorated_definition":
        node = node.child_by_field_name("definition") or node
    match node.type:
        case "function_definition":
            return Definition(field_text(node), "function")
        case "class_definition":
            return Definition(field_text(node), "class", node.child_by_field_name("body"))
        case "type_alias_statement":
            return Definition(field_text(node, "left").partition("[")[0], "type")
        case "expression_statement" if not in_class and node.children[0].type == "assignment":
            name = field_text(node.children[0], "left")
            return Definition(name, "value") if name.isidentifier() else None
    return node if node.type in _TRANSPARENT else None


def _imports(root: Node, source: bytes) -> Iterator[str]:
    """List the imports: `import a.b` as `a.b`, and `from a import b` as `a:b`."""
    for node in parents_of(_IMPORT, root, source):
        names = [text_of(name).partition(" as ")[0] for name in node.children_by_field_name("name")]
        if node.type == "import_statement":
            yield from names
        elif node.type == "import_from_statement":
            module = field_text(node, "module_name")
            yield from (f"{module}:{name}" for name in names or ["*"])


def _package_homes(files: Files) -> Mapping[str, list[str]]:
    """Map each top-level package to the folders that hold one of that name, shallowest first."""
    homes = defaultdict(list)
    for marker in sorted(files.named("__init__.py"), key=len):
        home, _, package = posixpath.dirname(marker).rpartition("/")
        if posixpath.join(home, "__init__.py") not in files:
            homes[package].append(home)
    return homes


def _search_path(module: str, importer: str, files: Files) -> Iterator[str]:
    folder = importer
    if dots := len(module) - len(module.lstrip(".")):
        yield "/".join(importer.split("/")[:-dots])
        return
    while folder := folder.rpartition("/")[0]:
        if f"{folder}/__init__.py" not in files:
            yield folder
    yield from ("", "src")
    yield from files.derived(_package_homes).get(module.partition(".")[0], ())


def _resolve(spec: str, importer: str, files: Files) -> list[str]:
    module, _, name = spec.partition(":")
    tail = module.lstrip(".").replace(".", "/")
    bases = [f"{home}/{tail}".strip("/") for home in _search_path(module, importer, files)]
    if not module.startswith(".") and (inner := files.below_root(tail)) is not None:
        bases.append(inner)
    for base in bases:
        member = f"{base}/{name}".lstrip("/")
        package = f"{base}/__init__.py".lstrip("/")
        for path in (f"{member}.py", f"{member}/__init__.py", package, f"{base}.py", f"{base}.pyi"):
            if path in files.paths:
                return [path]
    return []


def _hollow(function: re.Match[bytes]) -> bytes:
    head, body, indent = function["head"], function["body"], function["indent"]
    if b"import " in body or body.count(b'"""') % 2 or body.count(b"'''") % 2 or body.rstrip().endswith(b"\\"):
        return function[0]
    return head + b"\n" * body.count(b"\n") + indent + b" 0"


def _outline(source: bytes) -> Outline:
    """Parsing is most of a scan's time, and of most function bodies only the last line's number is needed.

    Where hollowing them has misread the file, the parse fails, and the file is parsed as it is.
    """
    outline = GRAMMAR(_FUNCTION.sub(_hollow, source))
    return GRAMMAR(source) if outline.damaged else outline


GRAMMAR = Grammar(tree_sitter_python.language, _classify, _imports)
PYTHON = Language("python", (".py", ".pyi", ".pyw"), _outline, _resolve, grammar=tree_sitter_python.language)
