"""Where Codex keeps skills, and which of them its user has switched off."""

import re
from collections.abc import Iterator
from pathlib import Path

from capsule_plugins.hosts.codex.config import SYSTEM
from capsule_plugins.kit.hosts import SkillFolder
from capsule_plugins.kit.hosts.fields import table, tables
from capsule_plugins.kit.hosts.install.documents import load_or_note


def skill_folders(project: list[Path], home: Path, own: Path, problems: list[str]) -> Iterator[SkillFolder]:
    config = load_or_note(own / "config.toml", problems)
    rules = [rule for rule in tables(table(config.get("skills")).get("config")) if rule.get("enabled") is False]
    paths = [(own / re.sub("^~", lambda _: str(home), str(rule["path"]))).resolve() for rule in rules if "path" in rule]
    off = frozenset(
        [str(path.parent if path.name.lower() == "skill.md" else path) for path in paths]
        + [str(rule["name"]) for rule in rules if "name" in rule]
    )
    folders = [folder / name / "skills" for folder in project for name in (".agents", ".codex")]
    for folder in (*folders, home / ".agents/skills", own / "skills", SYSTEM / "skills"):
        yield SkillFolder(folder, "codex", "", off)
    for key, plugin in table(config.get("plugins")).items():
        name, _, marketplace = key.partition("@")
        versions = list((own / "plugins/cache" / marketplace / name).glob("*/skills"))
        if versions and table(plugin).get("enabled") is not False:
            yield SkillFolder(max(versions, key=lambda folder: folder.stat().st_mtime), "codex", name, off)
