"""Check expressions: a small part of Python, interpreted from its syntax tree and strict about types.

Python would let `"false"`, `all([])` and `True > 0.5` pass. Here each is an error, which fails the capsule.
"""

import ast
import json
import math
import operator
import statistics
from collections.abc import Callable
from typing import Any, cast

from capsule_plugins.research.documents import parse_python
from capsule_plugins.research.errors import CheckError

KeyPath = tuple[str | int, ...]

MAX_CHARS = 2000
_MAX_DEPTH = 100
_MAX_BITS = 4096
_MAX_ITEMS = 1_000_000
_FUNCTIONS = ("abs", "all", "any", "len", "max", "mean", "median", "min", "round", "stdev", "sum")
_STATISTICS: dict[str, Callable[[list[Any]], Any]] = {
    "mean": statistics.fmean,
    "median": statistics.median,
    "stdev": statistics.stdev,
}
_ARITHMETIC: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
}
_ORDER: dict[type, Callable[[Any, Any], bool]] = {
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_KINDS = {
    bool: "boolean",
    int: "number",
    float: "number",
    str: "string",
    list: "array",
    dict: "object",
    type(None): "null",
}


def kind_of(value: object) -> str:
    """Name a value's JSON type."""
    return _KINDS[type(value)]


def brief(value: object) -> str:
    """Write a value as JSON of at most 60 characters."""
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= 60 else f"{text[:57]}..."


def dotted(path: KeyPath) -> str:
    """Write a path as `a.b[0]`."""
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path).removeprefix(".")


def look_up(results: Any, path: KeyPath) -> Any:
    """Give the value at *path*, or raise `CheckError`."""
    for depth, step in enumerate(path):
        results = _step(results, step, dotted(("results", *path[:depth])))
    return results


class Expression:
    """A parsed check. Making one raises `CheckError` for anything outside the language."""

    def __init__(self, source: str) -> None:
        if len(source) > MAX_CHARS:
            raise CheckError(f"the expression is longer than {MAX_CHARS} characters. Use a script check")
        try:
            self._tree = cast("ast.Expression", parse_python(f"(\n{source}\n)", "eval")).body
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            raise CheckError(f"the expression does not parse: {getattr(error, 'msg', 'too deep')}") from None
        self.reads: list[KeyPath] = []
        """The keys of the results that it reads, as far as they are spelt out."""
        self._admit(self._tree, 0)

    @property
    def conditions(self) -> list[ast.expr]:
        """The parts that must all hold: the operands of an outermost `and`, or of `all([...])`, or the whole."""
        match self._tree:
            case ast.BoolOp(ast.And(), parts) | ast.Call(ast.Name("all"), [ast.List(parts)]):
                return parts
        return [self._tree]

    @property
    def comparisons(self) -> int:
        return sum(len(node.ops) for node in ast.walk(self._tree) if isinstance(node, ast.Compare))

    @property
    def list_reads(self) -> list[KeyPath]:
        """The keys that it uses as lists."""
        lists = []
        for node in ast.walk(self._tree):
            match node:
                case ast.Call(ast.Name(name), [items]) if name not in ("abs", "round"):
                    lists += [items.left, items.right] if isinstance(items, ast.BinOp) else [items]
                case ast.Compare(_, [ast.In() | ast.NotIn()], [items]) | ast.Subscript(items, ast.UnaryOp()):
                    lists.append(items)
        return [path for items in lists if (path := key_path(items))]

    @property
    def numbers(self) -> set[float]:
        return {float(each) for each in self._literals() if isinstance(each, (int, float)) and each < 1e300}

    @property
    def strings(self) -> set[str]:
        return {each for each in self._literals() if isinstance(each, str)}

    def _literals(self) -> list[object]:
        return [node.value for node in ast.walk(self._tree) if isinstance(node, ast.Constant)]

    def constant_part(self) -> str | None:
        """Give a condition in the expression that comes out the same whatever the results are."""
        conditions = [self._tree]
        for node in ast.walk(self._tree):
            if isinstance(node, ast.BoolOp):
                conditions += node.values
            elif isinstance(node, ast.Compare) and ast.dump(node.left) == ast.dump(node.comparators[0]):
                return ast.unparse(node)
        for condition in conditions:
            if not any(key_path(node) == () for node in ast.walk(condition)):
                return ast.unparse(condition)
        return None

    def holds(self, results: dict[str, Any]) -> bool:
        """Evaluate it, or raise `CheckError` if it cannot be decided."""
        try:
            return _boolean(_value(self._tree, results), self._tree)
        except ZeroDivisionError:
            raise CheckError("division by zero") from None
        except OverflowError:
            raise CheckError("a number is too large") from None

    def _admit(self, node: ast.expr, depth: int) -> None:
        if depth > _MAX_DEPTH:
            raise CheckError("the expression is nested too deeply")
        if (path := key_path(node)) is not None:
            if not path:
                raise CheckError("name the key of results to read, as in results.slope")
            if path not in self.reads:
                self.reads.append(path)
            return
        parts: list[ast.expr]
        match node:
            case ast.Compare(ast.Constant(str(key)), [ast.In() | ast.NotIn()], [ast.Name("results")]):
                self.reads.append((key,))
                parts = []
            case ast.Constant(value) if type(value) in _KINDS:
                parts = []
            case ast.List(items) | ast.Tuple(items) | ast.BoolOp(_, items):
                parts = items
            case ast.Dict(keys, values) if all(isinstance(key, ast.Constant) for key in keys):
                parts = values
            case ast.UnaryOp(ast.UAdd() | ast.USub() | ast.Not(), operand):
                parts = [operand]
            case ast.BinOp(left, sign, right) if type(sign) in _ARITHMETIC:
                parts = [left, right]
            case ast.Compare(left, signs, rest) if not any(isinstance(s, (ast.Is, ast.IsNot)) for s in signs):
                parts = [left, *rest]
            case ast.Call(ast.Name(name), arguments, []) if name in _FUNCTIONS and arguments:
                parts = arguments
            case ast.Attribute(holder, name) if not name.startswith("_"):
                parts = [holder]
            case ast.Subscript(holder, index):
                parts = [holder, index]
            case _:
                raise CheckError(
                    f"`{ast.unparse(node)[:60]}` is not allowed. An expression may use results.KEY, literals, "
                    f"True, False, arithmetic, comparisons and {', '.join(_FUNCTIONS)}"
                )
        for part in parts:
            self._admit(part, depth + 1)


