"""Parse a settings file into tables, and check a table against its section."""

from pathlib import Path
from typing import Any, TypeVar

import attrs

from capsule_core._internal.errors import PayloadError, SettingsError

T = TypeVar("T")


def parse_tables(data: bytes, path: Path) -> dict[str, Any]:
    import tomllib

    try:
        return _lower_keys(tomllib.loads(data.decode("utf-8-sig")))
    except (ValueError, RecursionError) as error:
        raise SettingsError(f"{path} cannot be read: {error}. Save it as TOML in UTF-8.") from None


def structure_table(table: object, section: type[T], path: Path) -> T:
    """Check a table of the file at *path*, and give it as *section*."""
    from capsule_core._internal.validation import structure

    fields = attrs.fields_dict(section)  # type: ignore[arg-type]
    if isinstance(table, dict):
        table = {name: clamp(value, fields.get(name)) for name, value in table.items()}
    try:
        return structure(table, section)
    except PayloadError as error:
        raise SettingsError(f"{path}, [{section.section}]: {error}") from None  # type: ignore[attr-defined]


def _lower_keys(table: dict[str, Any], depth: int = 2) -> dict[str, Any]:
    return {
        key.lower(): _lower_keys(value, depth - 1) if depth > 1 and isinstance(value, dict) else value
        for key, value in table.items()
    }


def clamp(value: object, field: "attrs.Attribute[Any] | None") -> object:
    if field is None or isinstance(value, bool) or not isinstance(value, (int, float)):
        return value
    low, high = field.metadata.get("minimum"), field.metadata.get("maximum")
    value = value if low is None else max(low, value)
    return value if high is None else min(high, value)
