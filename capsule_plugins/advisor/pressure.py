"""Follow the counters in the host's log: how full the context is, how long the model reasons, how the cache fares."""

from __future__ import annotations

import zlib
from typing import TYPE_CHECKING, ClassVar

import attrs

from capsule_core.events import Prompt
from capsule_core.logs import Compaction, Request, Tail
from capsule_plugins.kit.cache_labels import cache_label

if TYPE_CHECKING:
    from capsule_core.budget import Pressure
    from capsule_plugins.advisor.settings import AdvisorSettings
    from capsule_plugins.advisor.task import Conversation

_REASONING_NOTICE = "Capsule: reasoning has run long. Act on your best option and check it with a tool."
_REASONING_REQUESTS = 3
_PRESSURE_FROM: dict[Pressure, float] = {"emergency": 0.92, "critical": 0.82, "high": 0.7}


@attrs.define(kw_only=True, eq=False, repr=False, slots=False)
class ContextUsage:
    """What one reader's log has said so far. Only numbers are kept of it."""

    stored_as: ClassVar[str] = "Gauge"
    log: str = ""
    """A fingerprint of the path to which `offset` belongs."""
    offset: int = 0
    request_key: int = 0
    """A hash of the latest request's key. The next three fields are that request's too."""
    request_time: float = 0
    input_tokens: int = 0
    cached_tokens: int = 0
    context_window: int = 0
    """The size that the host has stated, or 0."""
    compacted: bool = False
    """There has been no request since the last compaction."""
    reasoning: list[int] = attrs.Factory(list)
    noticed_in: str = ""
    """The task in which long reasoning was pointed out."""
    pressure: Pressure = "normal"

    def share_used(self, settings: AdvisorSettings) -> float:
        """Give the share of the context that is full, or 0 where its size is not known."""
        window = settings.context_window or self.context_window
        return self.input_tokens / window if window and not self.compacted else 0


def update_usage(conversation: Conversation, *, compacted: bool = False) -> ContextUsage:
    """Read what the log has gained since the last event, and work out the pressure."""
    event, settings = conversation.event, conversation.settings
    usage = conversation.records.get(ContextUsage, conversation.reader)
    if event.log and (settings.pressure or settings.reasoning or settings.cache_labels):
        log = conversation.engine.state.fingerprint(str(event.log))[:12]
        tail = read_tail(conversation, after=usage.offset if log == usage.log else 0)
        usage.log, usage.offset = log, tail.end
        for record in tail.records:
            if isinstance(record, Compaction):
                usage.compacted, usage.reasoning = True, []
            elif isinstance(record, Request):
                _add_request(record, usage, conversation)
    usage.context_window = event.context_window or usage.context_window
    usage.compacted |= compacted
    if compacted or isinstance(event, Prompt):
        usage.reasoning = []
    share = usage.share_used(settings) if settings.pressure else 0
    pressure: Pressure = next((level for level, least in _PRESSURE_FROM.items() if share >= least), "normal")
    if pressure != usage.pressure:
        usage.pressure = pressure
        conversation.count(f"pressure: {pressure}")
    return usage


def check_reasoning(conversation: Conversation, usage: ContextUsage) -> None:
    """Ask the model to act, once in a task, if its latest requests have reasoned at length."""
    task, settings = conversation.task, conversation.settings
    runs_long = sum(usage.reasoning) >= _REASONING_REQUESTS * settings.reasoning_tokens
    if settings.reasoning and runs_long and usage.noticed_in != task.id and not task.asks_detail:
        usage.noticed_in = task.id
        conversation.tell(_REASONING_NOTICE, "reasoning notices")


def read_tail(conversation: Conversation, *, after: int = 0, max_bytes: int = 2**18) -> Tail:
    """Read the end of the conversation's log. One that is missing or in no known format has no records."""
    event, engine = conversation.event, conversation.engine
    if event.log is not None:
        for log_format in engine.plugins.gather("capsule_log_formats", engine=engine):
            if log_format.host == event.host:
                tail: Tail = log_format.tail(event.log, reader=event.reader, after=after, max_bytes=max_bytes)
                return tail
    return Tail([], after)


def _add_request(request: Request, usage: ContextUsage, conversation: Conversation) -> None:
    key = zlib.crc32(request.key.encode(errors="replace"))
    if request.key and key == usage.request_key:  # Two tails of a growing log may both report one request.
        usage.reasoning = usage.reasoning[:-1]
    else:
        if conversation.settings.cache_labels:
            conversation.count("requests")
            previous = Request(usage.request_time, usage.input_tokens, usage.cached_tokens)
            if label := cache_label(request, previous if usage.input_tokens else None, compacted=usage.compacted):
                conversation.count(f"cache: {label}")
        usage.compacted = False
    usage.request_key, usage.request_time = key, request.time
    usage.input_tokens, usage.cached_tokens = request.input_tokens, request.cached_tokens
    usage.context_window = request.window or usage.context_window
    usage.reasoning = [*usage.reasoning, request.reasoning_tokens][-_REASONING_REQUESTS:]
