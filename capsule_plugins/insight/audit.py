"""Count where the tokens of recorded conversations went. Of their text only lengths and hashes are kept."""

import collections
import heapq
import operator
from collections.abc import Iterable
from typing import Any

import attrs

from capsule_core import Caller, Engine
from capsule_core.logs import Compaction, Integrity, Record, Request, ToolResult
from capsule_plugins._support.cache_labels import cache_label
from capsule_plugins.insight import history
from capsule_plugins.insight.audit_outputs import OutputCounts
from capsule_plugins.insight.history import Log
from capsule_plugins.insight.totals import day_of

FORMAT = 1
ALL_FILES = 100_000
ALL_BYTES = 512 * 2**30
_COUNTERS = ("input_tokens", "cached_tokens", "cache_write_tokens", "output_tokens", "reasoning_tokens")
_LARGEST_BATCH = 2_000
_BATCH_SECONDS = 900
"""A quarter of an hour by the clock, which in every time zone lies in one day."""


def audit(logs: list[Log], engine: Engine, caller: Caller, *, found: int, limit: int) -> dict[str, Any]:
    """Give the report on *logs*, as JSON values. *found* is their number before any limit."""
    census, integrity = _Census(engine), Integrity()
    summaries = (census.add_log(*each) for each in history.read_all(logs, integrity, caller, "Reading logs"))
    sessions = heapq.nlargest(limit, summaries, key=operator.itemgetter("input_tokens"))
    files = {
        "found": found,
        "read": len(logs),
        "archived": sum(log.file.archived for log in logs),
        "subagents": sum(log.file.subagent for log in logs),
    }
    return {
        "format": FORMAT,
        "files": files,
        "integrity": attrs.asdict(integrity),
        **census.report(limit),
        "sessions": sessions,
    }


class _Census:
    """Running counts over logs."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._outputs = OutputCounts(engine)
        self._messages = self._compactions = 0
        self._counters: dict[tuple[str, str], collections.Counter[str]] = collections.defaultdict(collections.Counter)
        """By host and day."""
        self._cache_patterns: collections.Counter[str] = collections.Counter()

    def add_log(self, log: Log, records: Iterable[Record]) -> dict[str, Any]:
        """Count one log, and give its summary."""
        session = dict.fromkeys(("requests", "input_tokens", "compactions", "tool_results", "output_chars"), 0)
        batch: list[Request] = []  # Summing in batches is several times quicker than one by one.
        previous, compacted, quarter = None, False, 0.0
        count_output, before = self._outputs.add, self._outputs.total()
        self._outputs.start_context()
        for record in records:
            if type(record) is ToolResult:
                count_output(record)
            elif type(record) is Request:
                if label := cache_label(record, previous, compacted=compacted):
                    self._cache_patterns[label] += 1
                if record.time // _BATCH_SECONDS != quarter or len(batch) > _LARGEST_BATCH:
                    self._add_requests(batch, log, session)
                    quarter = record.time // _BATCH_SECONDS
                batch.append(record)
                previous, compacted = record, False
            elif type(record) is Compaction:
                self._outputs.start_context()
                session["compactions"] += 1
                compacted = True
            else:
                self._messages += 1
        self._add_requests(batch, log, session)
        self._compactions += session["compactions"]
        name = self._engine.state.fingerprint("log", str(log.file.path))[:12]
        session["tool_results"], session["output_chars"] = map(operator.sub, self._outputs.total(), before)
        return {"hash": name, "host": log.format.host, "day": day_of(log.file.modified), **session}

    def _add_requests(self, batch: list[Request], log: Log, session: dict[str, int]) -> None:
        if not batch:
            return
        columns = dict(zip(Request._fields, zip(*batch, strict=True), strict=True))
        sums = {"requests": len(batch), **{name: sum(columns[name]) for name in _COUNTERS}}
        self._counters[log.format.host, day_of(batch[0].time)].update(sums)
        session["requests"] += sums["requests"]
        session["input_tokens"] += sums["input_tokens"]
        batch.clear()

    def report(self, limit: int) -> dict[str, Any]:
        total: collections.Counter[str] = collections.Counter()
        by_host: dict[str, collections.Counter[str]] = collections.defaultdict(collections.Counter)
        by_day: dict[str, collections.Counter[str]] = collections.defaultdict(collections.Counter)
        for (host, day), counters in self._counters.items():
            for sums in (total, by_host[host], by_day[day]):
                sums.update(counters)
        return {
            "records": {
                "requests": total["requests"],
                "messages": self._messages,
                "compactions": self._compactions,
                "tool_results": self._outputs.total()[0],
            },
            "tokens": {name: total[name] for name in _COUNTERS},
            "by_host": {host: dict(counters) for host, counters in sorted(by_host.items())},
            "by_day": {day: dict(counters) for day, counters in sorted(by_day.items())},
            "cache_patterns": dict(self._cache_patterns.most_common()),
            **self._outputs.report(limit),
        }
