"""The built-in hosts pass the contract that any host must pass."""

from capsule_plugins.hosts.claude.plugin import ClaudeCode
from capsule_plugins.hosts.codex.plugin import Codex
from capsule_plugins.kit.hosts.testing import HostContract


class ToolHooks(HostContract):
    def result_event(self, session, cwd, output):
        call = {"tool_name": "mcp__other__emit", "tool_input": {}, "tool_use_id": "call_1", "tool_response": output}
        return {"hook_event_name": "PostToolUse", "session_id": session, "cwd": str(cwd), **call}

    def compaction_event(self, session, cwd):
        return {"hook_event_name": "PreCompact", "session_id": session, "cwd": str(cwd)}


class TestClaudeCode(ToolHooks):
    host_class = ClaudeCode

    def replacement(self, reply):
        return reply.get("hookSpecificOutput", {}).get("updatedToolOutput")


class TestCodex(ToolHooks):
    host_class = Codex

    def replacement(self, reply):
        return reply.get("reason")
