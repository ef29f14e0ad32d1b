"""Count where the tokens of recorded conversations went. The report has none of their text."""

import bisect
import collections
import heapq
import operator
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import attrs

from capsule_core import Caller, Engine
from capsule_core.logs import Compaction, Integrity, Message, Record, Request, ToolResult
from capsule_plugins.kit.cache_labels import cache_label
from capsule_plugins.usage.audit.money import Money
from capsule_plugins.usage.logs import Log, read_all
from capsule_plugins.usage.totals import day_of

FORMAT = 1
ALL_FILES = 100_000
ALL_BYTES = 512 * 2**30
_COUNTERS = ("input_tokens", "cached_tokens", "cache_write_tokens", "output_tokens", "reasoning_tokens")
_LARGEST_BATCH = 2_000
_BATCH_SECONDS = 900
"""A quarter of an hour by the clock, which in every time zone lies in one day."""
_SIZE_LIMITS = (1_000, 4_000, 16_000, 64_000)
_SIZE_NAMES = ("under 1K", "1K to 4K", "4K to 16K", "16K to 64K", "over 64K")
_LEAST_DUPLICATE_CHARS = 200
_MOST_HASHES = 100_000
_MOST_HOTSPOTS = 20_000
_LONGEST_HELD_CALL = 300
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


class Audit(NamedTuple):
    report: dict[str, Any]
    """JSON values, with no text of any log."""
    calls: dict[str, str]
    """The heaviest calls as the model wrote them, by their hashes. They are for a person's eyes only."""


def audit(logs: list[Log], engine: Engine, caller: Caller, *, found: int, limit: int) -> Audit:
    """Count *logs*. *found* is their number before any limit."""
    counts, integrity, money = _LogCounts(engine), Integrity(), Money(engine)
    readings = read_all(logs, integrity, caller, "Reading logs")
    summaries = (counts.add_log(log, money.watch(log, records)) for log, records in readings)
    sessions = heapq.nlargest(limit, summaries, key=operator.itemgetter("input_tokens"))
    files = {
        "found": found,
        "read": len(logs),
        "archived": sum(log.file.archived for log in logs),
        "subagents": sum(log.file.subagent for log in logs),
    }
    report = {
        "format": FORMAT,
        "files": files,
        "integrity": attrs.asdict(integrity),
        **counts.report(limit),
        "sessions": sessions,
        **money.report(),
    }
    return Audit(report, counts.outputs.heaviest_calls(limit))


