"""The audit's count of tool output: by tool and size, with its repeats and its heaviest calls."""

import bisect
import collections
import heapq
from collections.abc import Callable
from typing import Any

import attrs

from capsule_core import Engine
from capsule_core.logs import ToolResult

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


@attrs.define
class _Load:
    calls: int = 0
    chars: int = 0

    def add(self, chars: int) -> None:
        self.calls += 1
        self.chars += chars


class OutputCounts:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._loads: dict[tuple[str, int], _Load] = collections.defaultdict(_Load)
        """By tool and class of size."""
        self._hotspots: dict[tuple[str, str], _Load] = collections.defaultdict(_Load)
        """By tool and call."""
        self._failed, self._repeated, self._duplicate = _Load(), _Load(), _Load()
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
            key = call.command or f"{call.name} {call.arguments}"
            if (digest := hash(key)) in self._calls:
                self._repeated.add(size)
            self._calls.add(digest)
            if size >= _SIZE_LIMITS[0]:
                held = key if len(key) < _LONGEST_HELD_CALL else self._engine.state.fingerprint(key)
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
            self._hotspots = collections.defaultdict(_Load, self._heaviest(_MOST_HOTSPOTS // 4))

    def _heaviest(self, count: int) -> list[tuple[tuple[str, str], _Load]]:
        return heapq.nlargest(count, self._hotspots.items(), key=lambda item: item[1].chars)

    def report(self, limit: int) -> dict[str, Any]:
        by_tool = sorted(self._summed(lambda tool, _: tool).items(), key=lambda item: -item[1].chars)
        by_size = self._summed(lambda _, size: _SIZE_NAMES[size])
        return {
            "tool_output": self._facts(_Load(*self.total())),
            "by_tool": {tool: self._facts(load) for tool, load in by_tool},
            "by_size": {name: self._facts(by_size[name]) for name in _SIZE_NAMES},
            "failed_calls": self._facts(self._failed),
            "repeated_calls": self._facts(self._repeated),
            "duplicate_outputs": self._facts(self._duplicate),
            "hotspots": [
                {"hash": self._engine.state.fingerprint("call", key)[:12], "tool": tool, **self._facts(load)}
                for (tool, key), load in self._heaviest(limit)
            ],
        }

    def _summed(self, name_of: Callable[[str, int], str]) -> dict[str, _Load]:
        sums: dict[str, _Load] = collections.defaultdict(_Load)
        for key, load in self._loads.items():
            total = sums[name_of(*key)]
            total.calls += load.calls
            total.chars += load.chars
        return sums

    def _facts(self, load: _Load) -> dict[str, int]:
        tokens = round(load.chars * self._sampled_tokens / (self._sampled_chars or 1))
        return {**attrs.asdict(load), "estimated_tokens": tokens}


def _shell_family(command: str) -> str:
    if command.startswith("cd "):
        command = command.partition("&&")[2]
    return _SHELL_FAMILIES.get(command.lstrip().partition(" ")[0].rpartition("/")[2], "shell: other")
