"""Codex's logs: `rollout-*.jsonl` under `sessions/` and `archived_sessions/`, one for each thread."""

import json
import re
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import attrs

from capsule_core.events import ToolCall
from capsule_core.logs import Compaction, LogFile, Message, Note, Record, Request, ToolResult
from capsule_plugins.hosts.codex.tools import tool_call
from capsule_plugins.hosts.codex.waiting import polled_by
from capsule_plugins.kit.hosts import logs
from capsule_plugins.kit.hosts.logs import OpenCalls, Row, count, text_of, time_of

_ROW_TYPES = ("session_meta", "response_item", "event_msg", "turn_context", "compacted", "token_usage_record")
_HEADER = re.compile(
    r"(?:(?:Chunk ID|Exit code|Wall time|Process|Script|Original token|Total output)[^\n]*\n)+Output:\n?"
)
_STATUS = re.compile(r" code:? (-?\d{1,10})")
_WRAPPED = ('{"chunk_id"', '{"output"')
_HARNESS_TEXT = ("<", "# AGENTS.md")
_CELL_COMMAND = re.compile(r"""\bcmd["']?\s*:\s*("(?:[^"\\]|\\.)*")""")
_CELL_PATCH = re.compile(r'"\*\*\* Begin Patch(?:[^"\\]|\\.)*"')
_MOST_UNBILLED = 64


class CodexLogs(logs.JsonLinesLogs):
    host = "codex"
    tail_marks = (
        b'"token_usage_record"',
        b'"model_context_window"',
        b'"compacted"',
        b'"output_text"',
        b'"turn_context"',
    )

    def find(self, *, archived: bool = True) -> Iterable[LogFile]:
        found: set[str] = set()
        for folder in ("sessions", "archived_sessions") if archived else ("sessions",):
            for file in logs.files_under(self.home / folder, (".jsonl", ".jsonl.zst")):
                # A rollout's name holds its thread's id, so a second file of that name is a copy.
                name = file.path.name.removesuffix(".zst")
                if name not in found or not name.startswith("rollout-"):
                    found.add(name)
                    yield file._replace(archived=folder != "sessions")

    def translator(self, *, calls: bool) -> logs.Translator:
        if not calls:
            return _Translator(json.loads, calls=False)
        import msgspec

        return _Translator(msgspec.json.decode, calls=True)

    def is_own_row(self, row: Row) -> bool:
        return row.get("type") in _ROW_TYPES and "payload" in row


class _Step(NamedTuple):
    """A call that a script made. The model is sent only what the script then prints."""

    call: ToolCall
    output: str
    exit_code: int | None


