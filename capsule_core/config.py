"""List the settings with their sources, and change the settings file without disturbing what a person wrote in it."""

import difflib
import math
from pathlib import Path
from typing import Any, Literal

import attrs

from capsule_core._internal.engine import Engine
from capsule_core._internal.errors import PayloadError, SettingsError
from capsule_core._internal.settings import SettingsFile, SettingsSection, parse_setting, variables_of

__all__ = ["Setting", "all_settings", "find_setting", "settings_path"]


def settings_path(engine: Engine) -> Path:
    """Give the path of the settings file, which need not exist."""
    return engine.state.path / "settings.toml"


@attrs.frozen
class Setting:
    """One setting of one engine."""

    _engine: Engine
    _section: type[SettingsSection]
    _field: "attrs.Attribute[Any]"

    @property
    def name(self) -> str:
        """The table and the key, as in `output.lossless`."""
        return f"{self._section.section}.{self._field.name}"

    @property
    def doc(self) -> str:
        return str(self._field.metadata.get("doc", ""))

    @property
    def variable(self) -> str:
        """The environment variable that overrides the file."""
        return variables_of(self._section)[self._field.name]

    @property
    def is_list(self) -> bool:
        return isinstance(self._field.default, tuple)

    @property
    def value(self) -> Any:
        """The value in force. Raises `SettingsError` if its section holds a mistake."""
        return getattr(self._engine.settings(self._section), self._field.name)

    @property
    def source(self) -> Literal["variable", "repository", "file", "default"]:
        """Where the value in force comes from."""
        if self._engine.environ.get(self.variable, "").strip():
            return "variable"
        if self._in_repository("applies") is not None:
            return "repository"
        return "file" if self._field.name in self._table() else "default"

    @property
    def waiting(self) -> Any:
        """The repository's value if that waits for trust, and otherwise `None`."""
        return self._in_repository("waits")

    @property
    def saved(self) -> Any:
        """The value by the user's own file alone."""
        sections = self._engine.plugins.gather("capsule_settings")
        return getattr(
            SettingsFile(settings_path(self._engine), {}, lambda: sections).get(self._section), self._field.name
        )

    def parse(self, text: str) -> object:
        """Read a value as it is written in a variable."""
        return parse_setting(self.name, text, self._field)

    def file_with(self, value: object) -> bytes:
        """Give the settings file with this setting at *value*, or without it for `None`. Nothing is written.

        Comments, order, letter case and line ends are kept. A value that is not valid raises `SettingsError`.
        """
        import tomlkit

        from capsule_core._internal.validation import structure

        if isinstance(value, float) and not math.isfinite(value):
            raise SettingsError(f"{self.name} must be a plain number. Nothing was changed.")
        if value is not None:
            try:
                structure({self._field.name: value}, self._section)
            except PayloadError as error:
                raise SettingsError(f"{self._section.section}.{error}. Nothing was changed.") from None
        self._table()  # Raises for a file that is not TOML, which must not be overwritten.
        path = settings_path(self._engine)
        before = path.read_bytes().decode("utf-8-sig") if path.exists() else ""
        document: Any = tomlkit.parse(before.replace("\r\n", "\n"))
        table = _as_written(self._section.section, document)
        key = _as_written(self._field.name, document.get(table, ()))
        if value is None:
            if key in document.get(table, ()):
                del document[table][key]
        elif isinstance(value, (list, tuple)) and isinstance(items := document.get(table, {}).get(key), list):
            _update_array(items, list(value))
        else:
            document.setdefault(table, tomlkit.table())[key] = list(value) if isinstance(value, tuple) else value
        after = tomlkit.dumps(document)
        try:
            return (after.replace("\n", "\r\n") if "\r\n" in before else after).encode()
        except UnicodeEncodeError:
            raise SettingsError(f"{self.name} can hold only valid UTF-8. Nothing was changed.") from None

    def save(self, value: object) -> None:
        """Write what `file_with` gives. A file that is a link into the user's dotfiles stays a link."""
        path = settings_path(self._engine)
        with self._engine.state.lock("settings"):
            data = self.file_with(value)
            if path.is_symlink():
                path.write_bytes(data)
            else:
                self._engine.state.write(path.name, data)

    def _in_repository(self, status: str) -> Any:
        entries = self._engine._settings.entries(self._section, self._engine._repository_file())
        return next((each.value for each in entries if (each.key, each.status) == (self._field.name, status)), None)

    def _table(self) -> dict[str, Any]:
        path, name = settings_path(self._engine), self._section.section
        table = SettingsFile(path, {}).tables().get(name, {})
        if not isinstance(table, dict):
            raise SettingsError(f"{path} gives {name} a value. Make it a table, headed [{name}].")
        return table


def all_settings(engine: Engine) -> list[Setting]:
    """List the settings of the core and of every plugin, by section."""
    sections = sorted(engine.plugins.gather("capsule_settings"), key=lambda section: section.section)
    return [Setting(engine, section, field) for section in sections for field in attrs.fields(section)]


def find_setting(name: str, engine: Engine) -> Setting:
    """Give the setting with this name or this variable, in any letter case. Raises `SettingsError`."""
    settings, wanted = all_settings(engine), name.strip().lower().replace("-", "_")
    for setting in settings:
        if wanted in (setting.name, setting.variable.lower()):
            return setting
    names = [setting.name for setting in settings]
    close = [each for each in names if each.endswith(f".{wanted}")] or difflib.get_close_matches(wanted, names, n=1)
    hint = f"Did you mean {' or '.join(close)}?" if close else "`capsule config` lists them."
    raise SettingsError(f"There is no setting {name[:80]!r}. {hint}")


def _as_written(name: str, table: Any) -> str:
    """Give the key of *table* that is *name* in some letter case."""
    return next((key for key in table if key.lower() == name), name)


def _update_array(array: list[Any], wanted: list[Any]) -> None:
    """Make *array* equal to *wanted* in place, so that the items that stay keep their comments."""
    for index in reversed(range(len(array))):
        if array[index] not in wanted:
            del array[index]
    if array != wanted[: len(array)]:
        array.clear()
    for item in wanted[len(array) :]:
        array.append(item)
