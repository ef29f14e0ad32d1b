"""The commands that change settings: `config`, `exclude`, `on` and `off`."""

import json
from pathlib import Path

import click

from capsule_cli.terminal import json_option, report
from capsule_core import Engine
from capsule_core.config import Setting, all_settings, find_setting, settings_path
from capsule_core.plugin import SettingsError, compile_pattern


@click.command()
@json_option
@click.pass_obj
def on(engine: Engine, as_json: bool) -> None:
    """Shorten output again."""
    engine.enabled = True
    report("Capsule is on.", as_json, enabled=True)


@click.command()
@json_option
@click.pass_obj
def off(engine: Engine, as_json: bool) -> None:
    """Leave all output alone, until `capsule on`. Running agents follow at once, and ids still expand."""
    engine.enabled = False
    report("Capsule is off: all output passes unchanged. `capsule on` switches it on.", as_json, enabled=False)


@click.command()
@click.argument("kind", type=click.Choice(["project", "command"], case_sensitive=False), required=False)
@click.argument("value", required=False)
@click.option("--remove", is_flag=True, help="Take the exclusion back.")
@json_option
@click.pass_obj
def exclude(engine: Engine, kind: str | None, value: str | None, remove: bool, as_json: bool) -> None:
    """Leave a project's or a command's output alone, and list the exclusions.

    \b
    capsule exclude project [FOLDER]   this folder by default, with all below it
    capsule exclude command PATTERN    a regular expression, such as '^terraform'
    """
    projects, commands = (find_setting(f"output.exclude_{each}", engine) for each in ("projects", "commands"))
    if kind == "project":
        folder = Path(value or ".").expanduser().resolve()
        if not remove and not folder.is_dir():
            raise click.UsageError(f"{folder} is not a folder.")
        _change_exclusions(projects, str(folder), engine, remove=remove)
    elif kind == "command" and value:
        if not remove:
            compile_pattern(value)
        _change_exclusions(commands, value, engine, remove=remove)
    elif kind or remove:
        raise click.UsageError("Name a project or a command, as in: capsule exclude command '^terraform'")
    lines = [*(f"project {each}" for each in projects.value), *(f"command {each}" for each in commands.value)]
    report("\n".join(lines) or "Nothing is excluded.", as_json, projects=projects.value, commands=commands.value)


def _change_exclusions(setting: Setting, entry: str, engine: Engine, *, remove: bool) -> None:
    if setting.source == "variable":
        raise SettingsError(f"{setting.variable} overrides the settings file, so nothing was changed. Unset it.")
    with engine.state.lock("exclusions"):
        entries = setting.saved
        if not remove:
            setting.save(entries if entry in entries else [*entries, entry])
            return
        others = [each for each in entries if entry not in (each, str(Path(each).expanduser().resolve()))]
        if len(others) == len(entries):
            raise SettingsError(f"{entry} is not excluded. `capsule exclude` lists what is.")
        setting.save(others)


@click.group(invoke_without_command=True)
@json_option
@click.pass_context
def config(ctx: click.Context, as_json: bool) -> None:
    """List, read and change the settings. Running agents follow a change at once.

    \b
    capsule config
    capsule config set advisor.strict true
    capsule config unset advisor.strict
    """
    if ctx.invoked_subcommand is None:
        ctx.invoke(list_settings, as_json=as_json)


@config.command("list")
@json_option
@click.pass_context
def list_settings(ctx: click.Context, as_json: bool) -> None:
    """List every setting with its value, and where that comes from."""
    settings, errors = [], []
    for setting in all_settings(ctx.obj):
        try:
            settings.append(_facts(setting))
        except SettingsError as error:
            errors.append(str(error))
    errors = list(dict.fromkeys(errors))
    lines = [f"{_assignment(each):<52}  # {_origin(each)}" for each in settings]
    report("\n".join(lines), as_json, settings=settings, errors=errors)
    for message in errors:
        click.echo(f"capsule: {message}", err=True)
    ctx.exit(1 if errors else 0)


@config.command("get")
@click.argument("name")
@json_option
@click.pass_obj
def get_setting(engine: Engine, name: str, as_json: bool) -> None:
    """Print a setting's value: a list as one item a line, and nothing if it is unset."""
    setting = find_setting(name, engine)
    items = setting.value if isinstance(setting.value, tuple) else [setting.value]
    lines = [each if isinstance(each, str) else json.dumps(each) for each in items if each is not None]
    report("\n".join(lines), as_json, **_facts(setting))


@config.command("set", context_settings={"ignore_unknown_options": True})
@click.argument("name")
@click.argument("values", metavar="VALUE...", nargs=-1, required=True)
@json_option
@click.pass_obj
def set_setting(engine: Engine, name: str, values: tuple[str, ...], as_json: bool) -> None:
    """Write a setting to the settings file, keeping its comments. A list takes one VALUE for each item."""
    setting = find_setting(name, engine)
    if not setting.is_list and len(values) > 1:
        raise click.UsageError(f"{setting.name} takes one value. Put quotes around one that has spaces.")
    value = values if setting.is_list else setting.parse(values[0].strip())
    if setting.name.endswith("_commands"):
        for pattern in values:
            compile_pattern(pattern)
    if setting.name == "cache.backend" and engine.plugins.hook.capsule_store(backend=value, engine=engine) is None:
        raise SettingsError(f"No plugin has a store named {value!r}. Nothing was changed. The default is files.")
    setting.save(value)
    _report_change(setting, as_json)


@config.command("unset")
@click.argument("name")
@json_option
@click.pass_obj
def unset_setting(engine: Engine, name: str, as_json: bool) -> None:
    """Take a setting out of the settings file, so that its default holds."""
    setting = find_setting(name, engine)
    setting.save(None)
    _report_change(setting, as_json)


@config.command("path")
@click.pass_obj
def print_path(engine: Engine) -> None:
    """Print the path of the settings file."""
    click.echo(settings_path(engine))


def _report_change(setting: Setting, as_json: bool) -> None:
    try:
        facts = _facts(setting)
    except SettingsError as error:
        raise SettingsError(f"{setting.name} was saved, but a mistake remains. {error}") from None
    text = f"{_assignment(facts)}  # {_origin(facts)}"
    if setting.source == "variable":
        text += f"\nThe file was changed, but {setting.variable} overrides it. Unset that variable."
    elif setting.source == "repository":
        verb = "add to" if setting.is_list else "override"
        text += f"\nYour file was changed, but here the repository's settings {verb} it."
    report(text, as_json, **facts)


def _facts(setting: Setting) -> dict[str, object]:
    return {name: getattr(setting, name) for name in ("name", "value", "source", "waiting", "variable", "doc")}


def _assignment(facts: dict[str, object]) -> str:
    value = facts["value"]
    return f"{facts['name']} = {'(unset)' if value is None else json.dumps(value, ensure_ascii=False)}"


def _origin(facts: dict[str, object]) -> object:
    origin = facts["variable"] if facts["source"] == "variable" else facts["source"]
    if facts["waiting"] is None:
        return origin
    return f"{origin}; the repository's {json.dumps(facts['waiting'])} waits for `capsule trust`"
