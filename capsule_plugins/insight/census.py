"""Count where the tokens of recorded conversations went. Of their text only lengths and hashes are kept."""

import bisect
import collections
import functools
import heapq
import operator
from collections.abc import Iterable
from typing import Any

import attrs

from capsule_core import Engine
from capsule_core.logs import Compaction, Integrity, Record, Request, ToolResult, cache_label
from capsule_plugins.insight import history
from capsule_plugins.insight.totals import day_of

_SIZE_LIMITS = (1_000, 4_000, 16_000, 64_000)
_SIZE_NAMES = ("under 1K", "1K to 4K", "4K to 16K", "16K to 64K", "over 64K")
_COUNTERS = ("input_tokens", "cached_tokens", "cache_write_tokens", "output_tokens", "reasoning_tokens")
_LEAST_DUPLICATE_CHARS = 200
_MOST_HASHES = 100_000
_MOST_HOTSPOTS = 20_000
_SAMPLE_CHARS = 1_000
_READING_KINDS = frozenset({"shell", "read", "search", "list", "poll", "other"})
# A fixed vocabulary, so that no word of a transcript reaches the report.
_SHELL_FAMILIES = {
    program: f"shell: {family}"
    for family, programs in {
        "read": "cat sed head tail nl awk bat less Get-Content",
        "search": "rg grep egrep ag ack Select-String",
        "list": "ls find fd tree dir Get-ChildItem",
        "git": "git gh",
        "build and test": "pytest tox make cmake cargo go npm npx pnpm yarn mvn gradle tsc jest uv pip ruff mypy",
        "script": "python python3 node bash sh ruby",
    }.items()
    for program in programs.split()
}


@attrs.define
class _Load:
    calls: int = 0
    chars: int = 0


@attrs.define
class _Hotspot(_Load):
    tool: str = ""


