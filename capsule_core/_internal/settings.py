"""Settings: sections of `settings.toml` in the state folder, overridden by a repository's and then by variables."""

import functools
import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, TypeVar

import attrs

from capsule_core._internal.errors import SettingsError
from capsule_core._internal.options import option
from capsule_core._internal.projects import checkout_of, folders_up, project_of
from capsule_core._internal.settings_tables import clamp, parse_tables, structure_table

if TYPE_CHECKING:
    from capsule_core._internal.repository_settings import Entry

REPOSITORY_FILE = ".capsule-settings.toml"
_SWITCH = {
    "1": True,
    "true": True,
    "yes": True,
    "on": True,
    "0": False,
    "false": False,
    "no": False,
    "off": False,
}


class SettingsSection(Protocol):
    """An attrs class whose fields are declared with `option`, and whose `section` names its TOML table."""

    section: ClassVar[str]


S = TypeVar("S", bound=SettingsSection)


@attrs.frozen(kw_only=True)
class OutputSettings:
    """What is shortened, and what is left alone."""

    section: ClassVar[str] = "output"
    lossless: bool = option(
        "Only lay output out tightly and refer to what was shown before. Omit nothing.",
        default=False,
        variable="CAPSULE_LOSSLESS",
        harmless=[True],
    )
    passthrough_chars: int = option("Results shorter than this pass as they are.", default=240, minimum=0)
    recall_minutes: int = option(
        "How long a view may refer to text as shown earlier. 0 turns references off.",
        default=55,
        minimum=0,
        harmless=[0],
    )
    hard_cap: bool = option(
        "Replace a giant result that did not fail with a short, redacted envelope.",
        default=True,
        variable="CAPSULE_UNIVERSAL_HARD_CAP",
        harmless=[False],
    )
    hard_cap_chars: int = option(
        "The size at which a result is giant.",
        default=512_000,
        minimum=64_000,
        maximum=4_000_000,
        variable="CAPSULE_UNIVERSAL_HARD_CAP_CHARS",
    )
    exclude_commands: tuple[str, ...] = option(
        "Patterns of commands whose output is left alone.", default=(), harmless=True
    )
    exclude_projects: tuple[str, ...] = option("Folders in which all output is left alone.", default=(), personal=True)
    never_store_commands: tuple[str, ...] = option(
        "Patterns of further commands whose output is never stored.", default=(), harmless=True
    )
    never_store_files: tuple[str, ...] = option(
        "Globs of further files that are never stored.", default=(), harmless=True
    )


@attrs.frozen(kw_only=True)
class CacheSettings:
    """The store of originals, and its collector."""

    section: ClassVar[str] = "cache"
    backend: str = option("The store to use: `files`, `memory`, or a plugin's.", default="files", personal=True)
    gc: bool = option("Collect old capsules automatically.", default=True, personal=True)
    max_bytes: int = option("Most compressed bytes to keep.", default=512 * 2**20, minimum=0, personal=True)
    max_entries: int = option("Most capsules to keep.", default=10_000, minimum=0, personal=True)
    ttl_days: float = option(
        "Days after which an unused capsule is collected.", default=180.0, minimum=0, personal=True
    )
    min_recent: int = option("Newest capsules that stay whatever the limits.", default=256, minimum=0, personal=True)


def variables_of(section: type[SettingsSection]) -> dict[str, str]:
    """Map each field of a settings section to the environment variable that overrides it."""
    return dict(_variables_of(section))


@functools.cache
def _variables_of(section: Any) -> list[tuple[str, str]]:
    return [
        (field.name, field.metadata.get("variable") or f"CAPSULE_{section.section}_{field.name}".upper())
        for field in attrs.fields(section)
    ]


def repository_file(folder: Path, project: Path | None) -> Path | None:
    """Find the settings for work in *folder*: at the top of its checkout, or outside git the nearest above it.

    Work that strays out of its *project* keeps that project's settings.
    """
    return next(filter(os.path.isfile, _places(folder, project)), None)


@functools.lru_cache(maxsize=64)
def _places(folder: Path, project: Path | None) -> list[Path]:
    folder = folder if project in (None, project_of(folder)) else project or folder
    top = checkout_of(folder)
    return [each / REPOSITORY_FILE for each in ([top] if top else folders_up(folder))]


