"""JavaScript and TypeScript."""

import contextlib
import json
import posixpath
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import tree_sitter_javascript
import tree_sitter_typescript
from tree_sitter import Node

from capsule_plugins.project.language import Files, Kind, Language, Outline
from capsule_plugins.project.languages.javascript_tests import blocks
from capsule_plugins.project.languages.syntax import Definition, Grammar, field_text, fuller, parents_of, text_of

_IMPORT = re.compile(rb"(?:import|from|require)(?=\s*[(\"'])")
_GENERIC_OVERLOAD = re.compile(rb"(?:(?<=\n)|(?<=\n )|(?<=\n   ))[ \t](?=<\s*\w+(?: extends | = |,|>\())")
_JSON_EXTRAS = re.compile(r'("(?:\\.|[^"\\])*")|//[^\n]*|/\*.*?\*/', re.DOTALL)
_ENDINGS = (".ts", ".tsx", ".js", ".jsx", ".mts", ".mjs", ".cts", ".cjs", ".d.ts", ".json")
_CONFIGS = ("tsconfig.json", "tsconfig.base.json", "tsconfig.app.json", "jsconfig.json")
_LAMBDAS = ("function_expression", "arrow_function", "generator_function")
_WHOLE_EXPORT = ("default", "module.exports")
_KINDS: dict[str, Kind] = {
    "function_declaration": "function",
    "generator_function_declaration": "function",
    "function_signature": "function",
    "method_definition": "function",
    "method_signature": "function",
    "abstract_method_signature": "function",
    "class_declaration": "class",
    "abstract_class_declaration": "class",
    "internal_module": "class",
    "module": "class",
    "interface_declaration": "type",
    "type_alias_declaration": "type",
    "enum_declaration": "type",
}


def _classify(node: Node, in_class: bool) -> Definition | Node | None:
    if kind := _KINDS.get(node.type):
        members = node.child_by_field_name("body") if kind == "class" else None
        return Definition(field_text(node).strip("\"'"), kind, members)
    inner = next((child for child in node.named_children if child.type not in ("comment", "decorator")), None)
    match node.type:
        case "export_statement" if value := node.child_by_field_name("value"):
            return _binding("default", value)
        case "export_statement" | "ambient_declaration" | "expression_statement" if inner:
            return _classify(inner, in_class)
        case "parenthesized_expression" | "unary_expression" if inner:
            return _classify(inner, in_class)
        case "lexical_declaration" | "variable_declaration" if inner:
            is_alone = sum(child.type == "variable_declarator" for child in node.named_children) == 1
            return _classify(inner, in_class) if is_alone else node
        case "variable_declarator" if inner and inner.type == "identifier":
            return _binding(text_of(inner), node.child_by_field_name("value"))
        case "assignment_expression":
            left = re.sub(r"^(module\.)?exports\.|prototype\.", "", field_text(node, "left"))
            return _binding(left, node.child_by_field_name("right"))
        case "field_definition" | "public_field_definition" | "pair":
            label = field_text(node) or field_text(node, "property") or field_text(node, "key").strip("\"'")
            found = _binding(label, node.child_by_field_name("value"))
            return found if isinstance(found, Definition) and found.kind == "function" else None
        case "call_expression":
            return _wrapped_module(node)
        case "statement_block":
            return node
    return None


def _binding(name: str, value: Node | None) -> Definition | Node | None:
    if value is None:
        return Definition(name, "value")
    if value.type in ("as_expression", "satisfies_expression", "parenthesized_expression"):
        return _binding(name, value.named_child(0))
    if value.type == "identifier" and name in _WHOLE_EXPORT:
        return None
    if value.type == "object" and any(map(_is_method, value.named_children)):
        return value if name in _WHOLE_EXPORT else Definition(name.removesuffix(".prototype"), "class", value)
    if value.type == "class":
        return Definition(field_text(value) or name, "class", value.child_by_field_name("body"))
    if (value.text or b"").startswith(b"require("):
        return None
    return Definition(name, "function" if _is_function(value) else "value")


def _is_function(value: Node) -> bool:
    """Say whether a value is a function, also one passed to a wrapper, as in `memo(() => ...)`."""
    arguments = value.child_by_field_name("arguments") if value.type == "call_expression" else None
    return any(node.type in _LAMBDAS for node in (arguments.named_children if arguments else [value]))


def _is_method(member: Node) -> bool:
    value = member.child_by_field_name("value")
    return member.type == "method_definition" or bool(value and value.type in _LAMBDAS)


