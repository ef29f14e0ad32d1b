"""Settings: sections of `settings.toml` in the state folder, each overridden by environment variables."""

import functools
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, ClassVar, Protocol, TypeVar

import attrs

from capsule_core._internal.errors import PayloadError, SettingsError
from capsule_core._internal.options import option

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
    )
    passthrough_chars: int = option("Results shorter than this pass as they are.", default=240, minimum=0)
    recall_minutes: int = option(
        "How long a view may refer to text as shown earlier. 0 turns references off.", default=55, minimum=0
    )
    hard_cap: bool = option(
        "Replace a giant result that did not fail with a short, redacted envelope.",
        default=True,
        variable="CAPSULE_UNIVERSAL_HARD_CAP",
    )
    hard_cap_chars: int = option(
        "The size at which a result is giant.",
        default=512_000,
        minimum=64_000,
        maximum=4_000_000,
        variable="CAPSULE_UNIVERSAL_HARD_CAP_CHARS",
    )
    exclude_commands: tuple[str, ...] = option("Patterns of commands whose output is left alone.", default=())
    exclude_projects: tuple[str, ...] = option("Folders in which all output is left alone.", default=())
    never_store_commands: tuple[str, ...] = option(
        "Patterns of further commands whose output is never stored.", default=()
    )
    never_store_files: tuple[str, ...] = option("Globs of further files that are never stored.", default=())


@attrs.frozen(kw_only=True)
class CacheSettings:
    """The store of originals, and its collector."""

    section: ClassVar[str] = "cache"
    backend: str = option("The store to use: `files`, `memory`, or a plugin's.", default="files")
    gc: bool = option("Collect old capsules automatically.", default=True)
    max_bytes: int = option("Most compressed bytes to keep.", default=512 * 2**20, minimum=0)
    max_entries: int = option("Most capsules to keep.", default=10_000, minimum=0)
    ttl_days: float = option("Days after which an unused capsule is collected.", default=180.0, minimum=0)
    min_recent: int = option("Newest capsules that stay whatever the limits.", default=256, minimum=0)


def variables_of(section: type[SettingsSection]) -> dict[str, str]:
    """Map each field of a settings section to the environment variable that overrides it."""
    return dict(_variables_of(section))


@functools.cache
def _variables_of(section: Any) -> list[tuple[str, str]]:
    return [
        (field.name, field.metadata.get("variable") or f"CAPSULE_{section.section}_{field.name}".upper())
        for field in attrs.fields(section)
    ]


class SettingsFile:
    """Reads the file again whenever it changes, so that a running server follows it."""

    def __init__(
        self, path: Path, environ: Mapping[str, str], sections: Callable[[], Iterable[type[SettingsSection]]] = tuple
    ) -> None:
        self._sections = sections
        self.path = path
        self._environ = environ
        self._cache: dict[type, tuple[object, Any]] = {}

    def get(self, section: type[S]) -> S:
        try:
            status = self.path.stat()
            stamp = (status.st_mtime_ns, status.st_size, status.st_ino)
        except (FileNotFoundError, NotADirectoryError):
            stamp = None
        overrides = {
            name: (variable, text)
            for name, variable in _variables_of(section)
            if (text := self._environ.get(variable, "").strip())
        }
        cached = self._cache.get(section)
        if cached is None or cached[0] != (stamp, overrides):
            table = self.tables().get(section.section, {}) if stamp else {}
            cached = self._cache[section] = ((stamp, overrides), self._build(section, table, overrides))
        return cached[1]

    def tables(self) -> dict[str, Any]:
        import tomllib

        try:
            return _lower_keys(tomllib.loads(self.path.read_text(encoding="utf-8-sig")))
        except (FileNotFoundError, NotADirectoryError):
            return {}
        except (OSError, ValueError) as error:
            raise SettingsError(f"{self.path} cannot be read: {error}. Save it as TOML in UTF-8.") from None

    def _keys_of_others(self, section: type[S]) -> set[str]:
        """Give the keys that other plugins keep in the same table."""
        others = [each for each in self._sections() if each.section == section.section and each is not section]
        return {name for each in others for name in attrs.fields_dict(each)}  # type: ignore[arg-type]

    def _build(self, section: type[S], table: object, overrides: dict[str, tuple[str, str]]) -> S:
        fields = attrs.fields_dict(section)  # type: ignore[arg-type]
        settings: Any = section()
        if table:
            from capsule_core._internal.validation import structure

            if isinstance(table, dict):
                foreign = self._keys_of_others(section) if set(table) - set(fields) else set()
                table = {name: _clamp(value, fields.get(name)) for name, value in table.items() if name not in foreign}
            try:
                settings = structure(table, section)
            except PayloadError as error:
                raise SettingsError(f"{self.path}, [{section.section}]: {error}") from None
        changes = {
            name: _clamp(parse_setting(variable, text, fields[name]), fields[name])
            for name, (variable, text) in overrides.items()
        }
        return attrs.evolve(settings, **changes)  # type: ignore[no-any-return]


def _lower_keys(table: dict[str, Any], depth: int = 2) -> dict[str, Any]:
    return {
        key.lower(): _lower_keys(value, depth - 1) if depth > 1 and isinstance(value, dict) else value
        for key, value in table.items()
    }


def _clamp(value: object, field: "attrs.Attribute[Any] | None") -> object:
    if field is None or isinstance(value, bool) or not isinstance(value, (int, float)):
        return value
    low, high = field.metadata.get("minimum"), field.metadata.get("maximum")
    value = value if low is None else max(low, value)
    return value if high is None else min(high, value)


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
