"""Codex skips a hook, silently, until `config.toml` holds the hook's hash under the hook's place in its file."""

import json
import os
import re
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from capsule_core import __version__
from capsule_plugins.hosts.codex.footprint import is_own_hook
from capsule_plugins.kit.hosts.fields import Fields, table, tables
from capsule_plugins.kit.hosts.install.documents import Entry, lookup
from capsule_plugins.kit.hosts.install.rpc import conversation


def hashes(groups: dict[str, Any]) -> dict[str, str]:
    """Ask Codex, in an empty home, for the hash of each event's one hook. Raises `OSError`."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        hooks = {"hooks": {event: [group] for event, group in groups.items()}}
        Path(home, "hooks.json").write_text(json.dumps(hooks), encoding="utf-8")
        argv = ["codex", "app-server", "-c", "features.plugins=false", "-c", "analytics.enabled=false"]
        with conversation(argv, cwd=Path(home), env={**os.environ, "CODEX_HOME": home}) as ask:
            ask("initialize", clientInfo={"name": "capsule", "version": __version__})
            listed = tables(ask("hooks/list", cwds=[home])["data"][0]["hooks"])
    found = {hook["key"].split(":")[-3]: hook["currentHash"] for hook in listed if hook.get("source") == "user"}
    if missing := [event for event in groups if _snake(event) not in found]:
        raise OSError(f"this version of Codex does not take the hook {missing[0]}")
    return {event: found[_snake(event)] for event in groups}


def key_of(path: Path, hooks: Fields, event: str, group: Fields) -> str:
    return f"{path}:{_snake(event)}:{hooks['hooks'][event].index(group)}:0"


def present_hashes(path: Path, hooks: Fields, config: Fields, groups: dict[str, Any]) -> dict[str, str]:
    """Give the trusted hash of each of *groups* that is registered already."""
    found = {
        event: lookup(config, "hooks", "state", key_of(path, hooks, event, group), "trusted_hash")
        for event, group in groups.items()
        if group in tables(lookup(hooks, "hooks", event))
    }
    return {event: digest for event, digest in found.items() if digest}


def own_entries(path: str, hooks: Fields, config: Fields, events: Iterable[str]) -> Iterator[Entry]:
    """Find the trust that was given to Capsule's hooks while their file was at *path*."""
    states = table(lookup(config, "hooks", "state"))
    for event in events:
        groups, start = tables(lookup(hooks, "hooks", event)), f"{path}:{_snake(event)}:"
        own = [f"{start}{place}:0" for place, group in enumerate(groups) if is_own_hook(group)]
        # If only one of the two files came along: an install puts its hook last.
        last = [key for key in states if key.startswith(start)][-1:]
        theirs = [f"{start}{place}:0" for place, group in enumerate(groups) if not is_own_hook(group)]
        for key in [key for key in own if key in states] or [key for key in last if key not in theirs]:
            yield Entry(("hooks", "state", key, "trusted_hash"), lookup(states, key, "trusted_hash"))


def moves(path: Path, before: Fields, after: Fields, config: Fields) -> Iterator[tuple[Entry, Entry]]:
    """Let the user's hooks keep their trust when one of Capsule's is taken out before them."""
    for event, groups in table(before.get("hooks")).items():
        remaining = tables(lookup(after, "hooks", event))
        for old, group in enumerate(tables(groups)):
            if is_own_hook(group) or group not in remaining or remaining[old : old + 1] == [group]:
                continue
            for at in range(len(tables(group.get("hooks")))):
                was, now = (f"{path}:{_snake(event)}:{place}:{at}" for place in (old, remaining.index(group)))
                if state := lookup(config, "hooks", "state", was):
                    yield Entry(("hooks", "state", was), state), Entry(("hooks", "state", now), state)


def _snake(event: str) -> str:
    return re.sub(r"(?<!^)(?=[A-Z])", "_", event).lower()
