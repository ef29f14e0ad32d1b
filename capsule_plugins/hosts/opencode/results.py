"""OpenCode's tools, and the words that it puts around their output."""

import re
from collections.abc import Callable

from capsule_core import HostLimits
from capsule_core.events import ToolCall
from capsule_plugins.kit.hosts.fields import Fields, text
from capsule_plugins.kit.hosts.results import Cut, Result, around, flat_hits, saved_output
from capsule_plugins.kit.hosts.tools import Tools

TOOLS = Tools(
    {
        "bash": "shell",
        "read": "read",
        "grep": "search",
        "glob": "list",
        "edit": "edit",
        "apply_patch": "edit",
        "write": "write",
        "todowrite": "plan",
        "task": "agent",
    },
    own_prefix="capsule_capsule",
    path=("filePath", "path"),
    written=("newString", "content"),
)
LINES, BYTES = 2_000, 50 * 1024
WORDS_OF_OTHERS = ("skill", "question")
"""These tools give instructions or the user's answers, which are no output."""
_SHELL_CUT = r"\.\.\.output truncated\.\.\.\n\nFull output saved to: [^\n]*\n\n"
_CUT = r"\n\n\.\.\.\d+ \w+ truncated\.\.\.\n\nThe tool call succeeded but the output was truncated\.[^\n]*\n[^\n]*"
_NOTICE = r"\n\n\(Results (?:are )?truncated[^\n]*"
_FILE = re.compile(r"(<path>[^\n]*\n<type>file</type>\n<content>\n)((?:\d+: [^\n]*\n)+)")


def default_limits(call: ToolCall, exit_code: int | None) -> HostLimits | None:
    if call.name in WORDS_OF_OTHERS or (exit_code and call.kind != "shell"):
        return None
    sizes = {"shell": BYTES, "other": BYTES, "read": None, "search": None, "list": None}
    return HostLimits("opencode", sizes[call.kind]) if call.kind in sizes else None


def head_cut(lines: int, size: int) -> Callable[[str], str]:
    """Give what OpenCode does to an MCP tool's text after the hook, less its notice."""
    return lambda output: (
        "\n".join(output.split("\n", lines)[:lines]).encode(errors="replace")[:size].decode(errors="ignore")
    )


def parted(call: ToolCall, output: str, metadata: Fields, cwd: str) -> Result:
    """Part the output of a tool that OpenCode has already cut to size."""
    saved = text(metadata, "outputPath")
    if call.kind == "shell":
        result = around(output, _SHELL_CUT, r"\n\n<shell_metadata>\n[^<]*</shell_metadata>")
        cut = Cut(saved_output(saved, ends=result.output), result.after) if metadata.get("truncated") else None
        return result._replace(exit_code=metadata.get("exit"), cut=cut)
    if saved:
        result = around(output, ending=_CUT)
        return result._replace(cut=Cut(saved_output(saved, starts=result.output) if call.kind == "other" else None))
    if call.kind == "read":
        if not (file := _FILE.match(output)):
            return Result(output, cut=Cut(None))  # A folder, an image or an empty file.
        lines = file[2].removesuffix("\n")
        return Result(re.sub(r"(?m)^(\d+): ", "\\1\t", lines), None, file[1], output[file.end() - 1 :], lines)
    if call.kind == "search":
        result = around(output, r"Found \d+ matches[^\n]*\n", _NOTICE)
        return flat_hits(result, heading=r"(\S.*):", hit=r"  Line (\d+)(:) (.*)", folder=cwd)
    return around(output, ending=_NOTICE) if call.kind == "list" else Result(output)
