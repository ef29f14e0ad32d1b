"""Change a few entries of a user's JSON or TOML file, and leave the rest as it is."""

import contextlib
import functools
import json
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from capsule_core.plugin import SettingsError
from capsule_plugins.kit.hosts.install import jsonc


class Entry(NamedTuple):
    """One thing that Capsule puts into a file."""

    keys: Sequence[str]
    value: Any
    listed: bool = False
    """The value is one item of the list at *keys*."""
    shared: bool = False
    """The user may have it for reasons of their own. It is then neither changed nor ever removed."""
    previous: Any = None
    """What it replaced."""


def decode(path: Path, data: bytes) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise SettingsError(f"{path} is not UTF-8. Save it as UTF-8 and try again.") from None


def parse(path: Path, data: bytes, *, comments: bool = False) -> dict[str, Any]:
    """Give the content of a TOML or JSON file. With *comments*, JSON may have those and trailing commas."""
    text, is_toml = decode(path, data), path.suffix == ".toml"
    text = jsonc.plain(text) if comments and not is_toml else text
    try:
        content = _parse_toml(text) if is_toml else json.loads(text.strip() or "{}")
    except ValueError as error:
        raise SettingsError(
            f"{path} is not valid {'TOML' if is_toml else 'JSON'}: {error}. Correct it first."
        ) from None
    if not isinstance(content, dict):
        raise SettingsError(f"{path} must hold one JSON object. Correct it first.")
    return content


def _parse_toml(text: str) -> dict[str, Any]:
    import tomllib

    return tomllib.loads(text)


def load(path: Path, *, comments: bool = False) -> dict[str, Any]:
    """A file that does not exist is empty."""
    try:
        return parse(path, path.read_bytes(), comments=comments)
    except (FileNotFoundError, NotADirectoryError):
        return {}


def load_or_note(path: Path, problems: list[str]) -> dict[str, Any]:
    """Give a file's content. One that cannot be read counts as empty, and is added to *problems*."""
    try:
        return load(path) if path.is_file() else {}
    except (SettingsError, OSError) as error:
        problems.append(f"{path} cannot be read, so its switches and plugins are left out: {error}")
        return {}


def current(path: Path, *, comments: bool = False) -> dict[str, Any]:
    """Give a file's content, which is parsed again only when the file has changed."""
    try:
        status = path.stat()
    except (FileNotFoundError, NotADirectoryError):
        return {}
    return _load_version(path, comments, status.st_mtime_ns, status.st_size)


@functools.lru_cache(maxsize=64)
def _load_version(path: Path, comments: bool, *_stamp: int) -> dict[str, Any]:
    return load(path, comments=comments)


def first_size(files: Iterable[Path], name: str) -> int | None:
    """Give the first positive number that *files* set for *name*. A file that cannot be read sets nothing."""
    for file in files:
        with contextlib.suppress(SettingsError, OSError):
            if isinstance(size := current(file).get(name), int) and size > 0:
                return size
    return None


def lookup(content: Any, *keys: str) -> Any:
    for key in keys:
        content = content.get(key) if isinstance(content, dict) else None
    return content


def holds(content: Any, entry: Entry) -> bool:
    found = lookup(content, *entry.keys)
    if entry.listed:
        return isinstance(found, list) and entry.value in found
    return found is not None and found == entry.value


def edited(
    path: Path, data: bytes, *, remove: Iterable[Entry] = (), add: Iterable[Entry] = (), comments: bool = False
) -> bytes:
    """Give the file's new bytes, with its comments, order, indentation and line ends."""
    text, expected = decode(path, data).replace("\r\n", "\n"), parse(path, data, comments=comments)
    remove, add = list(remove), list(add)
    _change(path, expected, remove, add)
    if expected == parse(path, data, comments=comments):
        return data
    if path.suffix == ".toml":
        text = _edited_toml(path, text, remove, add, expected)
    elif comments and "{" in jsonc.plain(text) != text:
        text = jsonc.rewritten(text, expected)
    else:
        indent = re.search(r"^[ \t]+(?=\")", text, re.MULTILINE)
        text = json.dumps(expected, indent=indent[0] if indent else 2, ensure_ascii=False) + "\n"
    return (text.replace("\n", "\r\n") if b"\r\n" in data else text).encode(errors="backslashreplace")


def _edited_toml(path: Path, text: str, remove: list[Entry], add: list[Entry], expected: dict[str, Any]) -> str:
    import tomlkit

    # A new [table] under dotted keys would swallow the lines after it, so those get inline tables.
    for new_table in (dict, tomlkit.inline_table):
        with contextlib.suppress(ValueError, tomlkit.exceptions.TOMLKitError):
            document = tomlkit.parse(text)
            _change(path, document, remove, add, new_table)
            if _parse_toml(result := tomlkit.dumps(document)) == expected:
                return result
    names = ", ".join(sorted({entry.keys[0] for entry in [*remove, *add]}))
    raise SettingsError(f"{path} cannot be edited safely. Write {names} as [tables], each in one place, and try again.")


def _change(
    path: Path, content: Any, remove: list[Entry], add: list[Entry], new_table: Callable[[], Any] = dict
) -> None:
    for entry in remove:
        if holds(content, entry):
            _remove(content, entry, entry.keys)
    for entry in add:
        if not holds(content, entry):
            _add(path, content, entry, new_table)


def _add(path: Path, content: Any, entry: Entry, new_table: Callable[[], Any]) -> None:
    value = [entry.value] if entry.listed else entry.value
    for depth, key in enumerate(entry.keys, 1):
        is_last = depth == len(entry.keys)
        if content.get(key) is None or (is_last and not entry.listed):
            for inner in reversed(entry.keys[depth:]):
                outer = new_table()
                outer[inner], value = value, outer
            content[key] = value
            return
        content = content[key]
        if not isinstance(content, list if is_last else dict):
            wanted = "a list" if is_last else "a table of names and values"
            raise SettingsError(f"In {path}, {'.'.join(entry.keys[:depth])} must be {wanted}. Correct it first.")
    content.append(entry.value)


def _remove(content: Any, entry: Entry, keys: Sequence[str]) -> None:
    key = keys[0]
    if len(keys) > 1:
        _remove(content[key], entry, keys[1:])
    elif entry.listed:
        content[key].remove(entry.value)
    elif entry.previous is not None:
        content[key] = entry.previous
        return
    else:
        del content[key]
        return
    if key in content and not content[key]:
        del content[key]
