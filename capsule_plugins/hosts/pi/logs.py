"""pi's logs: `sessions/<folder>/<time>_<session>.jsonl`. All branches of a conversation count, as all were paid for."""

from collections.abc import Iterable, Iterator

from capsule_core.logs import Compaction, LogFile, Message, Record, Request, ToolResult
from capsule_plugins.hosts.pi.results import parted, tool_call
from capsule_plugins.kit.hosts import logs
from capsule_plugins.kit.hosts.logs import OpenCalls, Row, count, text_of, time_of


class PiLogs(logs.JsonLinesLogs):
    host = "pi"
    tail_marks = (b'"assistant"', b'"compaction"')

    def find(self, *, archived: bool = True) -> Iterable[LogFile]:
        return logs.files_under(self.home, (".jsonl",))

    def translator(self, *, calls: bool) -> logs.Translator:
        return _Translator()

    def is_own_row(self, row: Row) -> bool:
        return row.get("type") == "session" and {"version", "cwd"} <= row.keys()


class _Translator:
    def __init__(self) -> None:
        self._calls, self._cwd = OpenCalls(), ""

    def translate(self, row: Row) -> Iterable[Record]:
        if row["type"] == "session":
            self._cwd = str(row["cwd"])
        elif row["type"] == "compaction":
            return [Compaction(time_of(row))]
        return list(self._message(row["message"], row)) if row["type"] == "message" else ()

    def finish(self) -> Iterable[Record]:
        return ()

    def _message(self, message: Row, row: Row) -> Iterator[Record]:
        time, said = time_of(row), text_of(message.get("content"))
        if message["role"] == "user":
            yield Message(time, "user", said)
        elif message["role"] == "toolResult":
            call = self._calls.end(message["toolCallId"])
            result = parted(call, said, failed=bool(message.get("isError")))
            yield ToolResult(time, call, result.written_as or result.output, result.exit_code, self._cwd)
        elif message["role"] == "assistant":
            usage = message.get("usage") or {}
            cached, written = count(usage, "cacheRead"), count(usage, "cacheWrite")
            if total := count(usage, "input") + cached + written:
                counts = (total, cached, written, count(usage, "output"), count(usage, "reasoning"))
                yield Request(time, *counts, model=str(message.get("model") or ""), key=str(row.get("id")))
            if said:
                yield Message(time, "agent", said.strip())
            for block in message["content"]:
                if block["type"] == "toolCall":
                    self._calls.begin(tool_call(block["name"], block["arguments"], block["id"]))
