"""Install Capsule in Copilot CLI: a file of hooks, and an entry for the server."""

import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from capsule_core.plugin import Check
from capsule_plugins.hosts.copilot import config
from capsule_plugins.kit.hosts import Host
from capsule_plugins.kit.hosts.install.documents import Entry, load, lookup
from capsule_plugins.kit.hosts.install.last_session import check_last_session
from capsule_plugins.kit.hosts.install.launchers import Setup, capsule_argv, hook_lines
from capsule_plugins.kit.hosts.install.plan import Plan
from capsule_plugins.kit.hosts.install.policy import set_policy
from capsule_plugins.kit.hosts.install.probe import FAILURE, STATUS, probing

_HOOKS, _SERVERS, _INSTRUCTIONS = "hooks/capsule.json", "mcp-config.json", "copilot-instructions.md"
_SETTINGS = "settings.json"
_SERVER, _STATUS_LINE = ("mcpServers", "capsule"), ("statusLine",)


def plan_install(host: Host, plan: Plan, setup: Setup) -> None:
    argv = capsule_argv(plan.folder, setup)
    bash, powershell = hook_lines(argv, host.name)
    hook = {"type": "command", "bash": bash, "powershell": powershell, "timeoutSec": setup.hook_timeout}
    hooks = {event: [hook] for event in ("sessionStart", "userPromptSubmitted", "postToolUse", "preCompact")}
    # The host asks this about every command, so Python starts only for one that may be Capsule's.
    sieve = f'event=$(cat); case $event in *"capsule expand "*|*capsule_read*) printf %s "$event" | {bash};; esac'
    hooks["permissionRequest"] = [{**hook, "bash": sieve, "matcher": "bash|powershell|capsule.capsule_read"}]
    content = {"version": 1, "description": "Written by `capsule install copilot`.", "hooks": hooks}
    why = "the hooks, of which one pre-approves capsule_read and `capsule expand`"
    plan.write_beside(host.config_folder / _HOOKS, json.dumps(content, indent=2) + "\n", why)
    server = {"type": "local", "command": argv[0], "args": [*argv[1:], "mcp"], "env": host.server_variables}
    plan.edit(host.config_folder / _SERVERS, [Entry(_SERVER, {**server, "tools": ["*"]})], "adds the server", _own)
    if sys.platform != "win32":  # There it would run in cmd.exe.
        status_line = Entry(_STATUS_LINE, {"type": "command", "command": bash}, shared=True)
        plan.edit(host.config_folder / _SETTINGS, [status_line], "adds a status line, unless you have one", _own)
    set_policy(plan, host.config_folder / _INSTRUCTIONS, wanted=setup.global_policy)


def plan_uninstall(host: Host, plan: Plan) -> None:
    plan.write_beside(host.config_folder / _HOOKS, None, "Capsule's hooks")
    plan.edit(host.config_folder / _SERVERS, [], "the server goes", _own)
    plan.edit(host.config_folder / _SETTINGS, [], "the status line goes", _own)
    set_policy(plan, host.config_folder / _INSTRUCTIONS, wanted=False)


def _own(content: dict[str, Any]) -> Iterator[Entry]:
    """Recognise Capsule's entries in a file that came from another machine."""
    if lookup(content, *_SERVER, "env", "CAPSULE_HOST"):
        yield Entry(_SERVER, lookup(content, *_SERVER))
    if re.search(r"capsule/launch\.py'? hook copilot ", str(lookup(content, *_STATUS_LINE, "command"))):
        yield Entry(_STATUS_LINE, lookup(content, *_STATUS_LINE))


def check_install(host: Host, setup: Setup, cwd: Path) -> Iterator[Check]:
    for file in config.settings_files(cwd, host.config_folder):
        if ".claude" not in file.parts and load(file, comments=True).get("disableAllHooks") is True:
            yield Check("copilot hooks", f"disableAllHooks in {file} switches them off", "Take that out.")
    with probing(host, setup) as probe:
        result = {"textResultForLlm": f"{FAILURE}<shellId: 0 completed with exit code {STATUS}>"}
        event = {"cwd": str(probe.folder), "toolName": "bash", "toolArgs": {"command": "./probe"}, "toolResult": result}

        def view_in(reply: Any) -> str:
            return str(reply["modifiedResult"]["textResultForLlm"])

        yield probe.check_result(probe.hook_in_shell(), event, view_in)
    yield from check_last_session(host)
