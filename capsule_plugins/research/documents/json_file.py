"""Strict JSON, whose errors name the line and the key."""

import json
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NoReturn

from capsule_plugins.research.documents.text import decode, place, quote, read_bytes
from capsule_plugins.research.errors import ResearchError

MAX_JSON_BYTES = 16 * 2**20
_MAX_DEPTH = 64
_JSON_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*+"|[{}\[\],]|[^\s{}\[\],:"]+')


def read_json(path: Path, name: object = None) -> dict[str, Any]:
    """Give a JSON object in which every key is unique and every number finite."""
    name = name or path
    text = decode(read_bytes(path, MAX_JSON_BYTES), name)
    try:
        data = json.loads(
            text, object_pairs_hook=_unique, parse_constant=_finite, parse_float=_finite, parse_int=_whole
        )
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
    except ValueError:
        _explain(text, name)
    return data


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(table := dict(pairs)) != len(pairs):
        raise ValueError("a key occurs twice")
    return table


def _finite(token: str) -> float:
    if not math.isfinite(number := float(token)):
        raise ValueError("not finite")
    return number


def _whole(token: str) -> int:
    _finite(token)
    return int(token)


def _check_depth(data: object) -> None:
    level = [data]
    for _ in range(_MAX_DEPTH):
        inner = (each.values() if isinstance(each, dict) else each for each in level)
        level = [item for items in inner for item in items if isinstance(item, (dict, list))]  # type: ignore[attr-defined]
    if level:
        raise RecursionError


def _explain(text: str, name: object) -> NoReturn:
    """The parser's hooks know no position, so a file that they refused is walked once more."""
    for position, key, token in _json_values(text):
        if token is None:
            problem = "the key occurs twice. Write it once"
        elif token[0] in "-0123456789NI" and not math.isfinite(float(token)):
            problem = f"{token[:20]} is not a finite number"
        else:
            continue
        raise ResearchError(f"{place(name, text.count(chr(10), 0, position) + 1, key)}: {problem}.")
    raise ResearchError(f"{name} has a key twice, or a number that is not finite.")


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
                steps[-1] = key = found[0].strip('"')
                token = None if key in seen[-1] else token
                seen[-1].add(key)
            path = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in steps[:_MAX_DEPTH])
            yield found.start(), path.lstrip("."), token
