"""Find the hooks that Codex runs beside Capsule's: in its configuration, in plugins and on its command line."""

import functools
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from capsule_core.plugin import SettingsError
from capsule_plugins.hosts.codex.config import all_config_files, config_folder, layers
from capsule_plugins.kit.hosts.fields import Fields, table
from capsule_plugins.kit.hosts.install.documents import current
from capsule_plugins.kit.hosts.other_hooks import Hook, hooks_in, hooks_in_file, launch_arguments, unknown_hooks

_PROGRAM = re.compile("codex")
_SETS_HOOKS = re.compile(r"(?:-c|--config=)?\s*hooks\s*(?:=|\.(?!state))")


def all_hooks(facts: Fields, cwd: Path, environ: Mapping[str, str]) -> Iterator[Hook]:
    yield from (Hook(*each) for each in facts.get("launch_hooks", ()))
    for folder in layers(cwd, environ):
        yield from hooks_in_file(folder / "hooks.json")
    for file in all_config_files(cwd, environ):
        yield from hooks_in_file(file)
    yield from plugin_hooks(config_folder(environ))


def launch_hooks() -> list[Hook]:
    is_set = any(map(_SETS_HOOKS.match, launch_arguments(_PROGRAM)))
    return unknown_hooks("Codex's command line") if is_set else []


@functools.lru_cache(maxsize=4)
def plugin_hooks(config: Path) -> list[Hook]:
    """List the hooks of installed plugins. Clear the cache whenever the host may have loaded new ones."""
    found: list[Hook] = []
    for folder in config.glob("plugins/cache/*/*/*/"):
        name = f"{folder.parent.name}@{folder.parent.parent.name}"
        try:
            if table(table(current(config / "config.toml").get("plugins")).get(name)).get("enabled") is False:
                continue
            declared = [current(manifest).get("hooks") for manifest in folder.glob(".*-plugin/plugin.json")]
        except (SettingsError, OSError):
            declared = []
        places = [each for value in declared for each in (value if isinstance(value, list) else [value])]
        for each in ["hooks/hooks.json", *places]:
            inline = table(each).get("hooks", each)
            found += hooks_in_file(folder / each) if isinstance(each, str) else hooks_in(inline, f"the plugin {name}")
    return found
