"""Gemini CLI's logs: `tmp/<project>/chats/*.jsonl`. A message is written again each time that it grows."""

import contextlib
import json
from collections.abc import Iterable, Iterator
from pathlib import Path

from capsule_core import recovery_id
from capsule_core.logs import Integrity, LogFile, Message, Record, Request, ToolResult
from capsule_plugins.hosts.gemini.results import parted, tool_call
from capsule_plugins.kit.hosts import logs
from capsule_plugins.kit.hosts.logs import Row, count, text_of, time_of


class GeminiLogs(logs.JsonLinesLogs):
    host = "gemini"
    tail_marks = (b'"gemini"',)

    def find(self, *, archived: bool = True) -> Iterable[LogFile]:
        for chats in self.home.glob("tmp/*/chats"):
            yield from (
                each._replace(subagent=each.path.parent != chats) for each in logs.files_under(chats, (".jsonl",))
            )

    def translator(self, *, calls: bool) -> logs.Translator:
        return _Translator()

    def is_own_row(self, row: Row) -> bool:
        return {"sessionId", "projectHash"} <= row.keys()

    def read(self, path: Path, integrity: Integrity | None = None) -> Iterator[Record]:
        """Add to each result the project's folder, which is named in a file beside the logs."""
        cwd = ""
        for folder in path.parents[1:3]:
            with contextlib.suppress(OSError, ValueError):
                cwd = cwd or (folder / ".project_root").read_text(encoding="utf-8").strip()
        return (each._replace(cwd=cwd) if type(each) is ToolResult else each for each in super().read(path, integrity))


def session_of(log: Path) -> str:
    with log.open("rb") as file, contextlib.suppress(*logs.MALFORMED):
        return str(json.loads(file.readline())["sessionId"])
    return ""


class _Translator:
    def __init__(self) -> None:
        self._given: set[str] = set()

    def translate(self, row: Row) -> Iterable[Record]:
        records = {key: record for key, record in _records(row) if key not in self._given}
        self._given.update(records)
        return list(records.values())

    def finish(self) -> Iterable[Record]:
        return ()


def _records(row: Row) -> Iterator[tuple[str, Record]]:
    """Give each record with a key that is the same in every copy of its row."""
    if row.get("type") not in ("user", "gemini"):
        return
    time, said, tokens = time_of(row), text_of(row["content"]).strip(), row.get("tokens") or {}
    if total := count(tokens, "input"):
        reasoning = count(tokens, "thoughts")
        counts = (total, count(tokens, "cached"), 0, count(tokens, "output") + reasoning, reasoning)
        yield row["id"], Request(time, *counts, model=str(row.get("model") or ""), key=row["id"])
    if said and not said.startswith("<session_context>"):
        yield f"{row['id']} text", Message(time, "user" if row["type"] == "user" else "agent", said)
    for use in row.get("toolCalls") or ():
        for response in (
            part["functionResponse"]["response"] for part in use.get("result") or () if "functionResponse" in part
        ):
            call = tool_call(use["name"], use["args"], use["id"])
            if "error" in response:
                yield use["id"], ToolResult(time, call, str(response["error"]), 1)
            else:
                output = str(response.get("output", ""))
                # A view's call comes after the host's own words.
                end = output.rfind("\n") if recovery_id(output) else len(output)
                result = parted(call, output[:end])
                output = (result.written_as or result.output) + output[end:]
                yield use["id"], ToolResult(time, call, output, result.exit_code)
