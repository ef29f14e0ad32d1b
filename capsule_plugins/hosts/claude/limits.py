"""What Claude Code does to a result on its way to the model."""

from capsule_core import HostLimits

_INLINE_CHARS = 30_000
_FAILURE_CHARS = 10_000
_MCP_CHARS = 50_000
_PREVIEW_CHARS = 2_000
_SAVED = "Full output saved to: ~/.claude/projects/project/00000000-0000-0000-0000-000000000000/tool-results/output.txt"


def _preview(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    notice = f"Output too large ({len(text) / 1024:.1f}KB). {_SAVED}\n\nPreview (first 2KB):"
    return f"<persisted-output>\n{notice}\n{text[:_PREVIEW_CHARS]}\n...\n</persisted-output>"


def _cut_failure(text: str) -> str:
    """The head and the tail of the first part only: a long log loses its end."""
    if len(text) <= _FAILURE_CHARS:
        return text
    start, half = text[:_INLINE_CHARS], _FAILURE_CHARS // 2
    return f"{start[:half]}\n\n... [{len(start) - _FAILURE_CHARS} characters truncated] ...\n\n{start[-half:]}"


UNCUT = HostLimits("claude")
NUMBERED = HostLimits("claude", ends_only=True)
SHELL_SUCCESS = HostLimits("claude", _INLINE_CHARS, lambda text: _preview(text, _INLINE_CHARS))
# The line "Exit code N" counts towards the limit.
SHELL_FAILURE = HostLimits("claude", _FAILURE_CHARS - 100, _cut_failure)
MCP = HostLimits("claude", 40_000, lambda text: _preview(text, _MCP_CHARS))
