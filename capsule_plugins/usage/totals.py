"""Sums of entries, and the plain text in which they are reported."""

import collections
import time
from collections.abc import Callable, Iterable, Sequence

import attrs

from capsule_plugins.kit.formatting import counted, printable
from capsule_plugins.usage.database import Entry


@attrs.define
class Totals:
    """Sums of entries. Tokens count against what the host would have delivered, so a saving can be negative."""

    results: int = 0
    shortened: int = 0
    captured_bytes: int = 0
    baseline_tokens: int = 0
    shown_tokens: int = 0
    expansions: int = 0
    expansion_tokens: int = 0
    overhead_tokens: int = 0

    @classmethod
    def of(cls, entries: Iterable[Entry]) -> "Totals":
        totals = cls()
        for entry in entries:
            if entry.kind == "overhead":
                totals.overhead_tokens += entry.shown
            elif entry.kind == "expansion":
                totals.expansions += entry.calls
                totals.expansion_tokens += entry.shown
            elif entry.kind != "fold":
                totals.results += entry.calls
                totals.shortened += entry.calls * (entry.kind == "view")
                totals.captured_bytes += entry.bytes
                totals.baseline_tokens += entry.baseline
                totals.shown_tokens += entry.shown
        return totals

    @property
    def saved_tokens(self) -> int:
        return self.baseline_tokens - self.shown_tokens - self.expansion_tokens - self.overhead_tokens

    @property
    def share(self) -> str:
        return f"{self.saved_tokens / self.baseline_tokens:z.1%}" if self.baseline_tokens else "-"

    def data(self) -> dict[str, int]:
        return {**attrs.asdict(self), "saved_tokens": self.saved_tokens}

    def text(self) -> str:
        return (
            f"Net saving: {self.saved_tokens:,} tokens"
            + (f", {self.share} of tool output.\n" if self.baseline_tokens else ".\n")
            + f"{self.baseline_tokens:,} without Capsule - {self.shown_tokens:,} shown"
            f" - {self.expansion_tokens:,} expanded - {self.overhead_tokens:,} overhead.\n"
            f"{self.shortened:,} of {counted(self.results, 'result')} shortened."
        )


def grouped(entries: Iterable[Entry], key: Callable[[Entry], str]) -> dict[str, Totals]:
    groups = collections.defaultdict(list)
    for entry in entries:
        groups[key(entry)].append(entry)
    return {name: Totals.of(members) for name, members in groups.items()}


def dollars(input_tokens: float, usd_per_million: float) -> str:
    amount = round(input_tokens * usd_per_million / 1e6, 2)
    return f"{'-' * (amount < 0)}${abs(amount):,.2f}"


def day_of(moment: float) -> str:
    return time.strftime("%Y-%m-%d", time.localtime(moment)) if moment > 0 else "undated"


def table(heading: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Align the first column to the left, and the others to the right."""
    cells = [
        [f"{cell:,}" if isinstance(cell, int) else printable(str(cell)) for cell in row] for row in (heading, *rows)
    ]
    first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
    return "\n".join("  ".join([name.ljust(first), *map(str.rjust, rest, widths)]).rstrip() for name, *rest in cells)


def latest_results(entries: Sequence[Entry], count: int) -> tuple[str, list[dict[str, object]]]:
    """List the latest results, as text and as data."""
    latest = [entry for entry in entries if entry.kind in ("view", "pass") and entry.calls == 1][::-1][:count]
    rows = [
        (
            f"{time.strftime('%m-%d %H:%M', time.localtime(each.time))} {each.program}",
            each.profile if each.kind == "view" else "(passed)",
            each.baseline,
            each.shown,
            each.capsule_id or "",
        )
        for each in latest
    ]
    return table(("latest", "profile", "without", "shown", "id"), rows), [each._asdict() for each in latest]
