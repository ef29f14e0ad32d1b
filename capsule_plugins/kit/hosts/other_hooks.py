"""Hooks that are not Capsule's. One may refuse a call or mask its result, so Capsule must not get round it."""

import contextlib
import itertools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from capsule_core.plugin import SettingsError
from capsule_plugins.kit.hosts.fields import Fields, table, tables, text
from capsule_plugins.kit.hosts.install.documents import current

BEFORE = ("PreToolUse", "PermissionRequest")
AFTER = ("PostToolUse",)
EARLIER = ("EarlierResult",)
"""Stands for hooks that may change a result, but have run before Capsule gets it."""
_OWN_NAMES = {event: event for event in (*BEFORE, *AFTER)}
HARMLESS_FIX = "If it changes no result, name it under `hosts.harmless_hooks`. Otherwise narrow its matcher."
_OWN_COMMAND = re.compile(r"""(?:(?<![\w.-])capsule(?:\.exe)?|capsule\S*[/\\]launch\.py)["']? hook \w+""")


class Hook(NamedTuple):
    event: str
    matcher: str
    source: str
    """Where it is declared, for messages."""
    command: str = ""

    def matches(self, tool: str) -> bool:
        """Say whether it runs for *tool*."""
        return _matches(self.matcher, tool)

    def __str__(self) -> str:
        return f"a hook in {self.source}" if self.event in EARLIER else f"a {self.event} hook in {self.source}"


def hooks_in(events: object, source: str, names: Mapping[str, str] = _OWN_NAMES) -> Iterator[Hook]:
    """List the hooks on tool calls in a `hooks` table, but for Capsule's own and those that nobody waits for.

    *names* gives, for each of the host's events, the one of `BEFORE` or `AFTER` that it stands for.
    """
    for name, event in names.items():
        for group in tables(table(events).get(name)):
            for handler in tables(group.get("hooks", [group])):
                if handler.get("async") is not True and not _is_own(handler):
                    yield Hook(event, text(group, "matcher"), source, _command_of(handler))


def hooks_in_file(file: Path, names: Mapping[str, str] = _OWN_NAMES, *, comments: bool = False) -> Iterable[Hook]:
    """List the hooks in a JSON or TOML file. If it mentions hooks but cannot be parsed, assume the worst."""
    try:
        return hooks_in(current(file, comments=comments).get("hooks"), str(file), names)
    except SettingsError:
        return unknown_hooks(str(file)) if b"hooks" in file.read_bytes() else ()
    except OSError:
        return ()  # The host, which runs as the same user, cannot read it either.


def unknown_hooks(source: str) -> list[Hook]:
    """Stand in for hooks that may exist but cannot be seen."""
    return [Hook(event, "", source) for event in (BEFORE[0], AFTER[0])]


def first_hook(
    hooks: Iterable[Hook], events: Sequence[str], tools: Sequence[str], harmless: Sequence[str]
) -> Hook | None:
    """Find a hook that runs at one of *events* for one of *tools*, unless the user has called it *harmless*."""
    for hook in hooks:
        if hook.event in events and not is_harmless(hook, harmless) and any(map(hook.matches, tools)):
            return hook
    return None


def is_harmless(hook: Hook, words: Sequence[str]) -> bool:
    """Say whether one of the user's *words* names the hook."""
    return any(word and word in f"{hook.source} {hook.command}" for word in words)


def launch_arguments(is_host: "re.Pattern[str]") -> list[str]:
    """Give the command line of the host that started this hook, or nothing if no close ancestor is that host."""
    import psutil

    try:
        ancestors = psutil.Process().parents()[:3]
        return next((each.cmdline() for each in ancestors if is_host.match(each.name())), [])
    except psutil.Error:
        return []


def arguments_above() -> list[str]:
    """Give the words on the command lines of this hook's close ancestors, for a host whose process has no sure name."""
    import psutil

    words: list[str] = []
    for ancestor in psutil.Process().parents()[:3]:
        with contextlib.suppress(psutil.Error):
            words += ancestor.cmdline()
    return words


def option_values(arguments: Sequence[str], *names: str) -> Iterator[str]:
    """Give each value of an option, whether it follows a space or an equals sign."""
    for before, word in itertools.pairwise(arguments):
        name, _, value = word.partition("=")
        if before in names:
            yield word
        elif name in names and value:
            yield value


def _matches(matcher: str, tool: str) -> bool:
    if matcher.strip() in ("", "*") or tool in re.split(r"\s*[|,]\s*", matcher.strip()):
        return True
    try:
        return bool(re.search(matcher, tool))
    except re.error:
        return True  # The host's dialect of regular expressions may differ.


def _command_of(handler: Fields) -> str:
    arguments = handler.get("args")
    words = [
        text(handler, "command", "bash", "powershell", "exec", "url", "server"),
        *(arguments if isinstance(arguments, list) else ()),
    ]
    return " ".join(map(str, words))


def _is_own(handler: Fields) -> bool:
    if handler.get("type") == "mcp_tool":
        return handler.get("tool") == "hook" and text(handler, "server").endswith("capsule")
    return bool(_OWN_COMMAND.search(_command_of(handler)))
