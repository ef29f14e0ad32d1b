"""Load plugins, and call them so that a broken one cannot break the others."""

import collections
import contextlib
import importlib
import os
import sys
import types
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import pluggy

from capsule_core import hookspecs
from capsule_core._internal import builtin

GROUP = "capsule"
_OWN_DISTRIBUTION = "capsule_evidence"


class _EntryPoint(NamedTuple):
    name: str
    target: str
    is_own: bool


class _Manager(pluggy.PluginManager):
    def parse_hookimpl_opts(self, plugin: object, name: str) -> pluggy.HookimplOpts | None:
        """Skip a module's unmarked names quickly. pluggy examines each with care, which a cold hook would pay for."""
        if isinstance(plugin, types.ModuleType) and not hasattr(vars(plugin).get(name), f"{GROUP}_impl"):
            return None
        return super().parse_hookimpl_opts(plugin, name)


class Plugins:
    """The plugins of one engine.

    pluggy calls the last one registered first. So the order of calls is: the plugins given to the engine,
    those of other packages, the core, and Capsule's own by name.
    """

    def __init__(
        self, extra: Iterable[object], *, installed: bool, on_error: Callable[[str, BaseException], None]
    ) -> None:
        self._manager = _Manager(GROUP)
        self._manager.add_hookspecs(hookspecs)
        self._namespaces: set[object] = set()
        self._on_error = on_error
        self.failures: dict[str, str] = {}
        """The plugins that could not be loaded, each with its error."""
        points = _entry_points() if installed else []
        self._load(point for point in reversed(points) if point.is_own)
        self._manager.register(builtin, "core")
        self._load(point for point in reversed(points) if not point.is_own)
        for given in extra:
            self._manager.register(given)

    @property
    def hook(self) -> Any:
        """Call hooks as pluggy does: `plugins.hook.capsule_search(query=...)`. Errors reach the caller."""
        return self._manager.hook

    def loaded(self) -> dict[str, object]:
        """Give each plugin by name."""
        return dict(sorted(self._manager.list_name_plugin(), key=lambda each: each[0]))

    def add_hookspecs(self, namespace: Any) -> None:
        """Add a plugin's own hookspecs, which other plugins may already implement. Repeating it does nothing."""
        if namespace not in self._namespaces:
            self._namespaces.add(namespace)
            self._manager.add_hookspecs(namespace)

    def each(self, hook: str, **arguments: object) -> list[Any]:
        """Give every answer to a hook but `None`. An implementation that raises is logged and skipped."""
        return self._answers(hook, arguments, lambda answer: answer)

    def gather(self, hook: str, **arguments: object) -> list[Any]:
        """As `each`, for a hook whose answers are lists, which are joined."""
        return [item for answer in self._answers(hook, arguments, list) for item in answer]

    def mistakes(self) -> list[str]:
        """Describe each hook that no spec knows, which is never called, and each action name that is taken twice."""
        import difflib

        for namespace in self.each("capsule_hookspecs"):
            self.add_hookspecs(namespace)
        callers: dict[str, pluggy.HookCaller] = vars(self._manager.hook)
        known = [name for name, caller in callers.items() if caller.has_spec()]
        found = []
        for name in sorted(callers.keys() - known):
            hint = "".join(f" Did you mean {close}?" for close in difflib.get_close_matches(name, known, n=1))
            owners = (each.plugin_name for each in callers[name].get_hookimpls() if not each.optionalhook)
            found += [f"The plugin {owner} implements {name}, which is no hook.{hint}" for owner in owners]
        counts = collections.Counter(action.name for action in self.gather("capsule_actions"))
        return found + [f"{count} plugins add an action named {name}." for name, count in counts.items() if count > 1]

    def _load(self, points: Iterable[_EntryPoint]) -> None:
        for name, target, is_own in points:
            try:
                if is_own:
                    self._manager.register(_imported(target), name)
                else:
                    from capsule_core._internal.deadline import Deadline

                    deadline = Deadline(name)
                    self._manager.register(deadline.stand_in(deadline.call(_imported, target)), name)
            except (Exception, SystemExit) as error:
                self.failures[name] = f"{type(error).__name__}: {error}"
                if self._manager.has_plugin(name):
                    self._manager.unregister(name=name)

    def _answers(self, hook: str, arguments: dict[str, object], convert: Callable[[Any], Any]) -> list[Any]:
        """Call a hook in pluggy's order and inside its wrappers, but catch each implementation's errors."""

        def isolated(implementation: pluggy.HookImpl) -> Callable[[], Any]:
            def call() -> Any:
                try:
                    answer = implementation.function(*(arguments[name] for name in implementation.argnames))
                    return None if answer is None else convert(answer)
                except (Exception, SystemExit) as error:
                    self._on_error(f"plugin {implementation.plugin_name}, {hook}", error)
                    return None

            return call

        implementations = getattr(self._manager.hook, hook).get_hookimpls()
        wrappers = [each for each in implementations if each.wrapper or each.hookwrapper]
        calls = [isolated(each) for each in implementations if each not in wrappers]
        if not wrappers:
            return [answer for call in reversed(calls) if (answer := call()) is not None]
        around = pluggy.PluginManager(GROUP)
        for wrapper in wrappers:
            around.register(type("Wrapper", (), {hook: staticmethod(wrapper.function)}))
        try:
            return list(getattr(around.hook, hook).call_extra(calls, arguments))
        except (Exception, SystemExit) as error:
            self._on_error(f"a wrapper of {hook}", error)
            return []


def _imported(target: str) -> object:
    module, _, attribute = target.partition(":")
    plugin = importlib.import_module(module)
    return getattr(plugin, attribute) if attribute else plugin


def _entry_points() -> list[_EntryPoint]:
    """Read the group from the installed packages' records, and give it in order of name.

    `importlib.metadata` would do the same, but importing it costs a cold hook more than all of Capsule does.
    """
    points = []
    for folder in filter(None, sys.path):
        try:
            records = [name for name in os.listdir(folder) if name.endswith((".dist-info", ".egg-info"))]  # noqa: PTH208
        except OSError:
            continue
        for record in records:
            with contextlib.suppress(OSError, ValueError), open(f"{folder}/{record}/entry_points.txt", "rb") as file:  # noqa: PTH123
                section = file.read().partition(f"[{GROUP}]".encode())[2].partition(b"\n[")[0].decode()
                is_own = record.partition("-")[0].partition(".")[0] == _OWN_DISTRIBUTION
                for name, equals, target in (line.partition("=") for line in section.splitlines()):
                    if equals:
                        points.append(_EntryPoint(name.strip(), target.partition("[")[0].strip(), is_own))
    by_target: dict[str, _EntryPoint] = {}
    for point in sorted(points, key=lambda point: not point.is_own):
        # Two packages may choose one name, and neither should silently displace the other.
        is_taken = point.name in ("core", *(each.name for each in by_target.values()))
        by_target.setdefault(point.target, point._replace(name=f"{point.name}:{point.target}") if is_taken else point)
    return sorted(by_target.values())
