"""Recognise by their shape the entries that an install, on any machine, has left in Codex's files."""

import os
import re
from collections.abc import Iterator

from capsule_plugins.kit.hosts.fields import Fields, table, tables
from capsule_plugins.kit.hosts.install.documents import Entry, lookup

SERVER = ("mcp_servers", "capsule")
SHELL = ("shell_environment_policy", "set")
ONLY_VARIABLES = ("shell_environment_policy", "include_only")
"""If the user has this list, it also filters the variables that are set."""
REPLACED = "_CAPSULE_REPLACED_"
"""Starts the name of a variable that keeps the user's own value in the file, so that it travels with the file."""
CELL_YIELD = Entry(("features", "code_mode", "default_exec_yield_time_ms"), 310_000, shared=True)
"""Just over the longest poll, so that a cell which polls ends by itself and the model need not call `wait`."""
_LAUNCHER = re.compile(r"(.*[/\\])capsule[/\\]launch\.py")
_HOOK_LINE = re.compile(r"[/\\](?:capsule[/\\]launch\.py|hosts[/\\]codex[/\\]waiting\.py.*)'? '?hook'? '?codex\b")


def is_own_hook(group: Fields) -> bool:
    handlers = tables(group.get("hooks"))
    return bool(handlers) and all(
        (each.get("server"), each.get("tool")) == ("capsule", "hook") or _HOOK_LINE.search(str(each.get("command")))
        for each in handlers
    )


def is_own_startup(value: object) -> bool:
    """Whether *value*, of `BASH_ENV` or `ZDOTDIR`, leads to Capsule's start-up file."""
    folder = str(value).removesuffix("/.zshenv")
    # A user's own folder may have that name too.
    is_users = os.access(f"{folder}/.zshenv", os.F_OK) and not os.access(f"{folder}/launch.py", os.F_OK)
    return folder.endswith("/capsule") and not is_users


def hooks(rest: Fields) -> Iterator[Entry]:
    for event, groups in table(rest.get("hooks")).items():
        yield from (Entry(("hooks", event), group, listed=True) for group in tables(groups) if is_own_hook(group))


def server(whole: Fields, rest: Fields) -> Iterator[Entry]:
    """*rest* is *whole*, the content of `config.toml`, without the recorded entries."""
    if unrecorded_home(whole, rest):
        yield from (Entry((*SERVER, name), lookup(rest, *SERVER, name)) for name in ("command", "args"))
        yield Entry((*SERVER, "tools", "capsule_read", "approval_mode"), "approve")


def whole_server(whole: Fields, rest: Fields) -> Iterator[Entry]:
    """Codex does not start if a server is left without a command, so what was added to it goes with the command."""
    left = table(lookup(rest, *SERVER))
    if unrecorded_home(whole, rest) or not {"command", "url"} & set(left):
        yield Entry(SERVER, left)


def startup(whole: Fields, rest: Fields) -> Iterator[Entry]:
    variables = table(lookup(rest, *SHELL))
    own = [name for name in ("BASH_ENV", "ZDOTDIR") if is_own_startup(variables.get(name))]
    for name in own:
        users = lookup(whole, *SHELL, REPLACED + name)
        yield Entry((*SHELL, name), variables[name], previous=users)
        yield Entry((*SHELL, REPLACED + name), users) if users else Entry(ONLY_VARIABLES, name, listed=True)
    if own:
        yield CELL_YIELD
        yield from (Entry((*SHELL, "SHLVL"), "1"), Entry(ONLY_VARIABLES, "SHLVL", listed=True))


def unrecorded_home(whole: Fields, rest: Fields) -> str | None:
    """Give the Codex folder, with its last separator, of an install that no record here accounts for."""
    left = table(lookup(rest, *SERVER))
    # Two machines can have the same home, and so the same arguments, but another interpreter.
    is_same = "command" in left and left["command"] == lookup(whole, *SERVER, "command")
    args = lookup(whole, *SERVER, "args") if is_same else left.get("args")
    found = (_LAUNCHER.fullmatch(str(word)) for word in (args if isinstance(args, list) else ()))
    return next((match[1] for match in found if match), None)
