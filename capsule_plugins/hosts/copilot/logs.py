"""Copilot CLI's logs: `session-state/<session>/events.jsonl`. The rows of subagents in them are left out."""

from collections.abc import Iterable

from capsule_core.logs import Compaction, LogFile, Message, Record, Request, ToolResult
from capsule_plugins.hosts.copilot.results import parted, tool_call
from capsule_plugins.kit.hosts import logs
from capsule_plugins.kit.hosts.fields import table
from capsule_plugins.kit.hosts.logs import OpenCalls, Row, count, time_of

_COUNTERS = ("inputTokens", "cacheReadTokens", "cacheWriteTokens", "outputTokens", "reasoningTokens", "maxPromptTokens")


class CopilotLogs(logs.JsonLinesLogs):
    host = "copilot"
    tail_marks = (b'"session.usage_record"', b'"assistant.message"', b'"session.compaction_complete"')

    def find(self, *, archived: bool = True) -> Iterable[LogFile]:
        return logs.files_under(self.home / "session-state", ("events.jsonl",))

    def translator(self, *, calls: bool) -> logs.Translator:
        return _Translator()

    def is_own_row(self, row: Row) -> bool:
        return row.get("type") == "session.start" and "copilotVersion" in table(row.get("data"))


class _Translator:
    def __init__(self) -> None:
        self._calls, self._cwd = OpenCalls(), ""

    def translate(self, row: Row) -> Iterable[Record]:
        data, time = row["data"], time_of(row)
        match "" if row.get("agentId") else row["type"]:
            case "session.start" | "session.resume":
                self._cwd = str(table(data.get("context")).get("cwd") or self._cwd)
            case "session.usage_record" if count(usage := data["usage"], "inputTokens"):
                total, cached, written, output, reasoning, window = (count(usage, name) for name in _COUNTERS)
                return [
                    Request(time, total, cached, written, output, reasoning, window, str(usage["model"]), row["id"])
                ]
            case "session.compaction_complete" if data.get("success"):
                return [Compaction(time)]
            case "user.message" | "assistant.message" if data["content"]:
                return [Message(time, "user" if row["type"] == "user.message" else "agent", data["content"].strip())]
            case "tool.execution_start":
                self._calls.begin(tool_call(data["toolName"], table(data.get("arguments")), data["toolCallId"]))
            case "tool.execution_complete":
                call = self._calls.end(data["toolCallId"])
                if not data["success"]:
                    return [ToolResult(time, call, str(table(data.get("error")).get("message", "")), 1, self._cwd)]
                result = parted(call, data["result"]["content"])
                return [ToolResult(time, call, result.written_as or result.output, result.exit_code, self._cwd)]
        return ()

    def finish(self) -> Iterable[Record]:
        return ()
