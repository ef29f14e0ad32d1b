"""Read TOML and JSON that people and agents wrote, with errors that name the file, the line and the key."""

import json
import math
import re
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NoReturn, TypeVar

import attrs

import capsule_core
from capsule_plugins.research.errors import ResearchError

T = TypeVar("T")
MAX_TEXT_BYTES = 2**20
MAX_JSON_BYTES = 16 * 2**20
_MAX_DEPTH = 64
_TOML_LINE = re.compile(r"""\s*(?:(\[\[?)([^\]]+)\]|([\w."' -]{1,200})=)""")
_JSON_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*+"|[{}\[\],]|[^\s{}\[\],:"]+')


def read_bytes(path: Path, limit: int = MAX_TEXT_BYTES) -> bytes:
    if path.is_symlink():
        raise ResearchError(f"{path} is a link. Replace it with the file itself.")
    if not path.is_file():
        raise ResearchError(f"{path} is missing.")
    try:
        if path.stat().st_size > limit:
            raise ResearchError(f"{path} is larger than {limit // 2**20} MiB. Keep bulk data in another file.")
        return path.read_bytes()
    except OSError as error:
        raise ResearchError(f"{path} cannot be read: {error.strerror}.") from None


def decode(data: bytes, name: object) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ResearchError(f"{name}, line {line}: this is not UTF-8. Save the file as UTF-8.") from None


def read_prose(path: Path) -> str:
    """Give a write-up's text, or nothing if it is absent or a link, which might lead to a secret."""
    if path.is_symlink() or not path.is_file():
        return ""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return file.read(MAX_TEXT_BYTES)


@attrs.frozen
class Toml:
    """A parsed TOML file that can still say where a key stands."""

    name: str
    text: str
    data: dict[str, Any]

    @classmethod
    def read(cls, path: Path) -> "Toml":
        return cls.parse(decode(read_bytes(path), path), str(path))

    @classmethod
    def parse(cls, text: str, name: str) -> "Toml":
        try:
            return cls(name, text, tomllib.loads(text))
        except RecursionError:
            raise ResearchError(f"{name} is nested too deeply.") from None
        except ValueError as error:
            problem, _, place = str(error).partition(" (at ")
            found = re.match(r"line (\d+)", place)
            line = int(found[1]) if found else text.rstrip().count("\n") + 1
            column = re.search(r"column (\d+)", place)
            shown = _quote(text, line, int(column[1]) if column else 0)
            keys = [key for number, key in _toml_keys(text) if number <= line]
            raise ResearchError(f"{_place(name, line, keys[-1] if keys else '')}: {problem}. {shown}") from None

    def at(self, key: str) -> str:
        """Name the place of *key*, such as `checks[1].expr`, or of the nearest table that holds it."""
        lines = {known.replace("check[", "checks["): line for line, known in _toml_keys(self.text)}
        holder = key
        while holder and holder not in lines:
            holder = holder[: max(holder.rfind("."), holder.rfind("["), 0)]
        return _place(self.name, lines.get(holder, 1), key)

    def build(self, cls: type[T], data: dict[str, Any] | None = None) -> T:
        try:
            return capsule_core.structure(self.data if data is None else data, cls)
        except capsule_core.PayloadError as error:
            problem = str(error).split("; ")[0]
            key, colon, rest = problem.partition(": ")
            key, problem = (key, rest) if colon and " " not in key else ("", problem)
            if unknown := re.match(r"unknown field ([^\s,]+)", problem):
                key = f"{key}.{unknown[1]}".lstrip(".")
            key = re.sub(r"\['(.*?)'\]", r".\1", key)
            raise ResearchError(f"{self.at(key)}: {problem}.") from None


def _toml_keys(text: str) -> Iterator[tuple[int, str]]:
    table, counts = "", dict[str, int]()
    for number, line in enumerate(text.split("\n"), 1):
        if not (found := _TOML_LINE.match(line)):
            continue
        name = re.sub(r"""["' ]""", "", found[2] or found[3])
        if found[1] == "[[":
            counts[name] = counts.get(name, -1) + 1
            name = f"{name}[{counts[name]}]"
        if found[1]:
            table = name
        yield number, name if found[1] or not table else f"{table}.{name}"


def _quote(text: str, line: int, column: int) -> str:
    """Show the faulty spot with escapes, as a no-break space or a lone CR cannot be seen otherwise."""
    spot = text.split("\n")[line - 1][max(0, column - 20) : column + 20].removesuffix("\r")
    return f"It reads {spot!r}." if text.strip() else "The file is empty."


def _place(name: object, line: int, key: str) -> str:
    return f"{name}, line {line}" + (f", key {key[:120]}" if key else "")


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
        shown = _quote(text, error.lineno, error.colno)
        raise ResearchError(f"{_place(name, error.lineno, key)}: {error.msg}. {shown}") from None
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
        raise ResearchError(f"{_place(name, text.count(chr(10), 0, position) + 1, key)}: {problem}.")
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
