"""Codex's tools, in neutral terms. Hooks and logs name them differently, and both names are known here."""

import re

from capsule_core.events import PlanItem, ToolCall
from capsule_core.plugin import ToolKind
from capsule_plugins.kit.hosts.fields import Fields, tables, text

_KINDS: dict[str, ToolKind] = {
    "Bash": "shell",
    "exec_command": "shell",
    "shell": "shell",
    "shell_command": "shell",
    "apply_patch": "edit",
    "update_plan": "plan",
    "spawn_agent": "agent",
    "wait": "poll",
    "wait_agent": "poll",
}


def tool_call(name: str, arguments: Fields, call_id: str = "") -> ToolCall:
    kind = _KINDS.get(name.removeprefix("collaboration"), "other")
    if name.startswith("mcp__capsule__"):
        kind = "capsule"
    elif name == "write_stdin" and not arguments.get("chars"):
        kind = "poll"
    if kind == "shell":
        return ToolCall(kind=kind, name=name, call_id=call_id, arguments=arguments, command=_command(arguments))
    if kind == "edit":
        patch = text(arguments, "command", "input", "patch")
        paths = tuple(re.findall(r"^\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.+?)\r?$", patch, re.MULTILINE))
        written = "\n".join([line[1:] for line in patch.split("\n") if line.startswith(("+", " "))])
        return ToolCall(kind=kind, name=name, call_id=call_id, arguments=arguments, paths=paths, written=written)
    plan = _plan(arguments) if kind == "plan" else ()
    return ToolCall(kind=kind, name=name, call_id=call_id, arguments=arguments, plan=plan)


def _plan(arguments: Fields) -> tuple[PlanItem, ...]:
    steps = tables(arguments.get("plan"))
    return tuple(PlanItem(text(step, "step"), step.get("status") == "completed") for step in steps)


def _command(arguments: Fields) -> str:
    words = arguments.get("command")
    if not isinstance(words, list):
        return text(arguments, "command", "cmd")
    import shlex

    return str(words[2]) if len(words) == 3 and words[1] in ("-c", "-lc") else shlex.join(map(str, words))
