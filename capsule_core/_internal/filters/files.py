"""Where filters are kept, and which of a project's are trusted."""

import functools
import hashlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import attrs

from capsule_core._internal.actions.declaration import Check
from capsule_core._internal.capture import Capture
from capsule_core._internal.errors import PayloadError, SettingsError
from capsule_core._internal.filters.rule import Filter
from capsule_core._internal.pipeline.select import combine
from capsule_core._internal.selection import Selection
from capsule_core._internal.validation import structure

if TYPE_CHECKING:
    from capsule_core._internal.engine import Engine

PROJECT_FILE = ".capsule-filters.json"
USER_FILE = "filters.json"
_TRUST_FILE = "trusted.json"
_LARGEST_FILE = 256 * 1024


@attrs.frozen(kw_only=True)
class _Document:
    version: Literal[1] = 1
    filters: tuple[Filter, ...]


@attrs.frozen(kw_only=True)
class _Trust:
    version: Literal[1] = 1
    projects: dict[str, str] = attrs.Factory(dict)


class FilterFile(NamedTuple):
    """A file's bytes, read once: what was trusted is what is parsed."""

    path: Path
    data: bytes

    @classmethod
    def read(cls, path: Path) -> "FilterFile | None":
        if not path.is_file():
            return None
        with path.open("rb") as file:
            return cls(path, file.read(_LARGEST_FILE + 1))

    @property
    def digest(self) -> str:
        return hashlib.sha256(bytes(self.path) + b"\0" + self.data).hexdigest()

    def filters(self) -> tuple[Filter, ...]:
        return _parse(self, _Document).filters  # type: ignore[no-any-return]


@functools.lru_cache(maxsize=16)
def _parse(file: FilterFile, cls: type) -> Any:
    if len(file.data) > _LARGEST_FILE:
        raise SettingsError(f"{file.path} is over the limit of {_LARGEST_FILE // 1024} KiB. Remove some filters.")
    try:
        return structure(json.loads(file.data), cls)
    except (ValueError, RecursionError) as error:
        raise SettingsError(f"{file.path} is not valid JSON: {error}. Correct it; nothing in it applies.") from None
    except PayloadError as error:
        raise SettingsError(f"{file.path}: {error}. Correct it; nothing in it applies.") from None


def user_file(engine: "Engine") -> FilterFile | None:
    return FilterFile.read(engine.state.path / USER_FILE)


def project_file(folder: Path) -> FilterFile | None:
    return FilterFile.read(folder.resolve() / PROJECT_FILE)


def trusted_digests(engine: "Engine") -> dict[str, str]:
    file = FilterFile.read(engine.state.path / _TRUST_FILE)
    return dict(_parse(file, _Trust).projects) if file else {}


def is_trusted(file: FilterFile, engine: "Engine") -> bool:
    return trusted_digests(engine).get(str(file.path)) == file.digest


def set_trust(path: Path, digest: str | None, engine: "Engine") -> None:
    with engine.state.lock("filters"):
        projects = {**trusted_digests(engine), str(path): digest}
        save(_TRUST_FILE, {"projects": {name: value for name, value in projects.items() if value}}, engine)


def save(name: str, document: dict[str, Any], engine: "Engine") -> None:
    data = json.dumps({"version": 1, **document}, indent=2).encode() + b"\n"
    if len(data) > _LARGEST_FILE:
        raise PayloadError(f"{name} would pass its limit of {_LARGEST_FILE // 1024} KiB. Remove some entries first.")
    engine.state.write(name, data)


def select(capture: Capture, engine: "Engine") -> tuple[str, Selection] | None:
    @functools.cache
    def profile_name() -> str:
        combined = combine(capture, engine.profiles)
        return combined[0] if combined else ""

    # A filter for commands must not hide lines of a file that a host's own tool read or searched.
    if not capture.command and capture.tool != "shell":
        return None
    project = project_file(capture.cwd) if capture.cwd else None
    for file in filter(None, [project if project and is_trusted(project, engine) else None, user_file(engine)]):
        for rule in file.filters():
            if rule.claims(capture.command, profile_name):
                return rule.name, rule.select(capture)
    return None


def checks(engine: "Engine", cwd: Path) -> Iterator[Check]:
    for file in filter(None, [user_file(engine), project_file(cwd)]):
        try:
            filters = file.filters()
            active = file.path.name == USER_FILE or is_trusted(file, engine)
            failures = [failure for rule in filters for failure in rule.failed_tests()] if active else []
        except SettingsError as error:
            yield Check("filters", str(error), f"Correct or delete {file.path}.")
            continue
        if failures:
            yield Check("filters", failures[0], f"Correct the filter or its test in {file.path}.")
        else:
            state = "" if active else ", ignored until you run `capsule filters trust`"
            yield Check("filters", f"{len(filters)} in {file.path}{state}")
