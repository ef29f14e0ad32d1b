"""Follow the host's own counters: how full the context is, how long the model reasons, and how the cache fares."""

from __future__ import annotations

import zlib
from typing import TYPE_CHECKING, Any

import attrs

from capsule_core import Engine
from capsule_core.events import Event, Prompt
from capsule_core.logs import Compaction, Request, Tail
from capsule_plugins._support.cache_labels import cache_label
from capsule_plugins.advisor import signals
from capsule_plugins.advisor.records import Records
from capsule_plugins.advisor.settings import AdvisorSettings
from capsule_plugins.advisor.turn import Turn

if TYPE_CHECKING:
    from capsule_core.budget import Pressure

REASONING_NOTICE = "Capsule: reasoning has run long. Act on your best option and check it with a tool."

_VIEW_CHARS: dict[Pressure, int] = {"high": 3_600, "critical": 2_200, "emergency": 1_400}
_PRESSURE_FROM: dict[Pressure, float] = {"emergency": 0.92, "critical": 0.82, "high": 0.7}
_REASONING_REQUESTS = 3
# A context stays as full as it is, however long its conversation rests.
_SIGNAL_SECONDS = 7 * 86_400


@attrs.define(kw_only=True, eq=False, repr=False, slots=False)
class Gauge:
    """What one reader's log has said so far."""

    log: str = ""
    """A fingerprint of the path to which `offset` belongs."""
    offset: int = 0
    request: list[Any] = attrs.Factory(list)
    """The fields of the latest `Request`."""
    window: int = 0
    compacted: bool = False
    """There has been no request since the last compaction."""
    reasoning: list[int] = attrs.Factory(list)
    noticed_in: str = ""
    """The task in which runaway reasoning was pointed out."""
    pressure: Pressure = "normal"

    def take(self, tail: Tail, records: Records, settings: AdvisorSettings) -> None:
        self.offset = tail.end
        for record in tail.records:
            if isinstance(record, Compaction):
                self.compacted, self.reasoning = True, []
            elif isinstance(record, Request):
                self._take_request(record, records, settings)

    def share_used(self, settings: AdvisorSettings) -> float:
        window = settings.context_window or self.window
        return Request(*self.request).input_tokens / window if self.request and window and not self.compacted else 0

    def measure_pressure(self, settings: AdvisorSettings) -> Pressure:
        share = self.share_used(settings) if settings.pressure else 0
        return next((level for level, least in _PRESSURE_FROM.items() if share >= least), "normal")

    def runs_away(self, settings: AdvisorSettings) -> bool:
        return sum(self.reasoning) >= _REASONING_REQUESTS * settings.reasoning_tokens

    def _take_request(self, request: Request, records: Records, settings: AdvisorSettings) -> None:
        # Only numbers are kept of a log.
        request = request._replace(model="", key=request.key and str(zlib.crc32(request.key.encode(errors="replace"))))
        previous = Request(*self.request) if self.request else None
        if previous and request.key and request.key == previous.key:
            self.reasoning = self.reasoning[:-1]
        else:
            if settings.cache_labels:
                records.count("requests")
                if label := cache_label(request, previous, compacted=self.compacted):
                    records.count(f"cache: {label}")
            self.compacted = False
        self.request, self.window = list(request), request.window or self.window
        self.reasoning = [*self.reasoning, request.reasoning_tokens][-_REASONING_REQUESTS:]


def catch_up(turn: Turn, *, compacted: bool = False) -> Gauge:
    """Take in what the log has gained, and tell the pipeline if the pressure has changed."""
    settings, engine, gauge = turn.settings, turn.engine, turn.records.get(Gauge, turn.reader)
    if settings.pressure or settings.reasoning or settings.cache_labels:
        log = engine.state.fingerprint(str(turn.event.log))[:12]
        gauge.take(read_tail(turn.event, engine, after=gauge.offset if log == gauge.log else 0), turn.records, settings)
        gauge.log = log
    gauge.compacted |= compacted
    if compacted or isinstance(turn.event, Prompt):
        gauge.reasoning = []
    if (pressure := gauge.measure_pressure(settings)) != gauge.pressure:
        gauge.pressure = pressure
        signals.write("view-size", turn.reader, str(_VIEW_CHARS.get(pressure, "")), engine, seconds=_SIGNAL_SECONDS)
        turn.records.count(f"pressure: {pressure}")
    return gauge


def watch_reasoning(turn: Turn, gauge: Gauge) -> None:
    task = turn.task
    if turn.settings.reasoning and gauge.runs_away(turn.settings) and gauge.noticed_in != task.id:
        gauge.noticed_in = task.id
        if not task.asks_detail:
            turn.say(REASONING_NOTICE, "reasoning notices")


def read_tail(event: Event, engine: Engine, *, after: int = 0, max_bytes: int = 2**18) -> Tail:
    """Look at the end of the conversation's log. One that is missing or in no known format says nothing."""
    if event.log is not None:
        for log_format in engine.plugins.gather("capsule_log_formats", engine=engine):
            if log_format.host == event.host:
                tail: Tail = log_format.tail(event.log, reader=event.reader, after=after, max_bytes=max_bytes)
                return tail
    return Tail([], after)
