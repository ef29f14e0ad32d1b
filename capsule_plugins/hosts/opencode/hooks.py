"""The events of Capsule's plugin in OpenCode."""

import functools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from capsule_core import HostLimits
from capsule_core.events import ToolCall
from capsule_core.history import Fold, Message
from capsule_plugins.hosts.opencode import results
from capsule_plugins.hosts.opencode.conversation import translated
from capsule_plugins.hosts.opencode.other_plugins import hooks_of
from capsule_plugins.hosts.opencode.permissions import with_expanding_allowed
from capsule_plugins.kit.hosts.bridge import BridgedExchange
from capsule_plugins.kit.hosts.exchange import Json
from capsule_plugins.kit.hosts.fields import Fields, table, text, text_of_blocks
from capsule_plugins.kit.hosts.other_hooks import Hook
from capsule_plugins.kit.hosts.results import Result

_OUTPUT_TOKENS, _SHARE_BEFORE_SUMMARY = 32_000, 0.9


class OpenCodeExchange(BridgedExchange):
    prefix_tokens = 8_000

    def reply(self) -> Json | None:
        if self.name == "Config":
            return {"permission": with_expanding_allowed(table(self.fields.get("permission")))}
        return super().reply()

    @functools.cached_property
    def log(self) -> Path | None:
        return self.host.folder_in("XDG_DATA_HOME", ".local/share") / "opencode/opencode.db" / self.session_id

    def tool_call(self) -> ToolCall:
        return results.TOOLS.call(text(self.fields, "tool_name"), table(self.fields.get("tool_input")), self.call_id)

    def result(self, call: ToolCall) -> Result | None:
        if self._is_from_server:
            return Result(content) if (content := text_of_blocks(self.fields["content"])) else None
        output = text(self.fields, "output")
        return results.parted(call, output, table(self.fields.get("metadata")), str(self.cwd)) if output else None

    def limits(self, call: ToolCall, result: Result) -> HostLimits | None:
        limits = super().limits(call, result)
        if limits and limits.max_chars:
            return limits._replace(max_chars=self._size, cut=self._cut if self._is_from_server else None)
        return limits

    def fits(self, call: ToolCall, text: str) -> bool:
        return not self._is_from_server or self._cut(text) == text

    def conversation(self, messages: Sequence[Fields]) -> list[tuple[Message, Sequence[Fields]]]:
        return [(translated(message), [message]) for message in messages]

    def edits(self, fold: Fold, kept: Sequence[Fields], lost: Sequence[Sequence[Fields]]) -> Json | None:
        """Give the fold as the shim keeps it with the session, to repeat it in each request."""
        dropped = [each for (message,) in lost for each in message.get("stands_for") or [message["info"]["id"]]]
        call = {"action": "history", "payload": {"capsule_id": fold.capsule_id}}
        newest = self.fields["messages"][-1]["info"]["id"]
        return {"format": 1, "dropped": dropped, "newest": newest, "record": fold.record, "call": call}

    def is_compaction_due(self, context: int) -> bool:
        """No hook can stop a summary, so a fold has to come a little before it."""
        window = self.context_window() or 0
        return window > 0 and context >= (window - min(_OUTPUT_TOKENS, window // 4)) * _SHARE_BEFORE_SUMMARY

    def other_hooks(self) -> Iterator[Hook]:
        cache = self.host.folder_in("XDG_CACHE_HOME", ".cache") / "opencode"
        return hooks_of(self.fields.get("plugins", ()), text(self.fields, "own_plugin"), cache)

    @property
    def _is_from_server(self) -> bool:
        """An MCP tool's result comes whole, and is cut after the hook."""
        return "content" in self.fields

    @property
    def _size(self) -> int:
        return int(table(self.fields.get("tool_output")).get("max_bytes") or results.BYTES)

    @property
    def _cut(self) -> Callable[[str], str]:
        return results.head_cut(table(self.fields.get("tool_output")).get("max_lines") or results.LINES, self._size)
