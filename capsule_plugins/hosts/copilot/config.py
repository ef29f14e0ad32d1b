"""Find the other hooks and the rules that Copilot CLI goes by."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from capsule_core.plugin import SettingsError
from capsule_plugins.kit.hosts.fields import table, tables, text
from capsule_plugins.kit.hosts.install.documents import current, lookup
from capsule_plugins.kit.hosts.other_hooks import AFTER, BEFORE, Hook, hooks_in_file, option_values, unknown_hooks

_EVENTS = {
    **dict.fromkeys(("postToolUse", "PostToolUse"), AFTER[0]),
    **dict.fromkeys(("permissionRequest", "PermissionRequest"), BEFORE[1]),
}
_PROJECT_SETTINGS = (".github/copilot/settings", ".claude/settings")
_PLUGIN_FILES = ("hooks.json", "plugin.json")
_MANAGED = (
    "/etc/github-copilot",
    "/Library/Application Support/GitHubCopilot",
    "C:/ProgramData/GitHub/Copilot",
    "C:/Program Files/GitHubCopilot",
)


def settings_files(cwd: Path, home: Path) -> list[Path]:
    names = [f"{name}{kind}.json" for name in _PROJECT_SETTINGS for kind in (".local", "")]
    user = home.parent / ".claude"
    in_project = [folder / name for folder in (cwd, *cwd.parents) for name in names]
    return [*(file for file in in_project if file.parent != user), home / "settings.json", home / "config.json"]


def all_hooks(cwd: Path, home: Path, arguments: Sequence[str]) -> Iterator[Hook]:
    """List the hooks of the user, the project, the administrator and plugins. *arguments* are the host's."""
    above = [home, *(folder / ".github" for folder in (cwd, *cwd.parents))]
    folders = [*(each / "hooks" for each in above), *(Path(each, "policy.d") for each in _MANAGED)]
    settings = settings_files(cwd, home)
    plugins = [home / "installed-plugins", *(cwd / each for each in option_values(arguments, "--plugin-dir"))]
    plugins += [cwd / path for file in settings for path in _plugin_folders(file)]
    for file in (*(file for folder in folders for file in folder.glob("*.json")), *settings, *_plugin_files(plugins)):
        yield from hooks_in_file(file, _EVENTS, comments=True)
    for script in (script for each in above for script in each.glob("extensions/*/*js")):
        if b"onPostToolUse" in script.read_bytes():
            yield from unknown_hooks(str(script))


def may_deny(arguments: Sequence[str]) -> bool:
    """Say whether a rule could forbid an expansion. A hook's approval would come before it."""
    if any(Path(folder).is_dir() for folder in _MANAGED):
        return True
    at = next((at for at, word in enumerate(arguments) if word.startswith("--deny-tool")), len(arguments))
    return bool(re.search(r"capsule|\bshell\b(?!\(\w[^*)]*(?::\*)?\))", " ".join(arguments[at:])))


def _plugin_folders(file: Path) -> list[str]:
    try:
        settings = current(file, comments=True)
    except (SettingsError, OSError):
        return []
    markets = [lookup(each, "source", "path") for each in table(settings.get("extraKnownMarketplaces")).values()]
    installed = [text(each, "cache_path") for each in tables(settings.get("installedPlugins"))]
    return [path for path in (*markets, *installed) if path and isinstance(path, str)]


def _plugin_files(roots: list[Path]) -> Iterator[Path]:
    for root in roots:
        for parent, folders, names in os.walk(root):
            folders[:] = [name for name in folders if name not in ("node_modules", ".git", "skills")]
            is_for_hooks = Path(parent).name == "hooks"
            yield from (
                Path(parent, name) for name in names if name.endswith(".json" if is_for_hooks else _PLUGIN_FILES)
            )