class _LogCounts:
    """Running counts over logs."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self.outputs = _OutputCounts(engine)
        self._messages = self._compactions = 0
        self._counters: dict[tuple[str, str], collections.Counter[str]] = collections.defaultdict(collections.Counter)
        """By host and day."""
        self._cache_patterns: collections.Counter[str] = collections.Counter()

    def add_log(self, log: Log, records: Iterable[Record]) -> dict[str, Any]:
        """Count one log, and give its summary."""
        session = dict.fromkeys(("requests", "input_tokens", "compactions", "tool_results", "output_chars"), 0)
        batch: list[Request] = []  # Summing in batches is several times quicker than one by one.
        previous, compacted, quarter = None, False, 0.0
        count_output, before = self.outputs.add, self.outputs.total()
        self.outputs.start_context()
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
                self.outputs.start_context()
                session["compactions"] += 1
                compacted = True
            elif type(record) is Message:
                self._messages += 1
        self._add_requests(batch, log, session)
        self._compactions += session["compactions"]
        name = self._engine.state.fingerprint("log", str(log.file.path))[:12]
        session["tool_results"], session["output_chars"] = map(operator.sub, self.outputs.total(), before)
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
                "tool_results": self.outputs.total()[0],
            },
            "tokens": {name: total[name] for name in _COUNTERS},
            "by_host": {host: dict(counters) for host, counters in sorted(by_host.items())},
            "by_day": {day: dict(counters) for day, counters in sorted(by_day.items())},
            "cache_patterns": dict(self._cache_patterns.most_common()),
            **self.outputs.report(limit),
        }


@attrs.define
class _Volume:
    """A number of calls, and the size of their output."""

    calls: int = 0
    chars: int = 0

    def add(self, chars: int) -> None:
        self.calls += 1
        self.chars += chars


class _OutputCounts:
    """Counts tool output by tool and size, with its repeats and its heaviest calls."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._loads: dict[tuple[str, int], _Volume] = collections.defaultdict(_Volume)
        """By tool and class of size."""
        self._hotspots: dict[tuple[str, str], _Volume] = collections.defaultdict(_Volume)
        """By tool and call."""
        self._failed, self._repeated, self._duplicate = _Volume(), _Volume(), _Volume()
        self._calls: set[int] = set()
        self._outputs: set[int] = set()
        self._count = self._sampled_chars = self._sampled_tokens = 0

    def start_context(self) -> None:
        """Repeats count within one context: in another log or after a compaction, reading again is no waste."""
        self._calls.clear()
        self._outputs.clear()

    def total(self) -> tuple[int, int]:
        """Give the number of results so far, and their characters."""
        return self._count, sum(load.chars for load in self._loads.values())

    def add(self, result: ToolResult) -> None:
        call, output = result.call, result.output
        size, tool = len(output), _shell_family(call.command) if call.kind == "shell" else call.kind
        self._loads[tool, bisect.bisect(_SIZE_LIMITS, size)].add(size)
        if result.exit_code:
            self._failed.add(size)
        if size >= _LEAST_DUPLICATE_CHARS:
            if (digest := hash(output)) in self._outputs:
                self._duplicate.add(size)
            self._outputs.add(digest)
        if call.kind in _READING_KINDS and call.name:
            key = call.command or f"{call.name} {' '.join(map(str, call.arguments.values()))}"
            if (digest := hash(key)) in self._calls:
                self._repeated.add(size)
            self._calls.add(digest)
            if size >= _SIZE_LIMITS[0]:
                held = key if len(key) < _LONGEST_HELD_CALL else key[:200] + self._engine.state.fingerprint(key)
                self._hotspots[tool, held].add(size)
        self._count += 1
        if self._count < 50 or not self._count % 500:
            self._sample(output[:_SAMPLE_CHARS])
            self._bound_memory()

    def _sample(self, text: str) -> None:
        self._sampled_chars += len(text)
        self._sampled_tokens += self._engine.count_tokens(text)

    def _bound_memory(self) -> None:
        if len(self._calls) + len(self._outputs) > _MOST_HASHES:
            self.start_context()
        if len(self._hotspots) > _MOST_HOTSPOTS:
            self._hotspots = collections.defaultdict(_Volume, self._heaviest(_MOST_HOTSPOTS // 4))

    def _heaviest(self, count: int) -> list[tuple[tuple[str, str], _Volume]]:
        return heapq.nlargest(count, self._hotspots.items(), key=lambda item: item[1].chars)

    def report(self, limit: int) -> dict[str, Any]:
        by_tool = sorted(self._summed(lambda tool, _: tool).items(), key=lambda item: -item[1].chars)
        by_size = self._summed(lambda _, size: _SIZE_NAMES[size])
        return {
            "tool_output": self._facts(_Volume(*self.total())),
            "by_tool": {tool: self._facts(load) for tool, load in by_tool},
            "by_size": {name: self._facts(by_size[name]) for name in _SIZE_NAMES},
            "failed_calls": self._facts(self._failed),
            "repeated_calls": self._facts(self._repeated),
            "duplicate_outputs": self._facts(self._duplicate),
            "hotspots": [
                {"hash": self._hash(key), "tool": tool, **self._facts(load)}
                for (tool, key), load in self._heaviest(limit)
            ],
        }

    def heaviest_calls(self, limit: int) -> dict[str, str]:
        return {self._hash(key): key for (_, key), _ in self._heaviest(limit)}

    def _hash(self, key: str) -> str:
        return self._engine.state.fingerprint("call", key)[:12]

    def _summed(self, name_of: Callable[[str, int], str]) -> dict[str, _Volume]:
        sums: dict[str, _Volume] = collections.defaultdict(_Volume)
        for key, load in self._loads.items():
            total = sums[name_of(*key)]
            total.calls += load.calls
            total.chars += load.chars
        return sums

    def _facts(self, load: _Volume) -> dict[str, int]:
        tokens = round(load.chars * self._sampled_tokens / (self._sampled_chars or 1))
        return {**attrs.asdict(load), "estimated_tokens": tokens}


def _shell_family(command: str) -> str:
    if command.startswith("cd "):
        command = command.partition("&&")[2]
    return _SHELL_FAMILIES.get(command.lstrip().partition(" ")[0].rpartition("/")[2], "shell: other")
