"""JSON values whose numbers stay as they were written."""

import json
from collections.abc import Iterator
from typing import TypeAlias

_FEWEST_ROWS = 5


class Number(str):
    """A number's own digits: a float would round them."""

    __slots__ = ()


Value: TypeAlias = "dict[str, Value] | list[Value] | str | bool | None"


def _object(pairs: list[tuple[str, Value]]) -> dict[str, Value]:
    if len(found := dict(pairs)) < len(pairs):
        raise ValueError("an object has one key twice")
    return found


_DECODER = json.JSONDecoder(object_pairs_hook=_object, parse_int=Number, parse_float=Number, parse_constant=Number)
_ENCODER = json.JSONEncoder(ensure_ascii=False)


def parse_start(text: str) -> tuple[Value, int]:
    """Give the value with which *text* starts, and where it ends. Raises `ValueError` or `RecursionError`."""
    return _DECODER.raw_decode(text)


def write(value: Value) -> str:
    """Write a value as JSON with no whitespace."""
    if isinstance(value, dict):
        return "{" + ",".join([f"{write(key)}:{write(item)}" for key, item in value.items()]) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(write, value)) + "]"
    if isinstance(value, Number):
        return value
    # Half of a surrogate pair can be written as an escape, but not as UTF-8.
    return _ENCODER.encode(value).encode(errors="backslashreplace").decode()


def tabulated(value: Value) -> str:
    """Write a value as `write` does, but a list of objects with equal keys as those keys and rows of values."""
    if isinstance(value, dict):
        return "{" + ",".join([f"{write(key)}:{tabulated(item)}" for key, item in value.items()]) + "}"
    if not isinstance(value, list):
        return write(value)
    records = [item for item in value if isinstance(item, dict) and item]
    if len(value) < _FEWEST_ROWS or len(records) < len(value) or len({tuple(each) for each in records}) > 1:
        return "[" + ",".join(map(tabulated, value)) + "]"
    rows = "\n".join(",".join(map(tabulated, record.values())) for record in records)
    return f"[{len(records)} objects, one a line, with the keys {','.join(map(write, records[0]))}:\n{rows}]"


def fields(value: Value, path: str = "") -> Iterator[tuple[str, Value]]:
    """Give each scalar and list in nested objects, under its dotted path."""
    if isinstance(value, dict) and value:
        for key, item in value.items():
            yield from fields(item, f"{path}.{key}" if path else key)
    else:
        yield path, value
