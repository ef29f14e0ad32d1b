"""Prune a long JSON value to valid JSON that says what it lacks."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from capsule_core.rules import ERROR_WORDS, pattern, reports_problem
from capsule_plugins._support.wording import counted
from capsule_plugins.profiles.data.json_values import Number, Value, write
from capsule_plugins.profiles.logs.outliers import odd_rows, range_rows

_ERROR = pattern(rf"(?i)(?:err|{'|'.join(ERROR_WORDS)})(?:s|ed|ures?)?\b")
_LONG_LIST = 20
_LONG_OBJECT = 200
_LONG_STRING = 600
_END_OF_STRING = 100
_FIRST_ITEMS = 3
_MOST_UNUSUAL = 25
_MOST_ODD_LEAVES = 60
_DEEPEST = 12
_MOST_QUOTED_LINES = 7


def pruned_to(value: Value, chars: int) -> str:
    """Write a value in about *chars* characters. Long lists are shortened first, then the deepest levels go."""
    pruner = _Pruner()
    for depth in range(_DEEPEST, 0, -1):
        if len(text := write(pruner.prune(value, depth))) <= chars:
            break
    return text


def _shortened(text: str) -> str:
    """Cut a long string to its ends and, if it holds a program's output, the first lines that stand out."""
    middle = text[_LONG_STRING:-_END_OF_STRING]
    lines = middle.split("\n")[1:-1]
    notable = {*(row for row, line in enumerate(lines) if reports_problem(line)), *(odd_rows(lines) if lines else ())}
    quoted = " … ".join(lines[row][:_LONG_STRING] for row in sorted(notable)[:_MOST_QUOTED_LINES])
    among = f", but for: {quoted}" if quoted else ""
    return f"{text[:_LONG_STRING]}[{len(middle)} characters omitted{among}]{text[-_END_OF_STRING:]}"


class _Pruner:
    """Prunes one value at several depths, and caches what it finds out about each container."""

    def __init__(self) -> None:
        self._errors: dict[int, bool] = {}
        self._chosen: dict[int, list[int]] = {}
        self._around_odd_values: set[int] = set()

    def prune(self, value: Value, depth: int) -> Value:
        if isinstance(value, str) and not isinstance(value, Number) and len(value) > 2 * _LONG_STRING:
            return _shortened(value)
        if not value or not isinstance(value, (dict, list)):
            return value
        if depth <= 0 and id(value) not in self._around_odd_values and not self._has_error(value):
            return f"[{counted(len(value), 'key' if isinstance(value, dict) else 'item')} omitted]"
        if isinstance(value, list):
            return self._prune_list(value, depth)
        pairs = list(value.items())
        if len(pairs) > _LONG_OBJECT:
            pairs = [pairs[index] for index in self._choose(value, list(value.values()), _LONG_LIST)]
        pruned = {key: self.prune(item, depth - 1) for key, item in pairs}
        if len(pairs) < len(value):
            pruned[f"[{len(value) - len(pairs)} of {len(value)} keys omitted]"] = "…"
        return pruned

    def _prune_list(self, items: list[Value], depth: int) -> Value:
        chosen = self._choose(items, items, _FIRST_ITEMS) if len(items) > _LONG_LIST else range(len(items))
        pruned: list[Value] = []
        expected = 0
        for index in chosen:
            if index > expected:
                span = f"item {index}" if index == expected + 1 else f"items {expected + 1}-{index}"
                pruned.append(f"[{span} of {len(items)} omitted]")
            pruned.append(self.prune(items[index], depth - 1))
            expected = index + 1
        return pruned

    def _choose(self, container: Value, items: Sequence[Value], first: int) -> list[int]:
        """Pick the first items, the last, and those that stand out."""
        if id(container) not in self._chosen:
            failing = [index for index, item in enumerate(items) if self._has_error(item)]
            odd, typical = _outlying_leaves(items)
            self._around_odd_values.update(parent for leaf in odd for parent in leaf.parents)
            notable = list(dict.fromkeys(leaf.item for leaf in (*odd, *typical)))[:_MOST_UNUSUAL]
            self._chosen[id(container)] = sorted({*range(first), len(items) - 1, *failing[:_MOST_UNUSUAL], *notable})
        return self._chosen[id(container)]

    def _has_error(self, value: Value) -> bool:
        if isinstance(value, str):
            return _ERROR.match(value) is not None
        if not isinstance(value, (dict, list)):
            return False
        if id(value) not in self._errors:
            pairs = value.items() if isinstance(value, dict) else (("", item) for item in value)
            self._errors[id(value)] = any(_is_error_field(key, item) or self._has_error(item) for key, item in pairs)
        return self._errors[id(value)]


def _is_error_field(key: str, value: Value) -> bool:
    """Say whether a key such as `errors` has a value. As a key, `timeout` names a setting."""
    return bool(value) and value != "0" and key.lower() != "timeout" and _ERROR.fullmatch(key) is not None


class _Leaf(NamedTuple):
    item: int
    text: str
    parents: tuple[int, ...]
    """The `id` of each container between the item and the leaf."""


def _outlying_leaves(items: Sequence[Value]) -> tuple[list[_Leaf], list[_Leaf]]:
    """Compare the items key by key, at any depth. Give the odd leaves, and those that show a key's range."""
    columns: dict[str, list[_Leaf]] = defaultdict(list)
    for index, item in enumerate(items):
        for path, text, parents in _leaves(item, "", ()):
            columns[path].append(_Leaf(index, text, parents))
    odd: list[_Leaf] = []
    under_rare_keys: list[_Leaf] = []
    typical: list[_Leaf] = []
    for leaves in columns.values():
        if len(leaves) <= _FIRST_ITEMS:
            under_rare_keys += leaves
        else:
            texts = [leaf.text for leaf in leaves]
            odd += [leaves[row] for row in odd_rows(texts)]
            typical += [leaves[row] for row in (0, *range_rows(texts))]
    # Where keys are names, as in a map of dependencies, most of them are rare and that says nothing.
    if len({leaf.item for leaf in under_rare_keys}) <= len(items) // 10:
        odd = under_rare_keys + odd
    return odd[:_MOST_ODD_LEAVES], typical


def _leaves(value: Value, path: str, parents: tuple[int, ...]) -> Iterator[tuple[str, str, tuple[int, ...]]]:
    if isinstance(value, dict) and value:
        for key, item in value.items():
            yield from _leaves(item, f"{path}.{key}", (*parents, id(value)))
    elif isinstance(value, list):
        yield path, f"{len(value)} items", parents
        for item in value:
            yield from _leaves(item, f"{path}[]", (*parents, id(value)))
    else:
        yield path, str(value), parents
