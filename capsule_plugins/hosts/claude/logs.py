"""Claude Code's logs: `projects/<folder>/<session>.jsonl`, and its subagents' under `<session>/subagents/`."""

from collections.abc import Iterable
from pathlib import Path

from capsule_core import Reader
from capsule_core.logs import Compaction, LogFile, Message, Note, Record, Request, ToolResult
from capsule_plugins.hosts.claude.results import split_status
from capsule_plugins.hosts.claude.tools import tool_call
from capsule_plugins.kit.hosts import logs
from capsule_plugins.kit.hosts.logs import OpenCalls, Row, count, text_of, time_of

_MOST_HELD_RECORDS = 64
_MOST_KEYS = 50_000
_INSTRUCTIONS = ("nested_memory", "invoked_skills")


class ClaudeLogs(logs.JsonLinesLogs):
    host = "claude"
    tail_marks = (b'"assistant"', b'"compact_boundary"')

    def find(self, *, archived: bool = True) -> Iterable[LogFile]:
        projects = self.home / "projects"
        for file in logs.files_under(projects, (".jsonl",)):
            inside = file.path.relative_to(projects).parts
            yield file._replace(subagent="subagents" in inside or inside[-1].startswith("agent-"))

    def translator(self, *, calls: bool) -> logs.Translator:
        return _Translator(calls)

    def is_own_row(self, row: Row) -> bool:
        return "type" in row and ("sessionId" in row or "message" in row or "leafUuid" in row)

    def log_of(self, path: Path, reader: Reader) -> Path:
        """A subagent's hooks name its parent's log."""
        name = f"agent-{reader.agent}.jsonl"
        return path.with_suffix("") / "subagents" / name if reader.agent and path.name != name else path


class _Translator:
    """Each block of a reply has a row of its own, between tool results, and only the last has the final counters.

    So a request is held back, with all that follows it, until the next one starts.
    The rows that a fold keeps are logged a second time, and are passed over.
    """

    def __init__(self, calls: bool) -> None:
        self._follows_calls = calls
        self._calls = OpenCalls()
        self._request_key = ""
        self._held: list[Record] = []
        self._keys: set[str] = set()
        """Of the requests so far."""
        self._before_fold: set[str] = set()
        """The keys of the requests before the last compaction, and the ids of their calls that were logged again."""

    def translate(self, row: Row) -> Iterable[Record]:
        kind = row.get("type")
        if kind == "assistant":
            return self._reply(row)
        if kind == "user":
            self._user(row)
        elif kind == "system" and row.get("subtype") == "compact_boundary":
            self._held.append(Compaction(time_of(row)))
            self._before_fold = self._keys.copy()
        elif kind == "attachment" and self._follows_calls:
            self._attachment(row, row["attachment"])
        return self.finish() if len(self._held) > _MOST_HELD_RECORDS else ()

    def finish(self) -> Iterable[Record]:
        held, self._held = self._held, []
        return held

    def _reply(self, row: Row) -> Iterable[Record]:
        message, time = row["message"], time_of(row)
        content = message.get("content") or ()
        blocks: Iterable[Row] = [{"type": "text", "text": content}] if type(content) is str else content
        if self._before_fold and message.get("id") in self._before_fold:
            self._before_fold.update(block["id"] for block in blocks if block["type"] == "tool_use")
            return ()
        said: list[Record] = []
        for block in blocks:
            if block["type"] == "text":
                said.append(Message(time, "agent", block["text"].strip()))
            elif block["type"] == "tool_use" and self._follows_calls:
                self._calls.begin(tool_call(block["name"], block.get("input") or {}, block["id"]))
        request = _request(message, time)
        finished: Iterable[Record] = ()
        if request and (not request.key or request.key != self._request_key):
            finished, self._held, self._request_key = self._held, [request], request.key
            if request.key and len(self._keys) < _MOST_KEYS:
                self._keys.add(request.key)
        elif request and self._held and type(self._held[0]) is Request:
            self._held[0] = request
        elif len(self._held) > _MOST_HELD_RECORDS:
            finished = self.finish()
        self._held += said
        return finished

    def _user(self, row: Row) -> None:
        content, time = row["message"]["content"], time_of(row)
        results = [] if type(content) is str else [each for each in content if each["type"] == "tool_result"]
        for block in results:
            if block["tool_use_id"] in self._before_fold:
                continue
            call = self._calls.end(block["tool_use_id"])
            output, exit_code = text_of(block.get("content")), 0
            if block.get("is_error"):
                _, output, status = split_status(output)
                exit_code = 1 if status is None else status
            self._held.append(ToolResult(time, call, output, exit_code, str(row.get("cwd") or "")))
        if not results and self._follows_calls:
            text, is_instruction = text_of(content), row.get("isMeta") or row.get("isCompactSummary")
            if is_instruction or text.startswith(("<task-notification", "<local-command", "<system-reminder")):
                self._held.append(Note(time, "instruction" if is_instruction else "other", text))
            else:
                self._held.append(Message(time, "user", text))

    def _attachment(self, row: Row, attachment: Row) -> None:
        if attachment.get("type") == "skill_listing":
            self._held.append(Note(time_of(row), "skills", str(attachment.get("content") or "")))
        elif attachment.get("type") in _INSTRUCTIONS:
            self._held.append(Note(time_of(row), "instruction", str(attachment)))


def _request(message: Row, time: float) -> Request | None:
    """The host also writes replies of its own, such as an API error, with no tokens."""
    usage = message.get("usage") or {}
    cached, written = count(usage, "cache_read_input_tokens"), count(usage, "cache_creation_input_tokens")
    total = count(usage, "input_tokens") + cached + written
    if not total:
        return None
    details = usage.get("output_tokens_details")
    reasoning = count(details, "thinking_tokens") if details else 0
    model, key = str(message.get("model") or ""), str(message.get("id") or "")
    long_cache = bool((usage.get("cache_creation") or {}).get("ephemeral_1h_input_tokens"))
    return Request(time, total, cached, written, count(usage, "output_tokens"), reasoning, 0, model, key, long_cache)