class SettingsFile:
    """Reads the files again whenever they change, so that a running server follows them."""

    def __init__(
        self, path: Path, environ: Mapping[str, str], sections: Callable[[], Iterable[type[SettingsSection]]] = tuple
    ) -> None:
        self._sections = sections
        self.path = path
        self._environ = environ
        self._cache: dict[type, tuple[object, Any]] = {}
        self._repository: tuple[object, list[Entry]] = (None, [])

    def get(self, section: type[S], repository: Path | None = None) -> S:
        overrides = {
            name: (variable, text)
            for name, variable in _variables_of(section)
            if (text := self._environ.get(variable, "").strip())
        }
        shared = {each.key: each.value for each in self.entries(section, repository) if each.status == "applies"}
        stamp = _stamp(self.path)
        cached = self._cache.get(section)
        if cached is None or cached[0] != (stamp, shared, overrides):
            table = self.tables().get(section.section, {}) if stamp else {}
            built = self._build(section, table, shared, overrides)
            cached = self._cache[section] = ((stamp, shared, overrides), built)
        return cached[1]

    def entries(self, section: type[S], repository: Path | None) -> "list[Entry]":
        """List what the file *repository* says of a section."""
        fields = attrs.fields_dict(section)  # type: ignore[arg-type]
        # The store's settings are all personal, so a mistake in a repository never keeps an id from expanding.
        if repository is None or all(field.metadata.get("personal") for field in fields.values()):
            return []
        from capsule_core._internal import repository_settings, trust

        state = self.path.parent
        stamps = (repository, *map(_stamp, (repository, state / trust.RECORD, trust.MANAGED)))
        known, found = self._repository
        if known != stamps:
            file = trust.File.read(repository)
            found = list(repository_settings.entries(file, self._sections(), state)) if file else []
            self._repository = (stamps, found)
        return [each for each in found if each.section == section.section and each.key in fields]

    def tables(self) -> dict[str, Any]:
        try:
            return parse_tables(self.path.read_bytes(), self.path)
        except (FileNotFoundError, NotADirectoryError):
            return {}
        except OSError as error:
            raise SettingsError(f"{self.path} cannot be read: {error}. Save it as TOML in UTF-8.") from None

    def _keys_of_others(self, section: type[S]) -> set[str]:
        """Give the keys that other plugins keep in the same table."""
        others = [each for each in self._sections() if each.section == section.section and each is not section]
        return {name for each in others for name in attrs.fields_dict(each)}  # type: ignore[arg-type]

    def _build(
        self, section: type[S], table: object, shared: dict[str, Any], overrides: dict[str, tuple[str, str]]
    ) -> S:
        fields = attrs.fields_dict(section)  # type: ignore[arg-type]
        if isinstance(table, dict) and set(table) - set(fields):
            foreign = self._keys_of_others(section)
            table = {name: value for name, value in table.items() if name not in foreign}
        settings: Any = structure_table(table, section, self.path) if table else section()
        changes = {
            name: clamp(parse_setting(variable, text, fields[name]), fields[name])
            for name, (variable, text) in overrides.items()
        }
        for name, value in shared.items():
            # A repository adds to a list, so that it cannot take anything off the never-store list.
            if isinstance(value, tuple):
                changes[name] = tuple(dict.fromkeys([*changes.get(name, getattr(settings, name)), *value]))  # type: ignore[misc]
            else:
                changes.setdefault(name, value)
        return attrs.evolve(settings, **changes)  # type: ignore[no-any-return]


def _stamp(path: Path) -> object:
    try:
        status = path.stat()
    except (FileNotFoundError, NotADirectoryError):
        return None
    return status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino


def parse_setting(name: str, text: str, field: "attrs.Attribute[Any]") -> object:
    """Read *text* as a value of *field*. An error calls it by *name*."""
    try:
        if field.type in (bool, bool | None):
            return _SWITCH[text.lower()]
        if field.type in (int, int | None):
            return int(text)
        if field.type in (float, float | None):
            return float(text)
    except (KeyError, ValueError):
        wanted = "0 or 1" if field.type in (bool, bool | None) else "a plain number"
        raise SettingsError(f"{name} is {text!r}. Set it to {wanted}, or unset it.") from None
    return tuple(part.strip() for part in text.split(",")) if isinstance(field.default, tuple) else text