def key_path(node: ast.AST) -> KeyPath | None:
    """Give the keys after `results` that *node* spells out, or `None` if it is anything else."""
    step: str | int
    steps: list[str | int] = []
    while True:
        match node:
            case ast.Name("results"):
                return tuple(reversed(steps))
            case ast.Attribute(node, step) if not step.startswith("_"):
                steps.append(step)
            case ast.Subscript(node, ast.Constant(str(step) | int(step))):
                steps.append(step)
            case _:
                return None


def _value(node: ast.expr, results: dict[str, Any]) -> Any:
    if (path := key_path(node)) is not None:
        return look_up(results, path)
    match node:
        case ast.Constant(value):
            return _bounded(value) if isinstance(value, (int, float)) else value
        case ast.List(items) | ast.Tuple(items):
            return [_value(item, results) for item in items]
        case ast.Dict(keys, values):
            return {ast.literal_eval(k): _value(v, results) for k, v in zip(keys, values, strict=True) if k}
        case ast.Attribute(holder, name):
            return _step(_value(holder, results), name, ast.unparse(holder))
        case ast.Subscript(holder, index):
            return _step(_value(holder, results), _value(index, results), ast.unparse(holder))
        case ast.UnaryOp(ast.Not(), operand):
            return not _boolean(_value(operand, results), operand)
        case ast.UnaryOp(sign, operand):
            return _number(_value(operand, results), operand) * (-1 if isinstance(sign, ast.USub) else 1)
        case ast.BoolOp(joint, items):
            # No short cut: a broken operand must fail the check wherever it stands.
            truths = [_boolean(_value(item, results), item) for item in items]
            return all(truths) if isinstance(joint, ast.And) else any(truths)
        case ast.BinOp(left, _, right):
            return _arithmetic(node, _value(left, results), _value(right, results))
        case ast.Compare(left, signs, rest):
            sides = [_value(side, results) for side in (left, *rest)]
            truths = [_compare(node, each, *sides[at : at + 2]) for at, each in enumerate(signs)]
            return all(truths)
        case ast.Call(ast.Name(name), arguments):
            return _call(node, name, [_value(argument, results) for argument in arguments])
    raise AssertionError("every other node was refused when the expression was parsed")


