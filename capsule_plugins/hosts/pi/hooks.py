"""The events of Capsule's extension in pi."""

import functools
from collections.abc import Iterator, Sequence
from pathlib import Path

from capsule_core.events import ToolCall
from capsule_core.history import Fold, Message
from capsule_plugins.hosts.pi.conversation import edits_for, translated
from capsule_plugins.hosts.pi.results import parted, tool_call
from capsule_plugins.kit.hosts.bridge import BridgedExchange
from capsule_plugins.kit.hosts.exchange import Json
from capsule_plugins.kit.hosts.fields import Fields, table, text, text_of_blocks
from capsule_plugins.kit.hosts.other_hooks import AFTER, EARLIER, Hook, unknown_hooks
from capsule_plugins.kit.hosts.results import Result

_EARLIER = frozenset({"tool_result", "message_end"})
_LATER = frozenset({"context", "context_with_system", "before_provider_request"})


class PiExchange(BridgedExchange):
    prefix_tokens = 2_000

    def tool_call(self) -> ToolCall:
        return tool_call(text(self.fields, "tool_name"), table(self.fields.get("tool_input")), self.call_id)

    def result(self, call: ToolCall) -> Result | None:
        content = text_of_blocks(self.fields.get("content"))
        return parted(call, content, failed=self.has_failed(), saved=text(self.fields, "saved")) if content else None

    def conversation(self, messages: Sequence[Fields]) -> list[tuple[Message, Sequence[Fields]]]:
        return list(translated(messages))

    def edits(self, fold: Fold, kept: Sequence[Fields], lost: Sequence[Sequence[Fields]]) -> Json | None:
        return edits_for(fold, kept, lost)

    def other_hooks(self) -> Iterator[Hook]:
        """Go by the events that each other extension handles."""
        if not isinstance(extensions := self.fields.get("extensions"), dict):
            yield from unknown_hooks("an extension that this version of pi does not list")
        for path, events in table(extensions).items():
            if not _LATER.isdisjoint(events) or ("turn_end" in events and _edits_context(path)):
                yield Hook(AFTER[0], "", path)
            elif not _EARLIER.isdisjoint(events):
                yield Hook(EARLIER[0], "", path)


@functools.cache
def _edits_context(path: str) -> bool:
    return Path(path).is_file() and b"context_edit" in Path(path).read_bytes()