def _wrapped_module(call: Node) -> Node | None:
    """Give the body of a function that is called where it stands, or of the factory that is passed to one."""
    callee, arguments = call.child_by_field_name("function"), call.child_by_field_name("arguments")
    if not callee or not arguments or callee.type not in ("parenthesized_expression", *_LAMBDAS):
        return None
    parts = [callee, *callee.named_children, *arguments.named_children]
    lambdas = [part for part in parts if part.type in _LAMBDAS]
    return lambdas[-1].child_by_field_name("body") if lambdas else None


def _imports(root: Node, source: bytes) -> Iterator[str]:
    for node in parents_of(_IMPORT, root, source):
        call = node.parent if node.type == "import" and node.parent else node
        arguments = call.child_by_field_name("arguments")
        string = arguments.named_child(0) if arguments and arguments.named_child_count else None
        if call.type == "call_expression" and field_text(call, "function") not in ("require", "import"):
            continue
        if (string := string or node.child_by_field_name("source")) and string.type == "string":
            yield text_of(string)[1:-1]


def _manifest(path: str, files: Files) -> Any:
    """TypeScript's settings may hold comments and trailing commas."""
    return json.loads(re.sub(r",(\s*[}\]])", r"\1", _JSON_EXTRAS.sub(r"\1", files.read(path))))


def _aliases(files: Files) -> list[tuple[str, str, str]]:
    """List (the folder in which it holds, pattern, target) from `paths` and `baseUrl`, innermost first."""
    found = []
    for path in sorted((path for name in _CONFIGS for path in files.named(name)), key=len, reverse=True):
        with contextlib.suppress(ValueError, LookupError, TypeError, AttributeError):
            options, folder = _manifest(path, files)["compilerOptions"], path[: path.rfind("/") + 1]
            base = posixpath.join(folder, options.get("baseUrl", ""))
            paths = [*options.get("paths", {}).items(), *([("*", ["*"])] if "baseUrl" in options else [])]
            found += [(folder, pattern, posixpath.join(base, to)) for pattern, all_ in paths for to in all_]
    return found


def _packages(files: Files) -> Mapping[str, str]:
    found = {}
    for path in files.named("package.json"):
        with contextlib.suppress(ValueError, LookupError, TypeError):
            found[json.loads(files.read(path))["name"]] = posixpath.dirname(path)
    return found


def _places(spec: str, importer: str, files: Files) -> Iterator[str]:
    if spec.startswith("."):
        yield posixpath.join(posixpath.dirname(importer), spec)
        return
    for folder, pattern, target in files.derived(_aliases):
        head, star, _ = pattern.partition("*")
        if importer.startswith(folder) and (spec.startswith(head) if star else spec == head):
            yield target.replace("*", spec[len(head) :])
    parts, length = spec.split("/"), 1 + spec.startswith("@")
    if (home := files.derived(_packages).get("/".join(parts[:length]))) is not None:
        yield from (posixpath.join(home, folder, *parts[length:]) for folder in ("src", "", "lib"))


def _resolve(spec: str, importer: str, files: Files) -> list[str]:
    for place in map(posixpath.normpath, _places(spec, importer, files)):
        # TypeScript imports `x.js` and means `x.ts`.
        stems = (re.sub(r"\.[cm]?jsx?$", "", place), f"{place}/index".removeprefix("./"))
        if found := files.first([place]) or files.first(stem + end for stem in stems for end in _ENDINGS):
            return found
    return []


def _language(name: str, suffixes: tuple[str, ...], binding: Callable[[], object]) -> Language:
    grammar = Grammar(binding, _classify, _imports, frozenset({"decorator"}), blocks)

    def outline(source: bytes) -> Outline:
        found = grammar(source)
        # The grammar loses the rest of a file at a generic overload that no semicolon precedes.
        return fuller(found, grammar(_GENERIC_OVERLOAD.sub(b";", source))) if found.damaged else found

    return Language(
        name, suffixes, outline, _resolve, grammar=binding, manifests=(*_CONFIGS, "package.json"), version=2
    )


JAVASCRIPT = _language("javascript", (".js", ".jsx", ".mjs", ".cjs"), tree_sitter_javascript.language)
TYPESCRIPT = _language("typescript", (".ts", ".mts", ".cts"), tree_sitter_typescript.language_typescript)
TSX = _language("typescript", (".tsx",), tree_sitter_typescript.language_tsx)
