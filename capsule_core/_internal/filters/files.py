"""Where filters are kept, and which of them apply."""

import functools
import json
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import attrs

from capsule_core._internal.actions.declaration import Check
from capsule_core._internal.capture import Capture
from capsule_core._internal.errors import PayloadError, SettingsError
from capsule_core._internal.filters.rule import Filter
from capsule_core._internal.pipeline.select import combine
from capsule_core._internal.projects import folders_up
from capsule_core._internal.selection import Selection
from capsule_core._internal.trust import LARGEST_FILE, File, is_trusted
from capsule_core._internal.validation import structure

if TYPE_CHECKING:
    from capsule_core._internal.engine import Engine

PROJECT_FILE = ".capsule-filters.json"
USER_FILE = "filters.json"


@attrs.frozen(kw_only=True)
class _Document:
    version: Literal[1] = 1
    filters: tuple[Filter, ...]


@functools.lru_cache(maxsize=16)
def filters_in(file: File) -> tuple[Filter, ...]:
    if len(file.data) > LARGEST_FILE:
        raise SettingsError(f"{file.path} is over the limit of {LARGEST_FILE // 1024} KiB. Remove some filters.")
    try:
        return structure(json.loads(file.data), _Document).filters
    except (ValueError, RecursionError) as error:
        raise SettingsError(f"{file.path} is not valid JSON: {error}. Correct it; nothing in it applies.") from None
    except PayloadError as error:
        raise SettingsError(f"{file.path}: {error}. Correct it; nothing in it applies.") from None


def user_file(engine: "Engine") -> File | None:
    return File.read(engine.state.path / USER_FILE)


def project_files(folder: Path) -> list[File]:
    """List the files in *folder* and above it in its checkout, the nearest first."""
    return [file for each in folders_up(folder) if (file := File.read(each / PROJECT_FILE))]


def save(name: str, document: dict[str, Any], engine: "Engine") -> None:
    data = json.dumps({"version": 1, **document}, indent=2).encode() + b"\n"
    if len(data) > LARGEST_FILE:
        raise PayloadError(f"{name} would pass its limit of {LARGEST_FILE // 1024} KiB. Remove some entries first.")
    engine.state.write(name, data)


def select(capture: Capture, engine: "Engine") -> tuple[str, Selection] | None:
    @functools.cache
    def profile_name() -> str:
        combined = combine(capture, engine.profiles)
        return combined[0] if combined else ""

    # A filter for commands must not hide lines of a file that a host's own tool read or searched.
    if not capture.command and capture.tool != "shell":
        return None
    found = project_files(capture.cwd) if capture.cwd else []
    for file in filter(None, [*(each for each in found if is_trusted(each, engine.state.path)), user_file(engine)]):
        for rule in filters_in(file):
            if rule.claims(capture.command, profile_name):
                return rule.name, rule.select(capture)
    return None


def checks(engine: "Engine", cwd: Path) -> Iterator[Check]:
    for file in filter(None, [user_file(engine), *project_files(cwd)]):
        try:
            filters = filters_in(file)
            active = file.path.name == USER_FILE or is_trusted(file, engine.state.path)
            failures = [failure for rule in filters for failure in rule.failed_tests()] if active else []
        except SettingsError as error:
            yield Check("filters", str(error), f"Correct or delete {file.path}.")
            continue
        if failures:
            yield Check("filters", failures[0], f"Correct the filter or its test in {file.path}.")
        else:
            state = "" if active else ", ignored until you run `capsule trust`"
            yield Check("filters", f"{len(filters)} in {file.path}{state}")
