"""Hooks that are not Capsule's. One may refuse a call or mask its result, so Capsule must not get round it."""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from capsule_core.plugin import SettingsError
from capsule_plugins.kit.hosts.fields import Fields, table, tables, text
from capsule_plugins.kit.hosts.install.documents import current

BEFORE = ("PreToolUse", "PermissionRequest")
AFTER = ("PostToolUse",)
HARMLESS_FIX = "If it changes no result, name it under `hosts.harmless_hooks`. Otherwise narrow its matcher."
_OWN_COMMAND = re.compile(r"capsule\S* hook \w+")


class Hook(NamedTuple):
    event: str
    matcher: str
    source: str
    """Where it is declared, for messages."""
    command: str = ""

    def __str__(self) -> str:
        return f"a {self.event} hook in {self.source}"


def hooks_in(events: object, source: str) -> Iterator[Hook]:
    """List the hooks on tool calls in a `hooks` table, but for Capsule's own and those that nobody waits for."""
    for event in (*BEFORE, *AFTER):
        for group in tables(table(events).get(event)):
            for handler in tables(group.get("hooks")):
                if handler.get("async") is not True and not _is_own(handler):
                    yield Hook(event, text(group, "matcher"), source, _command_of(handler))


def hooks_in_file(file: Path) -> Iterable[Hook]:
    """List the hooks in a JSON or TOML file. If it mentions hooks but cannot be parsed, assume the worst."""
    try:
        return hooks_in(current(file).get("hooks"), str(file))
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
        is_harmless = any(word and word in f"{hook.source} {hook.command}" for word in harmless)
        if hook.event in events and not is_harmless and any(_matches(hook.matcher, tool) for tool in tools):
            return hook
    return None


def launch_arguments(is_host: "re.Pattern[str]") -> list[str]:
    """Give the command line of the host that started this hook, or nothing if no close ancestor is that host."""
    import psutil

    try:
        ancestors = psutil.Process().parents()[:3]
        return next((each.cmdline() for each in ancestors if is_host.match(each.name())), [])
    except psutil.Error:
        return []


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
    words = [text(handler, "command", "url", "server"), *(arguments if isinstance(arguments, list) else ())]
    return " ".join(map(str, words))


def _is_own(handler: Fields) -> bool:
    if handler.get("type") == "mcp_tool":
        return handler.get("tool") == "hook" and text(handler, "server").endswith("capsule")
    return bool(_OWN_COMMAND.search(_command_of(handler)))