class Census:
    """Running counts over logs. It can be pickled, and two can be merged."""

    def __init__(self, limit: int) -> None:
        self.integrity = Integrity()
        self._limit = limit
        self._records: collections.Counter[str] = collections.Counter()
        self._by_host: dict[str, collections.Counter[str]] = collections.defaultdict(collections.Counter)
        self._by_day: dict[str, collections.Counter[str]] = collections.defaultdict(collections.Counter)
        self._cache_patterns: collections.Counter[str] = collections.Counter()
        self._by_tool: dict[str, _Load] = collections.defaultdict(_Load)
        self._by_size = [_Load() for _ in _SIZE_NAMES]
        self._failed, self._repeated, self._duplicate = _Load(), _Load(), _Load()
        self._hotspots: dict[str, _Hotspot] = {}
        self._sessions: list[dict[str, Any]] = []
        self._results = self._sampled_chars = self._sampled_tokens = 0

    def add_log(self, log: history.Log, records: Iterable[Record], engine: Engine) -> None:
        """Repeats count within one context: after a compaction, reading again is no waste."""
        calls: set[int] = set()
        outputs: set[int] = set()
        requests: list[Request] = []
        session: collections.Counter[str] = collections.Counter()
        previous, compacted, messages, chars, results = None, False, 0, 0, self._results
        for record in records:
            if type(record) is ToolResult:
                chars += len(record.output)
                self._add_result(record, calls, outputs, engine)
            elif type(record) is Request:
                if label := cache_label(record, previous, compacted=compacted):
                    self._cache_patterns[label] += 1
                # Summing in batches is several times quicker than one by one.
                if requests and (len(requests) > 2_000 or record.time // 900 != requests[0].time // 900):
                    self._add_requests(requests, log, session)
                requests.append(record)
                previous, compacted = record, False
            elif type(record) is Compaction:
                calls, outputs, compacted = set(), set(), True
                session["compactions"] += 1
            else:
                messages += 1
        self._add_requests(requests, log, session)
        self._records.update(requests=session["requests"], messages=messages, compactions=session["compactions"])
        summary = {
            "hash": engine.state.fingerprint("log", str(log.file.path))[:12],
            "host": log.format.host,
            "day": day_of(log.file.modified),
            **{name: session[name] for name in ("requests", "input_tokens", "compactions")},
            "tool_results": self._results - results,
            "output_chars": chars,
        }
        self._keep_heaviest_sessions([summary])

    def merge(self, other: "Census") -> None:
        self.integrity = Integrity(*map(operator.add, attrs.astuple(self.integrity), attrs.astuple(other.integrity)))
        self._records.update(other._records)
        self._cache_patterns.update(other._cache_patterns)
        for ours, theirs in ((self._by_host, other._by_host), (self._by_day, other._by_day)):
            for name, counters in theirs.items():
                ours[name].update(counters)
        for load, more in (
            *((self._by_tool[tool], more) for tool, more in other._by_tool.items()),
            *zip(self._by_size, other._by_size, strict=True),
            (self._failed, other._failed),
            (self._repeated, other._repeated),
            (self._duplicate, other._duplicate),
            *(
                (self._hotspots.setdefault(key, _Hotspot(0, 0, more.tool)), more)
                for key, more in other._hotspots.items()
            ),
        ):
            load.calls += more.calls
            load.chars += more.chars
        self._results += other._results
        self._sampled_chars += other._sampled_chars
        self._sampled_tokens += other._sampled_tokens
        self._keep_heaviest_sessions(other._sessions)

    def _keep_heaviest_sessions(self, more: list[dict[str, Any]]) -> None:
        self._sessions = heapq.nlargest(self._limit, self._sessions + more, key=operator.itemgetter("input_tokens"))

    def _add_requests(self, requests: list[Request], log: history.Log, session: collections.Counter[str]) -> None:
        """Add requests of one quarter of an hour, which in every time zone lie in one day."""
        if requests:
            columns = dict(zip(Request._fields, zip(*requests, strict=True), strict=True))
            sums = {"requests": len(requests), **{name: sum(columns[name]) for name in _COUNTERS}}
            for counter in (session, self._by_host[log.format.host], self._by_day[day_of(requests[0].time)]):
                counter.update(sums)
            requests.clear()

    def _add_result(self, result: ToolResult, calls: set[int], outputs: set[int], engine: Engine) -> None:
        call, output = result.call, result.output
        size = len(output)
        tool = _shell_family(call.command[:200]) if call.kind == "shell" else call.kind
        loads = [self._by_tool[tool], self._by_size[bisect.bisect(_SIZE_LIMITS, size)]]
        if result.exit_code:
            loads.append(self._failed)
        if size >= _LEAST_DUPLICATE_CHARS and _is_known(hash(output), outputs):
            loads.append(self._duplicate)
        if call.kind in _READING_KINDS and call.name:
            key = call.command or f"{call.name} {call.arguments}"
            if _is_known(hash(key), calls):
                loads.append(self._repeated)
            if size >= _SIZE_LIMITS[0]:
                loads.append(self._hotspot(key if len(key) < 300 else engine.state.fingerprint(key), tool))
        for load in loads:
            load.calls += 1
            load.chars += size
        self._results += 1
        if self._results < 50 or not self._results % 500:
            sample = output[:_SAMPLE_CHARS]
            self._sampled_chars += len(sample)
            self._sampled_tokens += engine.count_tokens(sample)

    def _hotspot(self, key: str, tool: str) -> _Hotspot:
        if (spot := self._hotspots.get(key)) is None:
            if len(self._hotspots) >= _MOST_HOTSPOTS:
                self._hotspots = dict(self._heaviest(_MOST_HOTSPOTS // 4))
            spot = self._hotspots[key] = _Hotspot(0, 0, tool)
        return spot

    def _heaviest(self, count: int) -> list[tuple[str, _Hotspot]]:
        return sorted(self._hotspots.items(), key=lambda item: item[1].chars, reverse=True)[:count]

    def report(self, engine: Engine) -> dict[str, Any]:
        tokens_per_char = self._sampled_tokens / (self._sampled_chars or 1)

        def facts(load: _Load) -> dict[str, Any]:
            return {**attrs.asdict(load), "estimated_tokens": round(load.chars * tokens_per_char)}

        everything = _Load(self._results, sum(load.chars for load in self._by_size))
        by_tool = sorted(self._by_tool.items(), key=lambda item: -item[1].chars)
        return {
            "integrity": attrs.asdict(self.integrity),
            "records": {name: self._records[name] for name in ("requests", "messages", "compactions")}
            | {"tool_results": self._results},
            "tokens": {name: sum(host[name] for host in self._by_host.values()) for name in _COUNTERS},
            "by_host": {host: dict(counters) for host, counters in sorted(self._by_host.items())},
            "by_day": {day: dict(counters) for day, counters in sorted(self._by_day.items())},
            "cache_patterns": dict(self._cache_patterns.most_common()),
            "tool_output": facts(everything),
            "by_tool": {tool: facts(load) for tool, load in by_tool},
            "by_size": dict(zip(_SIZE_NAMES, map(facts, self._by_size), strict=True)),
            "failed_calls": facts(self._failed),
            "repeated_calls": facts(self._repeated),
            "duplicate_outputs": facts(self._duplicate),
            "hotspots": [
                {"hash": engine.state.fingerprint("call", key)[:12], **facts(spot)}
                for key, spot in self._heaviest(self._limit)
            ],
            "sessions": self._sessions,
        }


def _is_known(digest: int, known: set[int]) -> bool:
    if digest in known:
        return True
    if len(known) >= _MOST_HASHES:
        known.clear()
    known.add(digest)
    return False


@functools.lru_cache(maxsize=1024)
def _shell_family(command: str) -> str:
    if command.startswith("cd "):
        command = command.partition("&&")[2]
    return _SHELL_FAMILIES.get(command.lstrip().partition(" ")[0].rpartition("/")[2], "shell: other")
