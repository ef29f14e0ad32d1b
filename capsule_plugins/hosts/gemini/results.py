"""Gemini CLI's tools, and the words and marks that it puts around their output."""

import re
from collections.abc import Callable

from capsule_core import HostLimits
from capsule_core.events import ToolCall
from capsule_plugins.kit.hosts.fields import Fields
from capsule_plugins.kit.hosts.results import Cut, Result, around, flat_hits
from capsule_plugins.kit.hosts.tools import Tools

_TOOLS = Tools(
    {
        "run_shell_command": "shell",
        "read_file": "read",
        "grep_search": "search",
        "glob": "list",
        "replace": "edit",
        "write_file": "write",
        "invoke_agent": "agent",
    },
    own_prefix="mcp_capsule_capsule",
    path=("file_path", "dir_path"),
    written=("new_string", "content"),
)
CHARS = 40_000
CLOSING_MARK = "</untrusted_context>"
_OPENING = r"(?:Output too large\. [^\n]*\n)?<untrusted_context[^>\n]*>\n"
_SHELL_ENDING = r"(?:\nExit Code: \d+)?(?:\nSignal: \w+)?(?:\nBackground PIDs: [\d, ]+)?(?:\nProcess Group PGID: \d+)?"
_PART_OF_FILE = (
    r"\nIMPORTANT: The file content has been truncated\.\n(?:[^\n]*\n){3}--- FILE CONTENT \(truncated\) ---\n"
)


def tool_call(name: str, arguments: Fields, call_id: str = "") -> ToolCall:
    return _TOOLS.call(name, arguments, call_id, first_line=arguments.get("start_line") or 1)


def default_limits(call: ToolCall, exit_code: int | None) -> HostLimits | None:
    if exit_code and call.kind != "shell":
        return None
    if call.kind == "shell" or (call.kind == "other" and call.name.startswith(("mcp_", "web_fetch"))):
        return HostLimits("gemini", CHARS, middle_cut(CHARS))
    return HostLimits("gemini") if call.kind in ("read", "search", "list") else None


def middle_cut(chars: int) -> Callable[[str], str]:
    """Give what the host does to a long result after the hook, less its notice."""
    head = chars // 5
    return lambda text: text if len(text) <= chars else f"{text[:head]}\n\n... omitted ...\n\n{text[head - chars :]}"


def parted(call: ToolCall, text: str) -> Result:
    """Part a result. The marks around untrusted text are among the host's words, so a view stays inside them."""
    if call.kind == "shell":
        result = around(text, f"{_OPENING}Output: ", rf"(?=\n[ESBP<]){_SHELL_ENDING}\n{CLOSING_MARK}")
        if not (result.before and result.after):
            return Result(text, cut=Cut(None))  # It was cancelled, or has gone to the background.
        status = re.match(r"\nExit Code: (\d+)", result.after)
        return result._replace(exit_code=int(status[1]) if status else None if "\nSignal" in result.after else 0)
    if call.kind == "read":
        return around(text, _PART_OF_FILE)
    if call.kind == "search":
        result = around(text, r"Found \d+ match[^\n]*\n---\n", r"\n---")
        return flat_hits(result, heading="File: (.+)", hit=r"L(\d+)([:-]) (.*)", filler="---")
    if call.kind == "list":
        return around(text, r"Found \d+ file[^\n]*\n")
    result = around(text, _OPENING, f"\n{CLOSING_MARK}")
    return result if result.before and result.after else Result(text, cut=Cut(None))
