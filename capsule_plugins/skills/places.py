"""Where each host keeps skills, and which of them its user has switched off."""

import json
import re
import sys
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from capsule_plugins._support.roots import repository_root

_CLAUDE_MANAGED = Path(
    {"darwin": "/Library/Application Support/ClaudeCode", "win32": "C:/Program Files/ClaudeCode"}.get(
        sys.platform, "/etc/claude-code"
    )
)


class Place(NamedTuple):
    """A folder of skills, with its host's switches."""

    folder: Path
    host: str = ""
    plugin: str = ""
    switched_off: frozenset[str] = frozenset()
    """Names of skills, and canonical paths of their folders."""
    by_name_only: frozenset[str] = frozenset()
    """Names of skills that only the user may call."""
    commands: bool = False
    """Each Markdown file in the folder is a skill."""


def places(cwd: Path, environ: Mapping[str, str], problems: list[str]) -> list[Place]:
    """List the folders of skills in each host's order. An unreadable config file is added to *problems*."""
    home = Path(environ.get("HOME") or Path.home())
    top = repository_root(cwd) or cwd
    project = [folder for folder in (cwd, *cwd.parents) if folder.is_relative_to(top)]
    return [
        *_codex(project, home, Path(environ.get("CODEX_HOME") or home / ".codex"), problems),
        *_claude(project, Path(environ.get("CLAUDE_CONFIG_DIR") or home / ".claude"), problems),
    ]


def _codex(project: list[Path], home: Path, own: Path, problems: list[str]) -> Iterator[Place]:
    config = _read(own / "config.toml", problems)
    rules = [rule for rule in _rows(_table(config, "skills").get("config")) if rule.get("enabled") is False]
    paths = [(own / re.sub("^~", lambda _: str(home), str(rule["path"]))).resolve() for rule in rules if "path" in rule]
    off = frozenset(
        [str(path.parent if path.name.lower() == "skill.md" else path) for path in paths]
        + [str(rule["name"]) for rule in rules if "name" in rule]
    )
    folders = [folder / name / "skills" for folder in project for name in (".agents", ".codex")]
    for folder in (*folders, home / ".agents/skills", own / "skills", Path("/etc/codex/skills")):
        yield Place(folder, "codex", "", off)
    plugins = _table(config, "plugins")
    for key in plugins:
        name, _, marketplace = key.partition("@")
        versions = list((own / "plugins/cache" / marketplace / name).glob("*/skills"))
        if versions and _table(plugins, key).get("enabled") is not False:
            yield Place(max(versions, key=lambda folder: folder.stat().st_mtime), "codex", name, off)


def _claude(project: list[Path], own: Path, problems: list[str]) -> Iterator[Place]:
    enabled: dict[str, Any] = {}
    overrides: dict[str, Any] = {}
    for file in (
        own / "settings.json",
        *(project[-1] / ".claude" / name for name in ("settings.json", "settings.local.json")),
        _CLAUDE_MANAGED / "managed-settings.json",
        *sorted(_CLAUDE_MANAGED.glob("managed-settings.d/*.json")),
    ):
        settings = _read(file, problems)
        enabled |= _table(settings, "enabledPlugins")
        overrides |= _table(settings, "skillOverrides")
    off, by_name = (
        frozenset(name for name in overrides if overrides[name] == state) for state in ("off", "user-invocable-only")
    )
    bases = [(own, ""), *((folder / ".claude", "") for folder in project)]
    for key, installs in _table(_read(own / "plugins/installed_plugins.json", problems), "plugins").items():
        for install in _rows(installs if isinstance(installs, list) else [installs]):
            here = "projectPath" not in install or Path(str(install["projectPath"])).resolve() in project
            if here and enabled.get(key) and "installPath" in install:
                bases.append((Path(str(install["installPath"])), key.partition("@")[0]))
    # A skill goes before a command of the same name.
    for name in ("skills", "commands"):
        for base, plugin in bases:
            yield Place(base / name, "claude", plugin, off, by_name, commands=name == "commands")


def _read(file: Path, problems: list[str]) -> object:
    try:
        if not file.is_file():
            return {}
        text = file.read_text(encoding="utf-8-sig")
        return tomllib.loads(text) if file.suffix == ".toml" else json.loads(text)
    except (OSError, ValueError) as error:
        problems.append(f"{file} cannot be read, so its switches and plugins are left out: {error}")
        return {}


def _table(parent: object, name: str) -> dict[str, Any]:
    child = parent.get(name) if isinstance(parent, dict) else None
    return child if isinstance(child, dict) else {}


def _rows(value: object) -> list[dict[str, Any]]:
    return [row for row in value if isinstance(row, dict)] if isinstance(value, list) else []
