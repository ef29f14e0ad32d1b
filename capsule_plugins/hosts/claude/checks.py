"""What in Claude Code's own settings keeps Capsule's hooks from running, and whether its module does."""

import time
from collections.abc import Iterator
from pathlib import Path

from capsule_core import Check, Engine
from capsule_plugins.hosts.claude import presence
from capsule_plugins.hosts.configuration import claude_files
from capsule_plugins.hosts.setup import documents

_SWITCHES = {("disableAllHooks",): True, ("enabledPlugins", "capsule@capsule"): False}
"""Each setting, with the value that switches Capsule off."""


def check_hooks_allowed(engine: Engine, cwd: Path) -> Iterator[Check]:
    settings = {file: documents.load(file) for file, _ in claude_files(cwd, engine.environ)}
    for keys, off in _SWITCHES.items():
        strongest = next((file for file in settings if documents.lookup(settings[file], *keys) is not None), None)
        if strongest and documents.lookup(settings[strongest], *keys) is off:
            fix = "Take that out, or fall back on `capsule install claude --global-policy`."
            yield Check("claude hooks", f"{'.'.join(keys)} in {strongest} switches them off", fix)


def last_call_of_module(engine: Engine) -> str:
    if when := presence.last_call(engine):
        return f"the host last loaded it on {time.strftime('%Y-%m-%d at %H:%M', time.localtime(when))}"
    return "no session has loaded it yet, and until one does a Read only loses ends that were shown earlier"
