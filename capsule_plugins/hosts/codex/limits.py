"""What Codex does to a result on its way to the model."""

import functools
from collections.abc import Mapping
from pathlib import Path

from capsule_core import HostLimits

DEFAULT_TOKENS = 10_000
DEFAULT_YIELD_MS = 10_000
LONGEST_YIELD_MS = 30_000
REPLACEMENT_CHARS = 9_800
"""The longest text that a hook can put in place of a result."""
CUT_NOTICE = "Warning: truncated output"
BYTES_PER_TOKEN = 4
DEFAULT_BYTES = DEFAULT_TOKENS * BYTES_PER_TOKEN


def most_bytes(cwd: Path, environ: Mapping[str, str]) -> int:
    """Give the most of a result that the user lets the host send, whatever a call asks for."""
    from capsule_plugins.hosts.codex.config import config_files
    from capsule_plugins.kit.hosts.install.documents import first_size

    return (first_size(config_files(cwd, environ), "tool_output_token_limit") or DEFAULT_TOKENS) * BYTES_PER_TOKEN


def output_limits(size: int = DEFAULT_BYTES) -> HostLimits:
    return HostLimits("codex", size, functools.partial(_cut, size=size))


def _cut(text: str, size: int) -> str:
    data = text.encode(errors="replace")
    if len(data) <= size:
        return text
    head, tail = (part.decode(errors="ignore") for part in (data[: size // 2], data[len(data) - size // 2 :]))
    tokens, lines = -(-len(data) // BYTES_PER_TOKEN), len(text.splitlines())
    notice = f"{CUT_NOTICE} (original token count: {tokens})\nTotal output lines: {lines}"
    return f"{notice}\n\n{head}…{tokens - size // BYTES_PER_TOKEN} tokens truncated…{tail}"
