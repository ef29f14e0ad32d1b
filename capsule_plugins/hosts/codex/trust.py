"""Codex skips a hook, silently, until `config.toml` holds the hook's hash under the hook's place in its file."""

import json
import os
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from capsule_core import __version__
from capsule_plugins.hosts.fields import Fields, table, tables
from capsule_plugins.hosts.setup.documents import Entry, lookup
from capsule_plugins.hosts.setup.rpc import conversation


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


def moves(path: Path, before: Fields, after: Fields, config: Fields, own: set[str]) -> Iterator[tuple[Entry, Entry]]:
    """Let the user's hooks keep their trust when one of Capsule's is taken out before them."""
    for event, groups in table(before.get("hooks")).items():
        remaining = tables(lookup(after, "hooks", event))
        for old, group in enumerate(tables(groups)):
            if group not in remaining or remaining[old : old + 1] == [group]:
                continue
            for at in range(len(tables(group.get("hooks")))):
                was, now = (f"{path}:{_snake(event)}:{place}:{at}" for place in (old, remaining.index(group)))
                if was not in own and (state := lookup(config, "hooks", "state", was)):
                    yield Entry(("hooks", "state", was), state), Entry(("hooks", "state", now), state)


def _snake(event: str) -> str:
    return re.sub(r"(?<!^)(?=[A-Z])", "_", event).lower()
