"""pi's tools, and the words that it puts around their output."""

import re

from capsule_core import HostLimits
from capsule_core.events import ToolCall
from capsule_plugins.kit.hosts.fields import Fields
from capsule_plugins.kit.hosts.results import Cut, Result, around, saved_output
from capsule_plugins.kit.hosts.tools import Tools

_TOOLS = Tools(
    {
        "bash": "shell",
        "powershell": "shell",
        "read": "read",
        "grep": "search",
        "find": "list",
        "ls": "list",
        "edit": "edit",
        "write": "write",
    },
    own_prefix="mcp__capsule__",
    path=("path",),
    written=("newText", "content"),
)
_CHARS, _MCP_CHARS = 50 * 1024, 20 * 1024
_NOTICE = r"\n\n\[(?:Showing lines |\d+ more lines in file|[^\n]* limit reached|Some lines truncated)[^\n]*\]"
_MCP_CUT = r"Warning: truncated output [^\n]*\nTotal output lines: \d+\n\n"


def tool_call(name: str, arguments: Fields, call_id: str = "") -> ToolCall:
    return _TOOLS.call(name, arguments, call_id, first_line=arguments.get("offset") or 1)


def default_limits(call: ToolCall, exit_code: int | None) -> HostLimits | None:
    if call.kind not in ("shell", "read", "search", "list", "other") or (exit_code and call.kind != "shell"):
        return None
    return HostLimits("pi", _MCP_CHARS if call.name.startswith("mcp__") else _CHARS if call.kind == "shell" else None)


def parted(call: ToolCall, text: str, *, failed: bool, saved: str = "") -> Result:
    """Part a result. *saved* names the file with the whole of an output that pi has cut."""
    if call.kind == "shell":
        return _shell(text, failed=failed, saved=saved)
    if failed:
        return Result(text, 1)
    if call.name.startswith("mcp__") and (result := around(text, _MCP_CUT, r"\n\n\[Full output: [^\n]*\]")).before:
        return result._replace(cut=Cut(saved_output(saved, starts=result.output, ends=result.output)))
    result = Result(text) if call.kind == "other" else around(text, ending=_NOTICE)
    if call.kind == "search":
        # The space after a line's number is not part of the line.
        hits = re.sub(r"(?m)^(.+?([:-])\d+\2) ", r"\1", result.output)
        return result._replace(output=hits, written_as=result.output)
    return result


def _shell(text: str, *, failed: bool, saved: str) -> Result:
    status = around(text, ending=r"\n\nCommand exited with code \d+") if failed else Result(text)
    if failed and not status.after:
        return Result(text, cut=Cut(None))  # It timed out or was aborted.
    result = around(status.output, ending=r"\n\n\[Showing (?:lines|last) [^\n]*(?:Full|the full) output: [^\n]*\]")
    cut = Cut(saved_output(saved, ends=result.output), status.after) if result.after else None
    exit_code = int(status.after.rpartition(" ")[2] or 0)
    return result._replace(exit_code=exit_code, after=result.after + status.after, cut=cut)
