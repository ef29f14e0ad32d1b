"""Strict JSON, whose errors name the line and the key."""

import json
import math
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from capsule_plugins.research.documents.text import decode, place, quote, read_bytes
from capsule_plugins.research.errors import ResearchError

MAX_JSON_BYTES = 16 * 2**20
_MAX_DEPTH = 64
_JSON_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*+"|[{}\[\],]|[^\s{}\[\],:"]+')


def read_json(path: Path, name: object = None) -> dict[str, Any]:
    """Give a JSON object in which every key is unique and every number finite."""
    return read_results(path, name, promised=None)[0]


def read_results(path: Path, name: object, promised: Collection[str] | None) -> tuple[dict[str, Any], list[str]]:
    """Give a JSON object whose numbers are finite under the *promised* keys, or under all if that is `None`.

    Elsewhere NaN and infinities become null, and their keys are the second value.
    """
    name = name or path
    text = decode(read_bytes(path, MAX_JSON_BYTES), name)
    irregular = repeated = False

    def number(token: str) -> float | None:
        nonlocal irregular
        irregular |= not math.isfinite(value := float(token))
        return value if math.isfinite(value) else None

    def whole(token: str) -> int | None:
        return None if number(token) is None else int(token)

    def table(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        nonlocal repeated
        repeated |= len(found := dict(pairs)) != len(pairs)
        return found

    try:
        data = json.loads(text, object_pairs_hook=table, parse_constant=number, parse_float=number, parse_int=whole)
        if not isinstance(data, dict):
            raise ResearchError(f"{name}, line 1: expected an object of keys and values.")
        _check_depth(data)
    except json.JSONDecodeError as error:
        key = ""
        for _, key, _ in _json_values(text[: error.pos]):  # noqa: B007 - the last one is wanted.
            pass
        shown = quote(text, error.lineno, error.colno)
        raise ResearchError(f"{place(name, error.lineno, key)}: {error.msg}. {shown}") from None
    except RecursionError:
        raise ResearchError(f"{name} is nested more than {_MAX_DEPTH} deep.") from None
    nulled = _irregular_keys(text, name, promised) if irregular or repeated else []
    if repeated:
        raise ResearchError(f"{name} has a key twice. Write it once.")
    return data, nulled


def _check_depth(data: object) -> None:
    level = [data]
    for _ in range(_MAX_DEPTH):
        inner = (each.values() if isinstance(each, dict) else each for each in level)
        level = [item for items in inner for item in items if isinstance(item, (dict, list))]  # type: ignore[attr-defined]
    if level:
        raise RecursionError


def _irregular_keys(text: str, name: object, promised: Collection[str] | None) -> list[str]:
    """Raise at a repeated key or a promised number that is not finite, and list the other such numbers.

    The parser's hooks know no position, so the text is walked once more.
    """
    nulled = []
    for position, key, token in _json_values(text):
        if token is None:
            problem = "the key occurs twice. Write it once"
        elif token[0] not in "-0123456789NI" or math.isfinite(float(token)):
            continue
        elif promised is None or any(key == each or key.startswith((f"{each}.", f"{each}[")) for each in promised):
            problem = f"{token[:20]} is not a finite number"
        else:
            nulled.append(key)
            continue
        raise ResearchError(f"{place(name, text.count(chr(10), 0, position) + 1, key)}: {problem}.")
    return nulled


def _key_name(token: str) -> str:
    try:
        return str(json.loads(token))
    except ValueError:
        return token


def _json_values(text: str) -> Iterator[tuple[int, str, str | None]]:
    """Give the position, path and token of each key and scalar. A repeated key has no token."""
    steps: list[str | int | None] = []
    seen: list[set[str]] = []
    for found in _JSON_TOKEN.finditer(text):
        token: str | None = found[0]
        if found[0] in "{[":
            steps.append(None if token == "{" else 0)
            seen.append(set())
        elif found[0] in "}]":
            del steps[-1:], seen[-1:]
        elif token == "," and steps:
            steps[-1] = steps[-1] + 1 if isinstance(steps[-1], int) else None
        else:
            if steps and steps[-1] is None:
                steps[-1] = key = _key_name(found[0])
                token = None if key in seen[-1] else token
                seen[-1].add(key)
            path = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in steps[:_MAX_DEPTH])
            yield found.start(), path.lstrip("."), token
