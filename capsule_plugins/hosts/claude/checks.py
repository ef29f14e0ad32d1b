"""What in Claude Code's own settings keeps Capsule's hooks from running."""

from collections.abc import Iterator
from pathlib import Path

from capsule_core import Check, Engine
from capsule_plugins.hosts.configuration import claude_files
from capsule_plugins.hosts.setup import documents

_PLUGIN = ("enabledPlugins", "capsule@capsule")
_SWITCHES = {("disableAllHooks",): True, _PLUGIN: False}
"""Each setting, with the value that switches Capsule off."""


def check_hooks_allowed(engine: Engine, cwd: Path) -> Iterator[Check]:
    settings = {file: documents.load(file) for file in claude_files(cwd, engine.environ)}
    fix = "Take that out, or fall back on `capsule install claude --global-policy`."
    for keys, off in _SWITCHES.items():
        strongest = next((file for file in settings if documents.lookup(settings[file], *keys) is not None), None)
        if strongest and documents.lookup(settings[strongest], *keys) is off:
            yield Check("claude hooks", f"{'.'.join(keys)} in {strongest} switches them off", fix)
    managed = {
        file: each for file, each in settings.items() if file.name not in ("settings.json", "settings.local.json")
    }
    # A plugin that the administrator enables counts as managed.
    if not any(documents.lookup(each, *_PLUGIN) for each in managed.values()):
        for file in (file for file, each in managed.items() if each.get("allowManagedHooksOnly") is True):
            fix = f"Ask your administrator to enable the plugin {_PLUGIN[1]} there."
            yield Check("claude hooks", f"allowManagedHooksOnly in {file} switches them off", fix)
