"""The settings that a repository holds, and which of them count."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Literal, NamedTuple

import attrs

from capsule_core._internal import trust
from capsule_core._internal.errors import SettingsError
from capsule_core._internal.settings_tables import parse_tables, structure_table


class Entry(NamedTuple):
    """One line of a repository's settings."""

    section: str
    key: str
    value: Any
    status: Literal["applies", "waits", "personal", "unknown"]

    @property
    def name(self) -> str:
        return f"{self.section}.{self.key}"


def entries(file: trust.File, sections: Iterable[Any], state: Path) -> Iterator[Entry]:
    """List what *file* sets. Raises `SettingsError` for a mistake, even in a setting that waits for trust."""
    owners = {(section.section, field.name): section for section in sections for field in attrs.fields(section)}
    is_trusted = trust.is_trusted(file, state)
    for name, table in _tables(file).items():
        for key, value in table.items():
            if (section := owners.get((name, key))) is None:
                yield Entry(name, key, value, "unknown")
                continue
            metadata = attrs.fields_dict(section)[key].metadata
            if metadata.get("personal"):
                yield Entry(name, key, value, "personal")
                continue
            checked, harmless = (
                getattr(structure_table({key: value}, section, file.path), key),
                metadata.get("harmless"),
            )
            applies = is_trusted or harmless is True or checked in (harmless or ())
            yield Entry(name, key, checked, "applies" if applies else "waits")


def _tables(file: trust.File) -> dict[str, dict[str, Any]]:
    if file.path.is_symlink():  # It could lead to a file that an agent may not read, whose keys `doctor` would name.
        raise SettingsError(f"{file.path} is a link. Replace it with a file of its own.")
    if len(file.data) > trust.LARGEST_FILE:
        raise SettingsError(f"{file.path} is over the limit of {trust.LARGEST_FILE // 1024} KiB. Shorten it.")
    tables = parse_tables(file.data, file.path)
    if tables.pop("version", 1) != 1:
        raise SettingsError(f"{file.path} has a version other than 1. Upgrade Capsule.")
    if loose := [name for name, table in tables.items() if not isinstance(table, dict)]:
        raise SettingsError(f"{file.path} has {loose[0][:80]!r} outside a table. Put it under a heading like [output].")
    return tables
