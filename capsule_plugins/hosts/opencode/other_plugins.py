"""Find the other plugins that may mask a result. OpenCode lists them in their order, but not their hooks."""

import functools
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from capsule_plugins.kit.hosts.other_hooks import AFTER, EARLIER, Hook

_AFTER_TOOL, _BEFORE_REQUEST = b"tool.execute.after", b"messages.transform"
_SCRIPTS = (".js", ".mjs", ".cjs", ".ts")
_IMPORT = re.compile(
    rb"""\b(?:from|import|require)\s*\(?\s*["'](?!node:|bun["':]|@opencode-ai/|(?:fs|os|path|child_process)\b)"""
)


def hooks_of(plugins: Sequence[str], own: str, cache: Path) -> Iterator[Hook]:
    """List the hooks of *plugins*, each a file's path or a package. *cache* holds the packages."""
    is_later = own not in plugins
    for plugin in plugins:
        if plugin == own:
            is_later = True
        elif hooks := _hooks_named_in(plugin, cache):
            yield Hook(AFTER[0] if is_later or _BEFORE_REQUEST in hooks else EARLIER[0], "", plugin)


@functools.cache
def _hooks_named_in(plugin: str, cache: Path) -> frozenset[bytes]:
    """Search a plugin's source. Where not all of that can be found, assume the worst."""
    hooks = frozenset({_AFTER_TOOL, _BEFORE_REQUEST})
    if (path := Path(plugin)).is_absolute() and path.is_file():
        sources = [path.read_bytes()]
        sources = [] if _IMPORT.search(sources[0]) else sources
    else:
        name = re.sub(r"(?<=.)@[^/]*$", "", plugin)
        folders = [path] if path.is_absolute() else cache.glob(f"packages/{name}*/node_modules/{name}")
        sources = [script.read_bytes() for folder in folders for script in _scripts_in(folder)]
    return frozenset(hook for hook in hooks if any(hook in source for source in sources)) if sources else hooks


def _scripts_in(folder: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if name != "node_modules"]
        yield from (Path(parent, name) for name in names if name.endswith(_SCRIPTS))