class _Translator:
    """A request's counters are logged after its reply, and by older versions after its results. Those wait for them."""

    def __init__(self, loads: Callable[[str], Any], *, calls: bool) -> None:
        self._loads, self._follows_calls = loads, calls
        self._unbilled: list[Record] | None = None
        self._calls = OpenCalls()
        self._steps: list[_Step] = []
        self._cwd = self._model = self._request_key = ""
        self._window = 0
        self._held: Request | None = None

    def translate(self, row: Row) -> Iterable[Record]:
        kind = row.get("type")
        if kind == "response_item":
            records = self._item(row, row["payload"])
            if self._unbilled is not None and len(self._unbilled) < _MOST_UNBILLED:
                self._unbilled += records
                return ()
            return self._after_held(records) if self._held or self._unbilled else records
        if kind == "event_msg":
            return self._event(row, row["payload"])
        if kind == "token_usage_record":
            payload = row["payload"]
            return self._request(row, payload["usage"], payload.get("thread_token_usage"))
        if kind == "compacted":
            kept = (row["payload"].get("replacement_history") or ()) if self._follows_calls else ()
            notes = [Note(time_of(row), "instruction", text_of(each.get("content"))) for each in kept]
            return self._after_held([Compaction(time_of(row)), *notes])
        if kind in ("session_meta", "turn_context"):
            self._cwd = str(row["payload"].get("cwd") or self._cwd)
            self._model = str(row["payload"].get("model") or self._model)
        return ()

    def finish(self) -> Iterable[Record]:
        held, unbilled, self._held, self._unbilled = self._held, self._unbilled or [], None, None
        return [held._replace(window=self._window), *unbilled] if held else unbilled

    def _after_held(self, records: list[Record]) -> list[Record]:
        return [*self.finish(), *records] if records else records

    def _request(self, row: Row, usage: Row, totals: Row | None) -> Iterable[Record]:
        """Several rows repeat a request's counters. The thread's running total tells one request from the next."""
        key = str(totals.get("total_tokens") or totals.get("input_tokens") or "") if totals else ""
        if (key and key == self._request_key) or not (tokens := count(usage, "input_tokens")):
            return ()
        self._request_key = key
        request = Request(
            time_of(row),
            tokens,
            count(usage, "cached_input_tokens"),
            count(usage, "cache_write_input_tokens"),
            count(usage, "output_tokens"),
            count(usage, "reasoning_output_tokens"),
            self._window,
            self._model,
            key,
        )
        unbilled, self._unbilled = self._unbilled or [], None
        if self._window or unbilled:
            return [*self.finish(), request, *unbilled] if self._held else [request, *unbilled]
        # In a tail, the window's size may first be named by the row that repeats these counters.
        earlier, self._held = self.finish(), request
        return earlier

    def _event(self, row: Row, event: Row) -> Iterable[Record]:
        kind = event["type"]
        if kind == "token_count" and (info := event.get("info")):
            self._window = count(info, "model_context_window") or self._window
            return self._request(row, info.get("last_token_usage") or {}, info.get("total_token_usage"))
        if kind == "task_started":
            self._window = count(event, "model_context_window") or self._window
        elif kind == "item_completed" and len(self._steps) < logs.MOST_OPEN_CALLS:
            item = event["item"]
            if item.get("id") not in self._calls and (step := _step(item)):
                self._steps.append(step)
        return ()

    def _item(self, row: Row, item: Row) -> list[Record]:
        kind = item["type"]
        if kind in ("function_call_output", "custom_tool_call_output"):
            return self._results(time_of(row), self._calls.end(item["call_id"]), item["output"])
        is_call = kind in ("function_call", "custom_tool_call", "local_shell_call")
        if self._unbilled is None and self._follows_calls and (is_call or item.get("role") == "assistant"):
            self._unbilled = []
        if is_call:
            self._calls.begin(self._call(item))
        elif kind == "message" and not (row.get("metadata") or {}).get("compaction_output"):
            text = text_of(item["content"])
            if item["role"] == "assistant":
                return [Message(time_of(row), "agent", text)]
            if item["role"] == "user" and not text.startswith(_HARNESS_TEXT):
                return [Message(time_of(row), "user", text)]
            return [Note(time_of(row), "instruction", text)] if self._follows_calls else []
        return []

    def _call(self, item: Row) -> ToolCall:
        name, namespace = item.get("name", "shell"), item.get("namespace") or ""
        if namespace.startswith("mcp__"):
            name = f"{namespace.rstrip('_')}__{name}"
        if "arguments" in item:
            return tool_call(name, self._object(item["arguments"]) or {"input": item["arguments"]}, item["call_id"])
        return tool_call(name, item.get("action") or {"input": item["input"]}, item["call_id"])

    def _object(self, text: str) -> Row | None:
        try:
            value = self._loads(text)
        except ValueError:
            return None
        return value if type(value) is dict else None

    def _unwrap(self, text: str) -> tuple[str, int | None]:
        """Take the host's header or JSON envelope off an output, and give the status that it names."""
        if text.startswith(_WRAPPED) and (wrapper := self._object(text)) and type(wrapper.get("output")) is str:
            status = (wrapper.get("metadata") or wrapper).get("exit_code")
            return wrapper["output"], status if type(status) is int else None
        if header := _HEADER.match(text):
            status = _STATUS.search(header[0])
            return text[header.end() :], int(status[1]) if status else None
        return text, None

    def _results(self, time: float, call: ToolCall, output: Any) -> list[Record]:
        if call.name not in ("exec", "wait"):
            text, status = self._unwrap(text_of(output))
            return [ToolResult(time, call, text, status, self._cwd)]
        steps, self._steps = self._steps, []
        texts = [output] if type(output) is str else [part["text"] for part in output if "text" in part]
        printed = [each for each in map(self._unwrap, texts) if each[0] or each[1] is not None]
        source = str(call.arguments.get("input") or "")
        if "write_stdin" in source and polled_by(call.name, source):
            # A poll that sees a command end has that command as a step, but gets only the last of its output.
            call, steps = attrs.evolve(call, kind="poll"), []
        if not steps:
            text, status = "\n".join([text for text, _ in printed]), printed[-1][1] if printed else None
            return [ToolResult(time, _as_written(call, source), text, status, self._cwd)]
        results: list[Record] = []
        for step in steps:
            shown = _take_print_of(step, printed, alone=len(steps) == 1)
            results.append(ToolResult(time, step.call, shown, step.exit_code, self._cwd))
        if printed:
            results.append(ToolResult(time, call, "\n".join([text for text, _ in printed]), None, self._cwd))
        return results


def _as_written(cell: ToolCall, source: str) -> ToolCall:
    """Tell from a cell's *source* what it did, where the log has no rows for its steps, as in older versions."""
    try:
        if "tools.apply_patch" in source and (patch := _CELL_PATCH.search(source)):
            return tool_call("apply_patch", {"input": json.loads(patch[0], strict=False)}, cell.call_id)
        commands = [json.loads(each, strict=False) for each in _CELL_COMMAND.findall(source)]
    except ValueError:
        return cell
    return attrs.evolve(cell, kind="shell", command="\n".join(commands)) if commands else cell


def _take_print_of(step: _Step, printed: list[tuple[str, int | None]], *, alone: bool) -> str:
    """Remove and give the text that is this step's result. A script that digests a result prints none."""
    is_command = step.call.kind == "shell"
    for index, (text, status) in enumerate(printed):
        # The host cuts a long output in the middle, under a warning.
        was_cut = (status is not None or text.startswith("Warning: truncated")) and text[-20:] == step.output[-20:]
        if text == step.output or was_cut or (alone and (status is not None or not is_command)):
            del printed[index]
            return text
    return ""


def _step(item: Row) -> _Step | None:
    kind, call_id = item["type"], item.get("id", "")
    failed = int(item.get("status") != "completed")
    if kind == "CommandExecution":
        call = tool_call("Bash", {"command": item["command"]}, call_id)
        status = item.get("exit_code")
        return _Step(call, str(item.get("aggregated_output") or ""), None if status is None else int(status))
    if kind == "FileChange":
        changes = item["changes"]
        call = ToolCall(kind="edit", name="apply_patch", call_id=call_id, paths=tuple(changes), arguments=changes)
        return _Step(call, "{}", failed)
    if kind == "McpToolCall":
        call = tool_call(f"mcp__{item['server']}__{item['tool']}", item.get("arguments") or {}, call_id)
        return _Step(call, text_of((item.get("result") or {}).get("content")), failed)
    return None
