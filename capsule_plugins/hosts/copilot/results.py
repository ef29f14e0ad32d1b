"""Copilot CLI's tools, and the words that it puts around their output."""

import re
import tempfile
from pathlib import Path

from capsule_core import HostLimits
from capsule_core.events import ToolCall
from capsule_core.plugin import ToolKind
from capsule_plugins.kit.hosts.fields import Fields
from capsule_plugins.kit.hosts.results import Cut, Result, around, flat_hits, saved_output
from capsule_plugins.kit.hosts.tools import Tools

_KINDS: dict[str, ToolKind] = {
    **dict.fromkeys(("bash", "powershell"), "shell"),
    **dict.fromkeys(("grep", "rg"), "search"),
    **dict.fromkeys(("edit", "apply_patch"), "edit"),
    **dict.fromkeys(("task", "read_agent"), "agent"),
    **dict.fromkeys(("read_bash", "read_powershell"), "poll"),
    "view": "read",
    "glob": "list",
    "create": "write",
}
_TOOLS = Tools(_KINDS, own_prefix="capsule-capsule", path=("path",), written=("new_str", "file_text"))
BYTES = 20 * 1024
_WORDS_OF_OTHERS = ("skill", "ask_user")
_STATUS = r"\n<shellId: [^\s<>]+ completed with exit code (-?\d+)>"
_PREVIEW = r"Output too large to read at once \([^)]*\)\. Saved to: ([^\n]*)\n[^\n]*\n\nPreview \(first \d+ chars\):\n"
_SAVED_NAME = r"\d+-copilot-tool-output-[\w-]+\.txt"


def tool_call(name: str, arguments: Fields, call_id: str = "") -> ToolCall:
    lines = arguments.get("view_range")
    return _TOOLS.call(name, arguments, call_id, first_line=lines[0] if isinstance(lines, list) and lines else 1)


def default_limits(call: ToolCall, exit_code: int | None) -> HostLimits | None:
    if call.name in _WORDS_OF_OTHERS or (exit_code and call.kind != "shell"):
        return None
    sizes = {"shell": BYTES - 300, "other": BYTES - 300, "read": None, "search": None, "list": None}
    return HostLimits("copilot", sizes[call.kind]) if call.kind in sizes else None


def parted(call: ToolCall, text: str) -> Result:
    """Part the result of a call that the host counts as a success, as it does a failing command."""
    result = around(text, _PREVIEW, _STATUS if call.kind == "shell" else "")
    if status := re.fullmatch(_STATUS, result.after):
        result = result._replace(exit_code=int(status[1]))
    elif call.kind == "shell":
        return result._replace(cut=Cut(None))  # It is still running.
    if preview := re.match(_PREVIEW, text):
        # Any output could claim to be a preview, so only a file of the host's own making counts.
        file = Path(preview[1])
        is_hosts = (
            re.fullmatch(_SAVED_NAME, file.name) and file.parent.resolve() == Path(tempfile.gettempdir()).resolve()
        )
        may_open = is_hosts and call.kind in ("shell", "other") and result.output.strip()
        return result._replace(
            cut=Cut(saved_output(preview[1], starts=result.output) if may_open else None, result.after)
        )
    if call.kind == "search" and (grouped := around(text, r"\[grep content: [^\n]*\]\n\n")).before:
        hits = flat_hits(grouped, heading=r"(\S.*) \(\d+ match\(es\)\):", hit=r"  (\d+)([:-]) (.*)")
        return hits if hits.written_as else grouped._replace(cut=Cut(None))
    return result
