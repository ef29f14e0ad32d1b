"""Follow the seed through Python source, to tell a use of it from a line that only reads it.

Whatever this cannot follow counts as a use.
"""

import ast
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from capsule_plugins.research.documents import python_nodes

VARIABLE = "CAPSULE_SEED"
_NOT_SOURCE = (".md", ".rst", ".txt", ".tex", ".lock", ".csv", ".tsv", ".json", ".jsonl", ".log")
_LARGEST_SOURCE = 2**22
_PASS_IT_ON = {"get", "getenv", "int", "str", "float", "abs", "format"}
_MAKE_A_GENERATOR = {"Random", "default_rng", "RandomState", "SeedSequence", "PCG64", "Generator", "PRNGKey"}
_ONLY_SHOW_IT = {"print", "debug", "info", "warning"}
_WRITE_IT_DOWN = {"dump", "dumps"}
_DRAW_NOTHING = {*sys.stdlib_module_names, "numpy", "matplotlib"}


def source_files(folder: Path, names: Iterable[str]) -> Iterator[Path]:
    """Give the files that may be a program's source."""
    paths = (folder / name for name in names if not name.lower().endswith(_NOT_SOURCE))
    return (path for path in paths if path.stat().st_size <= _LARGEST_SOURCE)


def reads_seed(folder: Path, names: Iterable[str]) -> bool:
    """Whether the code takes the seed and does something with it. Only in Python is its use followed."""
    nodes: list[ast.AST] = []
    for path in source_files(folder, names):
        source = path.read_bytes()
        if path.suffix == ".py" and (parsed := python_nodes(source)) is not None:
            nodes += parsed
        elif any(VARIABLE.encode() in re.split(rb"^\s*//|(?:^|\s)#", line)[0] for line in source.splitlines()):
            return True
    return _uses_seed(nodes)


def _uses_seed(nodes: Sequence[ast.AST]) -> bool:
    """Whether the seed can bear on anything. *nodes* are all those of all the files."""
    flow = _Flow(nodes)
    reads = [node for node in nodes if isinstance(node, ast.Constant) and VARIABLE in str(node.value)]
    try:
        return any(flow.is_used(node) for node in reads)
    except RecursionError:
        return True


def _name_of(node: ast.AST) -> str:
    return str(getattr(node, "attr", None) or getattr(node, "id", ""))


def _names_a_seed(key: ast.AST | None) -> bool:
    return isinstance(key, ast.Constant) and "seed" in str(key.value).lower()


class _Flow:
    """Names are matched by their spelling alone, across all scopes and files."""

    def __init__(self, nodes: Sequence[ast.AST]) -> None:
        self._nodes = nodes
        self._parents = {child: node for node in nodes for child in ast.iter_child_nodes(node)}
        self._followed: set[tuple[str, bool]] = set()

    def is_used(self, node: ast.AST, *, as_label: bool = False) -> bool:
        """Whether the value of *node* is used. It is *as_label* under a key such as `seed`, to be reported."""
        if self._never_runs(node):
            return False
        parent = self._parents.get(node)
        if isinstance(parent, ast.keyword):
            node, parent = parent, self._parents[parent]
        match parent:
            case ast.Expr():
                return False
            case ast.Assign(targets=[ast.Name(name)]) | ast.AnnAssign(target=ast.Name(name)):
                return self._name_is_used(name, as_label=as_label)
            case ast.Assign([ast.Subscript(ast.Name(name), key)], value) if node is value and _names_a_seed(key):
                return self._name_is_used(name, as_label=True)
            case ast.Subscript(ctx=ast.Store()) if as_label:
                return False
            case ast.Dict(keys, values) if node in values and (as_label or _names_a_seed(keys[values.index(node)])):
                return self.is_used(parent, as_label=True)
            case ast.Subscript(holder) if as_label and node is holder:
                return True
            case ast.Subscript() | ast.BinOp() | ast.BoolOp() | ast.JoinedStr() | ast.FormattedValue():
                return self.is_used(parent)
            case ast.Call(function) if node is not function:
                return self._call_uses_it(parent, as_label=as_label)
        return True

    def _call_uses_it(self, call: ast.Call, *, as_label: bool) -> bool:
        name = _name_of(call.func)
        if name in _PASS_IT_ON | _MAKE_A_GENERATOR:
            return self.is_used(call)
        if name == "seed" and _name_of(getattr(call.func, "value", call.func)) == "random":
            return self._anything_draws()
        return not (name in _ONLY_SHOW_IT or (as_label and name in _WRITE_IT_DOWN))

    def _name_is_used(self, name: str, *, as_label: bool) -> bool:
        if (name, as_label) in self._followed:
            return False
        self._followed.add((name, as_label))
        uses = [
            node
            for node in self._nodes
            if isinstance(node, (ast.Name, ast.Attribute)) and isinstance(node.ctx, ast.Load) and _name_of(node) == name
        ]
        renamed = any(isinstance(node, ast.alias) and node.name == name and node.asname for node in self._nodes)
        return renamed or any(self.is_used(node, as_label=as_label) for node in uses)

    def _never_runs(self, node: ast.AST) -> bool:
        while parent := self._parents.get(node):
            match parent:
                case ast.If(ast.Constant(value), body) | ast.While(ast.Constant(value), body):
                    if not value and node in body:
                        return True
            node = parent
        return False

    def _anything_draws(self) -> bool:
        """Whether a global generator may be drawn from: by the code itself, or by a library that it imports."""
        for node in self._nodes:
            match node:
                case ast.Attribute(holder, name) if _name_of(holder) == "random" and name != "seed":
                    return True
                case ast.alias(name, alias) if alias and name.endswith("random"):
                    return True
                case ast.Import(names) if any(each.name.partition(".")[0] not in _DRAW_NOTHING for each in names):
                    return True
                case ast.ImportFrom(str(module)):
                    if module.endswith("random") or module.partition(".")[0] not in _DRAW_NOTHING:
                        return True
        return False
