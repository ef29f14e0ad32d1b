"""Declare hooks in the format that hosts with `PreToolUse` and `PostToolUse` events share.

Frequent hooks call the running server. Those that must not be missed, since they empty a reader's
memory, start a process: the server may not be up yet, or may be dead.
"""

from collections.abc import Mapping, Sequence
from typing import Any

TOOL_FIELDS = ("tool_name", "tool_input", "tool_use_id")
WARM_EVENTS = {
    "UserPromptSubmit": ("prompt",),
    "PreToolUse": TOOL_FIELDS,
    "PostToolUse": (*TOOL_FIELDS, "tool_response"),
    "Stop": ("last_assistant_message",),
    "SubagentStop": ("last_assistant_message",),
}
"""The events that go to the server, each with the fields that it needs."""
_COMMON_FIELDS = ("hook_event_name", "session_id", "cwd", "transcript_path")
_COLD_TIMEOUT_SECONDS = 30


def cold_groups(start: Mapping[str, Any], timeout: int) -> dict[str, dict[str, Any]]:
    """Give the groups whose hooks start Capsule as *start* says, by event."""
    handler = {"type": "command", **start, "timeout": max(timeout, _COLD_TIMEOUT_SECONDS)}
    return {event: {"hooks": [handler]} for event in ("SessionStart", "PreCompact")}


def warm_group(server: str, fields: Sequence[str], timeout: int, *, host: str, **constants: str) -> dict[str, Any]:
    """Give a group whose hook sends these *fields* of its event to *server*."""
    values = {name: f"${{{name}}}" for name in (*_COMMON_FIELDS, *fields)}
    arguments = {"host": host, "timeout_seconds": timeout, **constants, **values}
    return {"hooks": [{"type": "mcp_tool", "server": server, "tool": "hook", "input": arguments, "timeout": timeout}]}
