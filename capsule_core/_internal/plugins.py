"""Load plugins, and call them so that a broken one cannot break the others."""

import contextlib
import importlib
import os
import sys
from collections.abc import Callable, Iterable
from typing import Any

import pluggy

from capsule_core import hookspecs
from capsule_core._internal import builtin

GROUP = "capsule"
_OWN_PACKAGES = ("capsule_cli.", "capsule_mcp.", "capsule_plugins.")


class Plugins:
    """The plugins of one engine."""

    def __init__(
        self, extra: Iterable[object], *, installed: bool, on_error: Callable[[str, BaseException], None]
    ) -> None:
        self._manager = pluggy.PluginManager(GROUP)
        self._manager.add_hookspecs(hookspecs)
        self._manager.register(builtin, "core")
        self._namespaces: set[object] = set()
        self._on_error = on_error
        self.failures: dict[str, str] = {}
        """The plugins that could not be loaded, each with its error."""
        for name, target in _entry_points() if installed else ():
            try:
                self._load(name, target)
            except (Exception, SystemExit) as error:
                self.failures[name] = f"{type(error).__name__}: {error}"
                if self._manager.get_plugin(name) not in (None, builtin):
                    self._manager.unregister(name=name)
        for given in extra:
            self._manager.register(given)

    @property
    def hook(self) -> Any:
        """Call hooks as pluggy does: `plugins.hook.capsule_search(query=...)`. Errors reach the caller."""
        return self._manager.hook

    def loaded(self) -> dict[str, object]:
        """Give each plugin by name."""
        return dict(self._manager.list_name_plugin())

    def add_hookspecs(self, namespace: Any) -> None:
        """Add a plugin's own hookspecs, which other plugins may already implement. Repeating it does nothing."""
        if namespace not in self._namespaces:
            self._namespaces.add(namespace)
            self._manager.add_hookspecs(namespace)

    def each(self, hook: str, **arguments: object) -> list[Any]:
        """Give every answer to a hook but `None`. An implementation that raises is logged and skipped."""
        return self._answers(hook, arguments, lambda answer: [answer])

    def gather(self, hook: str, **arguments: object) -> list[Any]:
        """As `each`, for a hook whose answers are lists, which are joined."""
        return self._answers(hook, arguments, list)

    def _load(self, name: str, target: str) -> None:
        if target.startswith(_OWN_PACKAGES):
            self._manager.register(_imported(target), name)
            return
        from capsule_core._internal.deadline import Guard

        guard = Guard(name)
        plugin = guard.load(lambda: _imported(target))
        self._manager.register(plugin, name)
        guard.watch(plugin, self._manager.get_hookcallers(plugin) or ())

    def _answers(self, hook: str, arguments: dict[str, object], items: Callable[[Any], list[Any]]) -> list[Any]:
        answers = []
        for implementation in getattr(self._manager.hook, hook).get_hookimpls():
            try:
                answer = implementation.function(*(arguments[name] for name in implementation.argnames))
                if answer is not None:
                    answers += items(answer)
            except (Exception, SystemExit) as error:
                self._on_error(f"plugin {implementation.plugin_name}, {hook}", error)
        return answers


def _imported(target: str) -> object:
    module, _, attribute = target.partition(":")
    plugin = importlib.import_module(module)
    return getattr(plugin, attribute) if attribute else plugin


def _entry_points() -> list[tuple[str, str]]:
    """Read the group from the installed packages' records.

    `importlib.metadata` would do the same, but importing it costs a cold hook more than all of Capsule does.
    """
    found: dict[str, str] = {}
    for folder in filter(None, sys.path):
        try:
            records = [name for name in os.listdir(folder) if name.endswith((".dist-info", ".egg-info"))]  # noqa: PTH208
        except OSError:
            continue
        for record in records:
            with contextlib.suppress(OSError, ValueError), open(f"{folder}/{record}/entry_points.txt", "rb") as file:  # noqa: PTH123
                section = file.read().partition(f"[{GROUP}]".encode())[2].partition(b"\n[")[0].decode()
                for name, equals, target in (line.partition("=") for line in section.splitlines()):
                    if equals:
                        name, target = name.strip(), target.partition("[")[0].strip()
                        # Two packages may choose one name, and neither should silently displace the other.
                        if found.setdefault(name, target) != target:
                            found[f"{name}:{target}"] = target
    return sorted(found.items())
