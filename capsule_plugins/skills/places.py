"""Where each host keeps skills, and which of them its user has switched off."""

import json
import re
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from capsule_plugins._support.roots import repository_root


class Place(NamedTuple):
    folder: Path
    host: str = ""
    plugin: str = ""
    switched_off: frozenset[str] = frozenset()
    """Names of skills, and canonical paths of their folders."""


def places(cwd: Path, environ: Mapping[str, str], problems: list[str]) -> list[Place]:
    """List them in each host's order of precedence. A config file that cannot be read is added to *problems*."""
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
    for folder in (own, *(folder / ".claude" for folder in project)):
        yield Place(folder / "skills", "claude")
    enabled: dict[str, Any] = {}
    for file in (
        own / "settings.json",
        *(project[-1] / ".claude" / name for name in ("settings.json", "settings.local.json")),
    ):
        enabled |= _table(_read(file, problems), "enabledPlugins")
    for key, installs in _table(_read(own / "plugins/installed_plugins.json", problems), "plugins").items():
        for install in _rows(installs if isinstance(installs, list) else [installs]):
            here = "projectPath" not in install or Path(str(install["projectPath"])).resolve() in project
            if here and enabled.get(key) and "installPath" in install:
                yield Place(Path(str(install["installPath"])) / "skills", "claude", key.partition("@")[0])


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
