"""Find the hooks that Claude Code runs beside Capsule's: in settings, plugins, skills, agents and modules."""

import contextlib
import functools
import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from capsule_core.plugin import SettingsError
from capsule_plugins.hosts.claude.config import settings_files
from capsule_plugins.kit.hosts.fields import Fields, table, tables, text
from capsule_plugins.kit.hosts.install.documents import current
from capsule_plugins.kit.hosts.other_hooks import (
    AFTER,
    BEFORE,
    Hook,
    hooks_in,
    hooks_in_file,
    launch_arguments,
    option_values,
    unknown_hooks,
)

_PROGRAM = re.compile(r"claude|node|\d+\.\d+\.\d+")
"""The host's process has one of these names, depending on how it was installed."""
_SDK_PROGRAMS = ("sdk-py", "sdk-ts")
_WITH_FRONT_MATTER = ("skills/*/SKILL.md", "agents/**/*.md", "commands/**/*.md")
_FRONT_MATTER_BYTES = 16_384
_TOOL_EVENTS = re.compile(
    r"\*|!|tool\.(?:call|check|judge|run|\*)|classic\.(?:Pre|Post|Perm|\*)|session\.(?:append|\*)"
)


def all_hooks(facts: Fields, cwd: Path, config: Path) -> Iterator[Hook]:
    """List every other hook of a session. Its module, if it has one, knows the settings better than the disk."""
    yield from (Hook(*each) for each in facts.get("launch_hooks", ()))
    if module := facts.get("module"):
        yield from (Hook(*each) for each in module["hooks"])
    else:
        for file in settings_files(cwd, config):
            yield from hooks_in_file(file)
    yield from installed_hooks(cwd, config, bool(module))


def launch_hooks(cwd: Path, environ: Mapping[str, str]) -> Iterator[Hook]:
    """List the hooks that the host's command line, or the program that embeds it, brings."""
    if environ.get("CLAUDE_CODE_ENTRYPOINT") in _SDK_PROGRAMS:
        yield from unknown_hooks("the program that runs Claude Code")
    arguments = launch_arguments(_PROGRAM) if "CLAUDE_PID" in environ else []
    for settings in option_values(arguments, "--settings", "--managed-settings"):
        try:
            yield from hooks_in(table(json.loads(settings)).get("hooks"), "--settings")
        except ValueError:
            yield from hooks_in_file(cwd / settings)
    for folder in option_values(arguments, "--plugin-dir"):
        is_folder = (cwd / folder).is_dir()
        yield from _plugin_hooks(cwd / folder, modules_known=True) if is_folder else unknown_hooks(folder)
    if any("hooks" in agents for agents in option_values(arguments, "--agents")):
        yield from unknown_hooks("--agents")
    for url in option_values(arguments, "--plugin-url"):
        yield from unknown_hooks(url)


def module_hooks(report: Fields) -> Iterator[Hook]:
    """List the hooks that Capsule's module reports. Of a module that loaded earlier it knows only the name."""
    yield from hooks_in(report.get("hooks"), "Claude Code's settings")
    for name, events in table(report.get("modules")).items():
        if events is None or any(map(_TOOL_EVENTS.match, events)):
            yield from unknown_hooks(f"the module of the plugin {name}")


@functools.lru_cache(maxsize=16)
def installed_hooks(cwd: Path, config: Path, modules_known: bool) -> list[Hook]:
    """List the hooks of plugins, skills and agents. Clear the cache whenever the host may have loaded new ones."""
    homes = dict.fromkeys([config, *(folder / ".claude" for folder in (cwd, *cwd.parents))])
    enabled: dict[str, object] = {}
    for file in reversed(settings_files(cwd, config)):
        enabled |= table(_content(file).get("enabledPlugins"))
    found = [hook for home in homes for hook in _front_matter_hooks(home)]
    for manifest in (each for home in homes for each in home.glob("skills/*/.claude-plugin")):
        found += _plugin_hooks(manifest.parent, modules_known=modules_known)
    installed = table(_content(config / "plugins/installed_plugins.json").get("plugins"))
    for name in {**installed, **enabled}:
        if enabled.get(name) is False or name.startswith("capsule@"):
            continue
        folders = [Path(path) for each in tables(installed.get(name)) if (path := text(each, "installPath"))]
        for entry, market in _marketplace_entries(name, config):
            found += hooks_in(entry.get("hooks"), f"the plugin {name}")
            folders += [market / source] if (source := text(entry, "source")) else []
        found += [hook for folder in folders for hook in _plugin_hooks(folder, modules_known=modules_known)]
    return found


def _marketplace_entries(name: str, config: Path) -> Iterator[tuple[Fields, Path]]:
    plugin, _, market = name.partition("@")
    known = table(_content(config / "plugins/known_marketplaces.json").get(market))
    declared = table(table(_content(config / "settings.json").get("extraKnownMarketplaces")).get(market))
    if place := text(known, "installLocation") or text(table(declared.get("source")), "path"):
        entries = tables(_content(Path(place, ".claude-plugin/marketplace.json")).get("plugins"))
        yield from ((entry, Path(place)) for entry in entries if entry.get("name") == plugin)


def _plugin_hooks(folder: Path, *, modules_known: bool) -> Iterator[Hook]:
    declared = _content(folder / ".claude-plugin/plugin.json").get("hooks")
    for each in ["hooks/hooks.json", *(declared if isinstance(declared, list) else [declared])]:
        if isinstance(each, str):
            yield from hooks_in_file(folder / each)
            if not modules_known and _content(folder / each).get("modules"):
                yield from unknown_hooks(str(folder / each))
        else:
            yield from hooks_in(table(each).get("hooks", each), str(folder))
    yield from _front_matter_hooks(folder)


def _front_matter_hooks(home: Path) -> Iterator[Hook]:
    """List the hooks of skills, agents and commands. Without a YAML parser, each counts for every tool."""
    for file in (each for pattern in _WITH_FRONT_MATTER for each in home.glob(pattern)):
        with contextlib.suppress(OSError), file.open(encoding="utf-8-sig", errors="replace") as opened:
            front = re.match(r"(?s)\s*---\s*\n(.*?)(?:\n---|\Z)", opened.read(_FRONT_MATTER_BYTES))
            if front and re.search(r"(?m)^\W?hooks\W?\s*:", front[1]):
                yield from (Hook(event, "", str(file)) for event in (*BEFORE, *AFTER) if event in front[1])


def _content(file: Path) -> Fields:
    try:
        return current(file)
    except (SettingsError, OSError):
        return {}
