"""Where Claude Code keeps skills, and which of them its user has switched off."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from capsule_plugins.hosts.claude.config import managed_files
from capsule_plugins.kit.hosts import SkillFolder
from capsule_plugins.kit.hosts.fields import table, tables
from capsule_plugins.kit.hosts.install.documents import load_or_note


def skill_folders(project: list[Path], config: Path, problems: list[str]) -> Iterator[SkillFolder]:
    enabled: dict[str, Any] = {}
    overrides: dict[str, Any] = {}
    local = [project[-1] / ".claude" / name for name in ("settings.json", "settings.local.json")]
    for file in (config / "settings.json", *local, *reversed(managed_files(config))):
        settings = load_or_note(file, problems)
        enabled |= table(settings.get("enabledPlugins"))
        overrides |= table(settings.get("skillOverrides"))
    off, by_name = (
        frozenset(name for name in overrides if overrides[name] == state) for state in ("off", "user-invocable-only")
    )
    bases = [(config, ""), *((folder / ".claude", "") for folder in project)]
    for key, installs in table(
        load_or_note(config / "plugins/installed_plugins.json", problems).get("plugins")
    ).items():
        for install in tables(installs if isinstance(installs, list) else [installs]):
            here = "projectPath" not in install or Path(str(install["projectPath"])).resolve() in project
            if here and enabled.get(key) and "installPath" in install:
                bases.append((Path(str(install["installPath"])), key.partition("@")[0]))
    # A skill goes before a command of the same name.
    for name in ("skills", "commands"):
        for base, plugin in bases:
            yield SkillFolder(base / name, "claude", plugin, off, by_name, commands=name == "commands")
