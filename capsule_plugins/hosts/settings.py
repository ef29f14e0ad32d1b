"""The switches of the routes by which a view reaches the model."""

from typing import ClassVar

import attrs

from capsule_core import option


@attrs.frozen(kw_only=True)
class HostSettings:
    """The routes by which views reach the model in Codex and Claude Code."""

    section: ClassVar[str] = "hosts"
    replace_results: bool = option("Replace a result from the hook that runs after a tool.", default=True)
    claude_trap: bool = option("Claude Code: shorten a failing command's output from an exit trap.", default=True)
    claude_module: bool = option("Claude Code: set the text of results from a plugin module.", default=True)
    claude_read_fallback: bool = option(
        "Claude Code: without the module, drop the ends of a Read that were shown earlier.", default=True
    )
    harmless_hooks: tuple[str, ...] = option(
        "Other hooks that neither refuse calls nor change results, each by a part of its command or its file's path.",
        default=(),
    )
    codex_wrapper: bool = option("Codex: shorten shell output from the shell's start-up file.", default=True)
