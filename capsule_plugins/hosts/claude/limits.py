"""What Claude Code does to a result on its way to the model."""

import functools
from collections.abc import Mapping
from pathlib import Path

from capsule_core import HostLimits
from capsule_core.events import ToolCall

SHELL_CHARS = 30_000
_FAILURE_CHARS = 10_000
_GREP_CHARS = 20_000
_NOTICE_CHARS = 100
"""The host's own lines, such as "Exit code N", count towards a limit."""
_MCP_CHARS = 50_000
_PREVIEW_CHARS = 2_000
_SAVED = "Full output saved to: ~/.claude/projects/project/00000000-0000-0000-0000-000000000000/tool-results/output.txt"


def shell_chars(cwd: Path, environ: Mapping[str, str]) -> int:
    """How much of a command's output the user lets the host send. The variable can only lower that."""
    from capsule_plugins.hosts.claude.config import config_folder, settings_files
    from capsule_plugins.kit.hosts.install.documents import first_size

    chosen = first_size(settings_files(cwd, config_folder(environ)), "bashOutputMaxChars")
    variable = environ.get("BASH_MAX_OUTPUT_LENGTH", "").strip()
    return chosen or min(SHELL_CHARS, (variable.isdecimal() and int(variable)) or SHELL_CHARS)


def default_limits(call: ToolCall, exit_code: int | None) -> HostLimits | None:
    """Give the limits on a call's result under the host's default settings, if a view can replace it."""
    if call.kind == "shell":
        return shell_failure(SHELL_CHARS) if exit_code else shell_success(SHELL_CHARS)
    if exit_code:
        return None
    if call.kind == "other":
        return MCP if call.name.startswith("mcp__") else None
    return {"read": UNCUT, "search": GREP, "list": UNCUT}.get(call.kind)


def mcp_limits(environ: Mapping[str, str]) -> HostLimits:
    """Give the limits on an MCP tool's result. The host counts tokens, of which each has two characters or more."""
    tokens = environ.get("MAX_MCP_OUTPUT_TOKENS", "").strip()
    if not (tokens.isdecimal() and 0 < (chars := int(tokens) * 2) < _MCP_CHARS):
        return MCP
    return MCP._replace(max_chars=min(chars, MCP.max_chars or chars))


def shell_success(chars: int) -> HostLimits:
    return HostLimits("claude", chars, functools.partial(_preview, limit=chars))


def shell_failure(chars: int) -> HostLimits:
    """The host keeps the head and the tail of the first *chars* only, so a long log loses its end."""
    room = min(chars, _FAILURE_CHARS) - _NOTICE_CHARS
    return HostLimits("claude", max(1, room), lambda text: _cut_failure(text[:chars]))


def _preview(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    notice = f"Output too large ({len(text) / 1024:.1f}KB). {_SAVED}\n\nPreview (first 2KB):"
    return f"<persisted-output>\n{notice}\n{text[:_PREVIEW_CHARS]}\n...\n</persisted-output>"


def _cut_failure(text: str) -> str:
    if len(text) <= _FAILURE_CHARS:
        return text
    half = _FAILURE_CHARS // 2
    return f"{text[:half]}\n\n... [{len(text) - _FAILURE_CHARS} characters truncated] ...\n\n{text[-half:]}"


UNCUT = HostLimits("claude")
NUMBERED = HostLimits("claude", ends_only=True)
GREP = HostLimits("claude", _GREP_CHARS - _NOTICE_CHARS, lambda text: _preview(text, _GREP_CHARS - _NOTICE_CHARS))
MCP = HostLimits("claude", 40_000, lambda text: _preview(text, _MCP_CHARS))
