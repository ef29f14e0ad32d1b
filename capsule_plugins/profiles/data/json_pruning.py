"""Prune a JSON value that has no room to valid JSON that says what it lacks."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from capsule_core.rules import notable_rows, reports_error
from capsule_plugins.kit.formatting import counted
from capsule_plugins.profiles.data.json_values import Number, Value, write

_CHARS_PER_ITEM = 60
_FEWEST_CHARS = 200
_MOST_VALUES = 8
_MOST_COUNTED_KEYS = 6
_DEEPEST = 12


def pruned_to(value: Value, chars: int) -> str:
    """Write as much of a value as fits in *chars* characters.

    Long lists and strings are shortened first. If that is not enough, the deepest levels go.
    """
    pruner = _Pruner()
    for depth in range(_DEEPEST, 0, -1):
        if len(text := write(pruner.prune(value, depth, _MOST_VALUES * 4))) <= chars:
            break
    else:
        depth = _DEEPEST if isinstance(value, list) else 2
    low, high = 1, chars
    text = write(pruner.prune(value, depth, low))
    while high - low > low // 16:
        width = min(4 * low, (low + high + 1) // 2)
        if len(wider := write(pruner.prune(value, depth, width))) <= chars:
            text, low = wider, width
        else:
            high = width - 1
    return text


class _Pruner:
    """Prunes one value to several sizes, and remembers how it ranks the items of each container."""

    def __init__(self) -> None:
        self._ranks: dict[int, tuple[list[int], str]] = {}

    def prune(self, value: Value, depth: int, width: int) -> Value:
        """Keep *depth* levels, *width* items of each list, and as much of each string and object as suits that."""
        if isinstance(value, str) and not isinstance(value, Number):
            kept = _FEWEST_CHARS + width * _CHARS_PER_ITEM
            head, tail = value[: kept * 3 // 4], value[-kept // 4 :]
            omitted = len(value) - len(head) - len(tail)
            return f"{head}[{omitted} characters omitted]{tail}" if omitted > _FEWEST_CHARS else value
        if not value or not isinstance(value, (dict, list)):
            return value
        if depth <= 0:
            return f"[{counted(len(value), 'key' if isinstance(value, dict) else 'item')} omitted]"
        if isinstance(value, list):
            return self._prune_list(value, depth, width)
        pairs, most = list(value.items()), _MOST_VALUES * (width + 2)
        if len(pairs) <= most:
            return {key: self.prune(item, depth - 1, width) for key, item in pairs}
        ranked, counts = self._ranked(value, list(value.values()))
        pruned = {pairs[at][0]: self.prune(pairs[at][1], depth - 1, width) for at in sorted(ranked[:most])}
        return {**pruned, f"[{len(pairs) - most} of {len(pairs)} keys omitted{counts}]": "…"}

    def _prune_list(self, items: list[Value], depth: int, width: int) -> Value:
        if len(items) <= width + 2:
            return [self.prune(item, depth - 1, width) for item in items]
        ranked, counts = self._ranked(items, items)
        pruned: list[Value] = []
        expected = 0
        for index in sorted(ranked[: width + 1]):
            if index > expected:
                span = f"item {index}" if index == expected + 1 else f"items {expected + 1}-{index}"
                pruned.append(f"[{span} of {len(items)} omitted{counts}]")
                counts = ""
            pruned.append(self.prune(items[index], depth - 1, width))
            expected = index + 1
        return pruned

    def _ranked(self, container: Value, items: Sequence[Value]) -> tuple[list[int], str]:
        """Order the items: the ends, those that stand out, the rest. Also count the keys that take few values."""
        if id(container) not in self._ranks:
            columns: dict[str, list[tuple[int, str]]] = defaultdict(list)
            for index, item in enumerate(items):
                for path, text in _leaves(item, ""):
                    columns[path].append((index, text))
            odd, notable, counts = list[int](), list[int](), []
            for path, leaves in columns.items():
                texts = [text for _, text in leaves]
                values = Counter(texts)
                errors = set(filter(reports_error, values))
                odd += [index for index, text in leaves if text in errors][:_MOST_VALUES]
                odd += [index for index, _ in leaves] if len(leaves) <= min(3, len(items) // 20) else []
                notable += [leaves[row][0] for row in notable_rows(texts)]
                if 1 < len(values) <= min(_MOST_VALUES, len(leaves) // 4) and max(map(len, values)) <= _CHARS_PER_ITEM:
                    counts.append(f"{path} {', '.join(f'{text} ×{n}' for text, n in values.most_common())}".strip())
            ranked = list(dict.fromkeys([0, len(items) - 1, *odd, *notable, *range(len(items))]))
            totals = f"; of all {len(items)}: {'; '.join(counts[:_MOST_COUNTED_KEYS])}" if counts else ""
            self._ranks[id(container)] = ranked, totals
        return self._ranks[id(container)]


def _leaves(value: Value, path: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict) and value:
        for key, item in value.items():
            yield from _leaves(item, f"{path}.{key}")
    elif isinstance(value, list) and value:
        for item in value:
            yield from _leaves(item, f"{path}[]")
    else:
        yield path, value if isinstance(value, str) else write(value)
