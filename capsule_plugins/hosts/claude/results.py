"""Where each of Claude Code's tools keeps its text, and how a view takes its place."""

import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from capsule_core import HostLimits
from capsule_core.events import ToolCall
from capsule_plugins.hosts.claude import limits
from capsule_plugins.kit.hosts.fields import Fields, table, text, text_of_blocks, wrapped_text

_NUMBERED_LINE = re.compile(r"(\d+)\t(.*)", re.DOTALL)


class Slot(NamedTuple):
    """The text of a result."""

    text: str
    limits: HostLimits
    replaced_by: Callable[[str], object]
    """Gives the whole result with a view in place of the text, or `None` if the host cannot show that view."""
    file: Path | None = None
    """The exact bytes, if the host has cut the text."""


def with_objects(fields: Fields) -> dict[str, Any]:
    """Claude Code fills the input of a warm hook in as text, so that objects arrive as JSON."""
    response = _decoded(fields.get("tool_response"))
    if text(fields, "tool_name").startswith("mcp__") and isinstance(response, dict) and "content" not in response:
        response = fields["tool_response"]  # Structured content, which is text for the host too.
    return {**fields, "tool_input": _decoded(fields.get("tool_input")), "tool_response": response}


def slot_of(call: ToolCall, response: object, shell_chars: int) -> Slot | None:
    """`None` for a result that has no text, or that must stay as it is."""
    fields = table(response)
    if call.kind == "shell":
        return _shell(fields, shell_chars)
    if call.kind == "read":
        return _read(fields)
    if call.kind == "search" and text(fields, "content"):
        return _field(fields, "content", limits.GREP)
    if call.kind in ("search", "list") and _is_list_of_text(fields.get("filenames")):
        host = limits.GREP if call.kind == "search" else limits.UNCUT
        return Slot("\n".join(fields["filenames"]), host, lambda view: {**fields, "filenames": [view]})
    if call.name == "WebFetch":
        return _field(fields, "result", limits.UNCUT)
    if call.kind == "other":
        host = limits.MCP if call.name.startswith("mcp__") else limits.UNCUT
        if isinstance(response, str):
            return Slot(wrapped_text(_decoded(response)) or response, host, lambda view: view)
        if joined := text_of_blocks(response):
            return Slot(joined, host, lambda view: [{"type": "text", "text": view}])
    return None


def split_numbered(result: str) -> tuple[str, str]:
    """Part the numbered lines of a Read from any notice that the host put after them. Older versions pad."""
    lines = re.match(r" *\d+[\t→][^\n]*(?:\n *\d+[\t→][^\n]*)*", result)
    return (lines[0], result[lines.end() :]) if lines else ("", result)


def split_status(failure: str) -> tuple[str, str, int | None]:
    """Part a failed call's result into the host's line that gives the status, the output, and that status."""
    status = re.match(r"Exit code (-?\d{1,10})\n?", failure)
    return (status[0], failure[status.end() :], int(status[1])) if status else ("", failure, None)


def _decoded(value: object) -> object:
    try:
        return json.loads(value) if isinstance(value, str) and value.startswith(("{", "[")) else value
    except ValueError:
        return value


def _is_list_of_text(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(item, str) for item in value)


def _field(fields: Fields, name: str, host: HostLimits) -> Slot:
    return Slot(text(fields, name), host, lambda view: {**fields, name: view})


def _shell(fields: Fields, chars: int) -> Slot | None:
    if any(fields.get(name) for name in ("isImage", "interrupted", "backgroundTaskId", "structuredContent")):
        return None
    stdout, saved = text(fields, "stdout"), text(fields, "persistedOutputPath")
    if saved:
        chars = min(chars, len(stdout))  # The host's own cut also shows a limit that was set on its command line.
    # With the path left in, the view would arrive inside the host's notice of a preview.
    rest = {name: value for name, value in fields.items() if not name.startswith("persistedOutput")}
    return Slot(
        stdout,
        limits.shell_success(chars),
        lambda view: {**rest, "stdout": view.removesuffix("\n")},
        Path(saved) if saved else None,
    )


def _read(fields: Fields) -> Slot | None:
    file = table(fields.get("file"))
    first = file.get("startLine", 1)
    if fields.get("type") != "text" or not text(file, "content") or not isinstance(first, int):
        return None
    numbered = "\n".join(f"{number}\t{line}" for number, line in enumerate(file["content"].split("\n"), first))

    def replaced_by(view: str) -> object:
        rows = [(_NUMBERED_LINE.fullmatch(row), row) for row in view.split("\n")]
        starts = {int(line[1]) - at for at, (line, _) in enumerate(rows) if line} or {first}
        if len(starts) > 1 or min(starts) < 1:
            return None  # The host numbers on from the first line, so it would give false numbers.
        content = "\n".join(line[2] if line else row for line, row in rows)
        return {**fields, "file": {**file, "content": content, "startLine": min(starts), "numLines": len(rows)}}

    return Slot(numbered, limits.NUMBERED, replaced_by)
