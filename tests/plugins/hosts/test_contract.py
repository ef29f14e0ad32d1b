"""The built-in hosts pass the contract that any host must pass."""

from pathlib import Path

from capsule_plugins.hosts.claude.plugin import ClaudeCode
from capsule_plugins.hosts.codex.plugin import Codex
from capsule_plugins.hosts.copilot.plugin import Copilot
from capsule_plugins.hosts.gemini.plugin import Gemini
from capsule_plugins.hosts.opencode.plugin import OpenCode
from capsule_plugins.hosts.pi.plugin import Pi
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


class Bridged(HostContract):
    def result_event(self, session, cwd, output):
        call = {"tool_name": "bash", "tool_input": {"command": "./job"}, "tool_use_id": "call_1"}
        return {"hook_event_name": "PostToolUse", "session_id": session, "cwd": str(cwd), **call, **self.result(output)}

    def compaction_event(self, session, cwd):
        return {"hook_event_name": "PreCompact", "session_id": session, "cwd": str(cwd)}

    def replacement(self, reply):
        return reply.get("hookSpecificOutput", {}).get("text")


class TestOpenCode(Bridged):
    host_class = OpenCode

    def result(self, output):
        return {"output": output, "metadata": {"exit": 0}}


class TestPi(Bridged):
    host_class = Pi

    def result(self, output):
        return {"content": [{"type": "text", "text": output}], "extensions": {}}


class TestCopilot(HostContract):
    host_class = Copilot

    def result_event(self, session, cwd, output):
        result = {"resultType": "success", "textResultForLlm": output}
        return {"sessionId": session, "cwd": str(cwd), "toolName": "other-emit", "toolArgs": {}, "toolResult": result}

    def compaction_event(self, session, cwd):
        return {"sessionId": session, "cwd": str(cwd), "trigger": "auto"}

    def replacement(self, reply):
        return reply.get("modifiedResult", {}).get("textResultForLlm")


class TestGemini(HostContract):
    host_class = Gemini

    def result_event(self, session, cwd, output):
        response = {"llmContent": [{"text": f"<untrusted_context>\n{output}\n</untrusted_context>"}]}
        where = {"session_id": session, "cwd": str(cwd), "transcript_path": str(cwd.parent / "tmp/chats/log.jsonl")}
        return {"hook_event_name": "AfterTool", **where, "tool_name": "mcp_other_emit", "tool_response": response}

    def compaction_event(self, session, cwd):
        return None

    def replacement(self, reply):
        call = reply.get("hookSpecificOutput", {}).get("tailToolCallRequest")
        return call and Path(call["args"]["file_path"]).read_text()
