"""OpenCode's logs, which are rows of one SQLite database. A session's log has the path `<database>/<session>`."""

import contextlib
import json
import sqlite3
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from capsule_core import Reader
from capsule_core.logs import Compaction, Integrity, LogFile, Message, Record, Request, Tail, ToolResult
from capsule_plugins.hosts.opencode.results import TOOLS, parted
from capsule_plugins.kit.hosts.logs import MALFORMED, Row, count

_SESSIONS = """
SELECT id, time_updated, time_archived IS NOT NULL, parent_id IS NOT NULL,
    (SELECT coalesce(sum(length(CAST(data AS BLOB))), 0) FROM part WHERE session_id = session.id)
FROM session"""
_PARTS = """
SELECT part.rowid, part.time_created, part.data, message.data FROM part JOIN message ON message.id = part.message_id"""
# Within a message, the request came before the results of its calls.
_IN_ORDER = (
    " ORDER BY part.session_id, message.time_created, message.id, instr(part.data, '\"step-finish\"') = 0, part.id"
)
_TAIL_PARTS = 200


class OpenCodeLogs:
    """Reads the databases in the folder *home*."""

    host = "opencode"

    def __init__(self, home: Path) -> None:
        self.home = home

    def find(self, *, archived: bool = True) -> Iterable[LogFile]:
        for database in self.home.glob("opencode*.db"):
            with contextlib.suppress(sqlite3.Error):
                for session, updated, is_archived, is_subagent, size in _query(database, _SESSIONS):
                    if archived or not is_archived:
                        yield LogFile(database / session, size, updated / 1000, bool(is_archived), bool(is_subagent))

    def recognizes(self, path: Path) -> bool:
        try:
            return bool(list(_query(path, f"{_PARTS} LIMIT 1")))
        except sqlite3.Error:
            return False

    def read(self, path: Path, integrity: Integrity | None = None) -> Iterator[Record]:
        """Stream one session, or all that are in a database."""
        integrity = integrity or Integrity()
        if path.is_file():
            rows = _query(path, _PARTS + _IN_ORDER)
        else:
            rows = _query(path.parent, f"{_PARTS} WHERE part.session_id = ?{_IN_ORDER}", path.name)
        try:
            for row in rows:
                integrity.lines += 1
                integrity.size += len(row[2])
                try:
                    yield from _records(*row)
                except MALFORMED:
                    integrity.damaged += 1
        except sqlite3.Error:
            integrity.unreadable_files += 1

    def tail(self, path: Path, *, reader: Reader | None = None, after: int = 0, max_bytes: int = 2**18) -> Tail:
        """Give the newest records. An offset is the number of a row."""
        session = (reader and reader.agent) or path.name
        newest = f"{_PARTS} WHERE part.session_id = ? AND part.rowid > ? ORDER BY part.rowid DESC LIMIT {_TAIL_PARTS}"
        records: list[Record] = []
        with contextlib.suppress(sqlite3.Error):
            for row in reversed(list(_query(path.parent, newest, session, after))):
                with contextlib.suppress(*MALFORMED):
                    records += _records(*row)
                after = row[0]
        return Tail([record for record in records if not isinstance(record, ToolResult)], after)


def _query(database: Path, statement: str, *values: object) -> Iterator[tuple[Any, ...]]:
    if database.is_file():
        with contextlib.closing(sqlite3.connect(f"{database.absolute().as_uri()}?mode=ro", uri=True)) as connection:
            yield from connection.execute(statement, values)


def _records(number: int, milliseconds: int, part_json: str, message_json: str) -> list[Record]:
    part, message, time = json.loads(part_json), json.loads(message_json), milliseconds / 1000
    match part["type"]:
        case "step-finish":
            return _request(part["tokens"], time, str(message.get("modelID") or ""), str(number))
        case "compaction":
            return [Compaction(time)]
        case "text" if not part.get("synthetic") and message.get("summary") is not True:
            return [Message(time, "user" if message["role"] == "user" else "agent", part["text"].strip())]
        case "tool" if part["state"]["status"] in ("completed", "error"):
            state, cwd = part["state"], message["path"]["cwd"]
            call = TOOLS.call(part["tool"], state["input"], part["callID"])
            if state["status"] == "error":
                return [ToolResult(time, call, state["error"], 1, cwd)]
            result = parted(call, state["output"], {"exit": state["metadata"].get("exit")}, cwd)
            output = result.output if call.kind == "read" else result.written_as or result.output
            return [ToolResult(time, call, output, result.exit_code, cwd)]
    return []


def _request(tokens: Row, time: float, model: str, key: str) -> list[Record]:
    cached, written, reasoning = (
        count(tokens["cache"], "read"),
        count(tokens["cache"], "write"),
        count(tokens, "reasoning"),
    )
    total, output = count(tokens, "input") + cached + written, count(tokens, "output") + reasoning
    return [Request(time, total, cached, written, output, reasoning, model=model, key=key)] if total else []
