"""The hooks that Capsule registers.

Frequent ones go to the running server. Those that must not be missed, since they empty a reader's
memory, start a process: the server may not be up yet, or may be dead.
"""

from typing import Any

TIMEOUT_SECONDS = 10
_COLD_TIMEOUT_SECONDS = 30
_TOOL = ("tool_name", "tool_input", "tool_use_id")
_CLAUDE_ONLY = ("agent_id", "prompt_id", "permission_mode")
_WARM = {
    "UserPromptSubmit": ("prompt",),
    "PreToolUse": _TOOL,
    "PostToolUse": (*_TOOL, "tool_response"),
    "Stop": ("last_assistant_message",),
    "SubagentStop": ("last_assistant_message",),
}


def hook_groups(host: str, start: dict[str, Any], timeout: int, **constants: str) -> dict[str, dict[str, Any]]:
    """Give one group for each event. *start* says how to start Capsule, and *constants* go with every server call."""
    cold = {"type": "command", **start, "timeout": max(timeout, _COLD_TIMEOUT_SECONDS)}
    groups: dict[str, dict[str, Any]] = {event: {"hooks": [cold]} for event in ("SessionStart", "PreCompact")}
    is_claude, fixed = host == "claude", {"host": host, "timeout_seconds": timeout, **constants}
    common = ("hook_event_name", "session_id", "cwd", "transcript_path", *(_CLAUDE_ONLY if is_claude else ()))
    for event, names in (_WARM | ({"PostToolUseFailure": (*_TOOL, "error")} if is_claude else {})).items():
        handler = {
            "type": "mcp_tool",
            "server": "plugin:capsule:capsule" if is_claude else "capsule",
            "tool": "hook",
            "input": fixed | {name: f"${{{name}}}" for name in (*common, *names)},
            "timeout": timeout,
        }
        # The module's calls to the server fire tool hooks too.
        matcher = {"matcher": "^(?!mcp__plugin_capsule_capsule__hook$)"} if is_claude and "tool_name" in names else {}
        groups[event] = {**matcher, "hooks": [handler]}
    return groups
