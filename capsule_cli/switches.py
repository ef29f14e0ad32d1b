"""A person's ways out: `off`, `on` and `exclude`."""

import json
from pathlib import Path
from typing import Any

import click
import tomlkit

from capsule_core import Engine, OutputSettings, SettingsError, compile_pattern, variables_of

_JSON = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")


def _switch(name: str, about: str, report: str) -> click.Command:
    @click.command(name, help=about)
    @_JSON
    @click.pass_obj
    def switch(engine: Engine, as_json: bool) -> None:
        engine.enabled = name == "on"
        _say(report, as_json, enabled=name == "on")

    return switch


on = _switch("on", "Shorten output again.", "Capsule is on.")
off = _switch(
    "off",
    "Leave all output alone, until `capsule on`. Running agents follow at once, and ids still expand.",
    "Capsule is off: all output passes unchanged. `capsule on` switches it on.",
)


@click.command()
@click.argument("kind", type=click.Choice(["project", "command"], case_sensitive=False), required=False)
@click.argument("value", required=False)
@click.option("--remove", is_flag=True, help="Take the exclusion back.")
@_JSON
@click.pass_obj
def exclude(engine: Engine, kind: str | None, value: str | None, remove: bool, as_json: bool) -> None:
    """Leave a project's or a command's output alone, and list the exclusions.

    \b
    capsule exclude project [FOLDER]   this folder by default, with all below it
    capsule exclude command PATTERN    a regular expression, such as '^terraform'
    """
    if kind == "project":
        folder = Path(value or ".").expanduser().resolve()
        if not remove and not folder.is_dir():
            raise click.UsageError(f"{folder} is not a folder.")
        _edit(engine, "exclude_projects", str(folder), remove=remove)
    elif kind == "command" and value:
        if not remove:
            compile_pattern(value)
        _edit(engine, "exclude_commands", value, remove=remove)
    elif kind or remove:
        raise click.UsageError("Name a project or a command, as in: capsule exclude command '^terraform'")
    settings = engine.settings(OutputSettings)
    projects, commands = settings.exclude_projects, settings.exclude_commands
    lines = [*(f"project {each}" for each in projects), *(f"command {each}" for each in commands)]
    _say("\n".join(lines) or "Nothing is excluded.", as_json, projects=projects, commands=commands)


def _edit(engine: Engine, key: str, entry: str, *, remove: bool) -> None:
    """Change one list in the settings file, keeping its comments, order and line ends."""
    if engine.environ.get(variable := variables_of(OutputSettings)[key]):
        raise SettingsError(f"{variable} overrides the settings file, so nothing was changed. Change or unset it.")
    path = engine.state.path / "settings.toml"
    with engine.state.lock("settings"):
        engine.settings(OutputSettings)  # A file with a mistake in it is reported, and left as it is.
        document = tomlkit.parse(path.read_text("utf-8-sig") if path.exists() else "")
        line_end = "\r\n" if path.exists() and b"\r\n" in path.read_bytes() else "\n"
        entries = _member(_member(document, "output", tomlkit.table()), key, tomlkit.array())
        if remove:
            same = [each for each in entries if entry in (each, str(Path(each).expanduser().resolve()))]
            if not same:
                raise SettingsError(f"{entry} is not excluded. `capsule exclude` lists what is.")
            for each in same:
                entries.remove(each)
        elif entry not in entries:
            entries.append(entry)
        data = tomlkit.dumps(document).replace("\n", line_end).encode()
        if path.is_symlink():
            path.write_bytes(data)
        else:
            engine.state.write(path.name, data)


def _member(table: Any, name: str, empty: Any) -> Any:
    key = next((key for key in table if key.lower() == name), name)
    if key not in table:
        table[key] = empty
    return table[key]


def _say(text: str, as_json: bool, **data: object) -> None:
    click.echo(json.dumps({"text": text, **data}) if as_json else text)
