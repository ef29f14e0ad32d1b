"""Follow Codex's log of a conversation, for what its hooks leave out: a call's limits, its cell and its exit code."""

import functools
import json
import re
import threading
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from capsule_plugins.hosts.codex import limits
from capsule_plugins.kit.hosts.fields import Fields, table, tables, text

_WANTED = re.compile(rb'"type": ?"(?:custom_tool_call|function_call|item_completed|task_started)')
_LIMIT = r"""{}["']?\s*[:,}}]\s*(\d[\d_]*(?=\s*[,}}]))?"""
_PRAGMA = r"(?m)^// @exec:.*"
_MOST_FINISHED = 64


class Request(NamedTuple):
    """What the model asked of a call."""

    max_tokens: int = limits.DEFAULT_TOKENS
    yield_ms: int = limits.DEFAULT_YIELD_MS


class Completion(NamedTuple):
    """How a command ended."""

    exit_code: int | None = None
    output: str = ""
    cwd: Path | None = None


class Rollout:
    """Reads each row once, so that a long conversation costs a running server no more than a short one."""

    def __init__(self, path: Path) -> None:
        self._path, self._offset = path, 0
        self._lock = threading.Lock()
        self._calls: dict[str, str] = {}
        """The arguments of direct calls that have no result yet."""
        self._cells: dict[str, str] = {}
        """The source of cells that are still running, by call id, or by cell id once they have yielded."""
        self._waits: dict[str, str] = {}
        self._finished: dict[str, Completion] = {}
        self._lost_output = False

    def request(self, call_id: str) -> Request | None:
        """`None` if the call's output may go to a script, or if its limits cannot be told."""
        with self._lock:
            self._catch_up()
            if not is_from_cell(call_id):
                return _request(self._calls.get(call_id, ""), in_cell=False)
            sources = list(self._cells.values())
        from capsule_plugins.hosts.codex.cells import only_prints

        # Nothing says which of several running cells made the call.
        return _request("\n".join(sources), in_cell=True) if sources and all(map(only_prints, sources)) else None

    def finished(self, call_id: str) -> Completion:
        with self._lock:
            self._catch_up()
            return self._finished.get(call_id, Completion())

    def lost_output(self) -> bool:
        """Whether, since this was last asked, a cell failed or was cut, so that the model missed some of it."""
        with self._lock:
            self._catch_up()
            lost, self._lost_output = self._lost_output, False
            return lost

    def _catch_up(self) -> None:
        try:
            file = self._path.open("rb")
        except FileNotFoundError:
            return
        with file:
            file.seek(self._offset)
            for line in file:
                if not line.endswith(b"\n"):
                    break
                self._offset += len(line)
                if _WANTED.search(line, 0, 500):
                    self._take(_payload(line))

    def _take(self, payload: Fields) -> None:
        kind, call_id, name = payload.get("type"), text(payload, "call_id"), payload.get("name")
        if kind == "custom_tool_call" and name == "exec":
            self._cells[call_id] = text(payload, "input")
        elif kind == "function_call" and name == "wait":
            self._waits[call_id] = _cell_named(r'"cell_id":\s*"?([\w-]+)', text(payload, "arguments"))
        elif kind == "function_call":
            self._calls[call_id] = text(payload, "arguments")
        elif kind in ("custom_tool_call_output", "function_call_output"):
            self._calls.pop(call_id, None)
            self._take_cell_output(self._waits.pop(call_id, call_id), payload)
        elif kind == "task_started":
            # Only a cell that has yielded outlives its turn. One that a crash cut short has no output row.
            self._cells = {key: source for key, source in self._cells.items() if key.startswith("cell ")}
        elif kind == "item_completed":
            item = table(payload.get("item"))
            # On Windows the address has a slash before the drive.
            cwd = Path(re.sub(r"^file://(?:/(?=[A-Za-z]:))?", "", unquote(text(item, "cwd"))))
            finished = Completion(
                item.get("exit_code"), text(item, "aggregated_output"), cwd if cwd.is_absolute() else None
            )
            self._finished[text(item, "id")] = finished
            if len(self._finished) > _MOST_FINISHED:
                del self._finished[next(iter(self._finished))]

    def _take_cell_output(self, cell: str, payload: Fields) -> None:
        parts = [text(part, "text") for part in tables(payload.get("output"))] or [text(payload, "output")]
        # What a cell sends by `notify` is logged as an output too, while the cell runs on.
        if cell not in self._cells or not parts[0].startswith(("Script ", "aborted")):
            return
        source = self._cells.pop(cell)
        if running := _cell_named(r"\AScript running with cell ID ([\w-]+)", parts[0]):
            self._cells[running] = source
        ended_badly = not running and not parts[0].startswith("Script completed")
        self._lost_output |= ended_badly or any(limits.CUT_NOTICE in part for part in parts)


@functools.lru_cache(maxsize=16)
def rollout_at(path: Path) -> Rollout:
    return Rollout(path)


def is_from_cell(call_id: str) -> bool:
    return call_id.startswith("exec-")


def _payload(line: bytes) -> Fields:
    try:
        return table(table(json.loads(line)).get("payload"))
    except ValueError:
        return {}


def _cell_named(pattern: str, words: str) -> str:
    return f"cell {found[1]}" if (found := re.search(pattern, words)) else ""


def _request(source: str, *, in_cell: bool) -> Request | None:
    """Of several commands' limits the largest counts, so that no view hides what the host would have sent."""
    pragma = "\n".join(re.findall(_PRAGMA, source))
    source = re.sub(_PRAGMA, "", source)
    tokens = _numbers("max_output_tokens", source, limits.DEFAULT_TOKENS)
    waits = _numbers("yield_time_ms", source, limits.DEFAULT_YIELD_MS)
    of_cell = _numbers("max_output_tokens", pragma, limits.DEFAULT_TOKENS)
    if not (tokens and waits and of_cell):
        return None
    max_tokens = min(max(tokens), max(of_cell)) if in_cell else max(tokens)
    return Request(max_tokens, min(limits.LONGEST_YIELD_MS, *waits))


def _numbers(name: str, source: str, default: int) -> list[int]:
    """Give each command's value of an option, or nothing if one of them is computed."""
    found = re.findall(_LIMIT.format(name), source)
    if not all(found):
        return []
    return [*map(int, found), *[default] * (max(1, source.count("exec_command")) - len(found))]
