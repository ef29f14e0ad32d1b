"""Say whether a rule of Gemini CLI's policies may match a call. A condition that a hook cannot see counts as met."""

import json
import re
from typing import Any

from capsule_plugins.kit.hosts.fields import Fields

SHELL = "run_shell_command"
READ_TOOL = "mcp_capsule_capsule_read"
_NAMES = {
    "read_file": ("*", "read_file", "ReadFile"),
    SHELL: ("*", SHELL, "ShellTool"),
    READ_TOOL: ("*", READ_TOOL, "capsule_read", "mcp_*", "mcp_capsule_*"),
}


def may_object(rule: Fields, tool: str, arguments: Fields) -> bool:
    """Say whether *rule* may deny a call of `read_file`, the shell or `capsule_read`, or ask about it."""
    servers = (None, "*", "capsule") if tool == READ_TOOL else (None,)
    if rule.get("decision") == "allow" or rule.get("mcpName") not in servers:
        return False
    if not any(name in _NAMES[tool] for name in _listed(rule.get("toolName", "*"))):
        return False
    command = str(arguments.get("command", ""))
    if prefixes := rule.get("commandPrefix"):
        return any(f"{command} ".startswith(f"{str(prefix).rstrip()} ") for prefix in _listed(prefixes))
    pattern = f'"command":"(?:{regex})' if (regex := rule.get("commandRegex")) else str(rule.get("argsPattern", ""))
    # The host puts a NUL on each side of a pair, and people write patterns with and without it in mind.
    pairs = [
        json.dumps({key: arguments[key]}, ensure_ascii=False, separators=(",", ":"))[1:-1] for key in sorted(arguments)
    ]
    forms = ["{" + ",".join(f"{mark}{pair}{mark}" for pair in pairs) + "}" for mark in ("", "\0")]
    try:
        return any(re.search(pattern, form) for form in forms)
    except re.error:
        return True


def _listed(value: object) -> list[Any]:
    return value if isinstance(value, list) else [value]
