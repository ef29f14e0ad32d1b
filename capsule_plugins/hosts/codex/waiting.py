"""The waiting hook: while the model only polls a running command, hold the turn until there is news.

Codex runs this after every request, with `python -I -S`, so it imports nothing of Capsule's.
It prints nothing and changes no call: the poll runs as the model wrote it, and only the next request waits.
"""

import json
import os
import re
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

LONGEST_HOLD_SECONDS = 60
_LOOK_SECONDS = 0.2
_CALLS = re.compile(rb'"type": ?"(?:custom_tool_call|function_call|task_started|world_state|item_completed)')
_TYPES_TEXT = re.compile(r"""\bchars\b(?!["']?\s*:\s*(?:""|''|``))""")


def polled_by(name: str, source: str) -> set[str]:
    """Give the processes that a call polls, or none if it does anything else. *source* is its arguments or its cell."""
    used = set(re.findall(r"\btools\.(\w+)", source)) if name == "exec" else {name}
    if used != {"write_stdin"} or _TYPES_TEXT.search(source):
        return set()
    return set(re.findall(r"""\bsession_id["']?\s*:\s*(\d+)""", source))


class _GrowingFile:
    def __init__(self, path: Path, *, skip_present: bool = False) -> None:
        self._path = path
        self._offset = path.stat().st_size if skip_present and path.exists() else 0

    def new_lines(self) -> Iterator[bytes]:
        if self._path.exists():
            with self._path.open("rb") as file:
                file.seek(self._offset)
                while (line := file.readline()).endswith(b"\n"):
                    self._offset += len(line)
                    yield line


class _Turn:
    """What a conversation's log says of its running processes, and of the calls that have no result yet."""

    def __init__(self, log: Path) -> None:
        self._log = _GrowingFile(log)
        self._running: set[str] = set()
        self._open: dict[str, set[str]] = {}

    def only_waits(self) -> bool:
        for line in self._log.new_lines():
            if _CALLS.search(line, 0, 500):
                row = json.loads(line)
                self._take(row["payload"].get("type", row["type"]), row["payload"])
        return bool(self._open) and all(polled and polled <= self._running for polled in self._open.values())

    def _take(self, kind: str, payload: dict[str, Any]) -> None:
        if kind in ("function_call", "custom_tool_call"):
            source = payload.get("arguments") or payload.get("input") or ""
            self._open[payload["call_id"]] = polled_by(payload["name"], source)
        elif kind.endswith("_call_output"):
            self._open.pop(payload["call_id"], None)
        elif kind == "task_started":
            self._open.clear()
        elif kind == "item_completed":
            self._running.discard(payload["item"].get("process_id"))
        elif kind == "world_state":
            if payload.get("full"):
                self._running.clear()
            for process, change in ((payload["state"].get("command_sessions") or {}).get("sessions") or {}).items():
                if change and change.get("status") == "Running":
                    self._running.add(process)
                elif not change or "status" in change:
                    self._running.discard(process)


def hold(event: dict[str, Any], home: Path, seconds: float = LONGEST_HOLD_SECONDS) -> None:
    """Return once a polled process has ended, the person has typed, or *seconds* have passed."""
    if (event.get("kind"), event.get("status")) != ("sampling", "completed") or not event.get("transcript_path"):
        return
    typed = _GrowingFile(home / "history.jsonl", skip_present=True)
    turn, deadline = _Turn(Path(event["transcript_path"])), time.monotonic() + seconds
    while turn.only_waits() and time.monotonic() < deadline:
        if any(event["session_id"].encode() in line for line in typed.new_lines()):
            return
        time.sleep(_LOOK_SECONDS)


if __name__ == "__main__":
    _home, _state = map(Path, sys.argv[1:3])
    if os.environ.get("CAPSULE_RAW") != "1" and not Path(os.environ.get("CAPSULE_STATE") or _state, "off").exists():
        hold(json.loads(sys.stdin.buffer.read()), _home)