def _step(holder: Any, step: Any, name: str) -> Any:
    if isinstance(holder, dict) and isinstance(step, str) and step in holder:
        return holder[step]
    if isinstance(holder, list) and type(step) is int and -len(holder) <= step < len(holder):
        return holder[step]
    raise CheckError(f"{name} has no {'key' if isinstance(step, str) else 'item'} {brief(step)}")


def _wrong(node: ast.expr, value: object, wanted: str) -> CheckError:
    return CheckError(f"`{ast.unparse(node)[:80]}`: expected {wanted}, got {kind_of(value)} {brief(value)}")


def _boolean(value: object, node: ast.expr) -> bool:
    if not isinstance(value, bool):
        raise _wrong(node, value, "true or false")
    return value


def _number(value: Any, node: ast.expr) -> Any:
    if kind_of(value) != "number":
        raise _wrong(node, value, "a number")
    return value


def _bounded(value: Any) -> Any:
    if isinstance(value, complex):
        raise CheckError("a negative number has no real root")
    if value.bit_length() > _MAX_BITS if isinstance(value, int) else not math.isfinite(value):
        raise OverflowError
    return value


def _arithmetic(node: ast.BinOp, left: Any, right: Any) -> Any:
    if isinstance(node.op, ast.Add) and type(left) is type(right) and isinstance(left, (list, str)):
        if len(left) + len(right) > _MAX_ITEMS:
            raise CheckError(f"a joined list or string may hold {_MAX_ITEMS:,} items at most")
        return left + right
    left, right = _number(left, node.left), _number(right, node.right)
    if isinstance(node.op, ast.Pow) and abs(left) > 1 and right * math.log2(abs(left)) > _MAX_BITS:
        raise OverflowError
    return _bounded(_ARITHMETIC[type(node.op)](left, right))


def _compare(node: ast.expr, sign: ast.cmpop, left: Any, right: Any) -> bool:
    if isinstance(sign, (ast.In, ast.NotIn)):
        if not (isinstance(right, list) or (isinstance(right, (dict, str)) and isinstance(left, str))):
            raise _wrong(node, right, "a list to look in")
        items = _filled(right, node)
        found = any(_same(left, item) for item in items) if isinstance(items, list) else left in items
        return found == isinstance(sign, ast.In)
    if isinstance(sign, (ast.Eq, ast.NotEq)):
        asks_for_none = any(isinstance(each, ast.Constant) and each.value is None for each in ast.walk(node))
        if not asks_for_none and (left is None or kind_of(left) != kind_of(right)):
            raise CheckError(f"`{ast.unparse(node)[:80]}` compares {kind_of(left)} with {kind_of(right)}")
        return _same(left, right) == isinstance(sign, ast.Eq)
    if not (isinstance(left, str) and isinstance(right, str)):
        left, right = _number(left, node), _number(right, node)
    return _ORDER[type(sign)](left, right)


def _same(left: object, right: object) -> bool:
    return kind_of(left) == kind_of(right) and left == right


def _filled(items: Any, node: ast.expr) -> Any:
    if not items:
        raise CheckError(f"`{ast.unparse(node)[:80]}` has an empty input, which proves nothing")
    return items


def _call(node: ast.expr, name: str, arguments: list[Any]) -> Any:
    match name, arguments:
        case "abs", [value]:
            return abs(_number(value, node))
        case "len", [list() | dict() | str() as items]:
            return len(items)
        case "round", [value]:
            return round(_number(value, node))
        case "round", [value, int(digits)] if abs(digits) <= 100:
            return round(_number(value, node), digits)
        case "all" | "any", [list(items)]:
            truths = [_boolean(item, node) for item in _filled(items, node)]
            return all(truths) if name == "all" else any(truths)
        case "sum", [list(items), *start] if len(start) <= 1:
            # Adding up booleans counts them, which is meant.
            terms = [*_filled(items, node), *start]
            return _bounded(sum(term if isinstance(term, bool) else _number(term, node) for term in terms))
        case "stdev", [[_]]:
            raise CheckError(f"`{ast.unparse(node)[:80]}` needs two values or more")
        case "mean" | "median" | "stdev", [list(items)]:
            return _bounded(_STATISTICS[name]([_number(item, node) for item in _filled(items, node)]))
        case ("max" | "min", [list(items)]) | ("max" | "min", [_, _, *_] as items):
            numbers = [_number(item, node) for item in _filled(items, node)]
            return max(numbers) if name == "max" else min(numbers)
    raise CheckError(f"`{ast.unparse(node)[:80]}`: {name} does not take {', '.join(map(kind_of, arguments))}")
