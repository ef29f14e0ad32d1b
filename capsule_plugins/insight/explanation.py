"""Why a view looks as it does.

A view holds output, so it is never stored. It is drawn again here from the original and the gaps on its receipt.
"""

import collections
from typing import Any, NamedTuple

from capsule_core import CapsuleError, Capture, Engine, Gap, Selection, ToolKind, View, hookimpl, terminal_lines
from capsule_plugins.insight import books
from capsule_plugins.insight.books import Entry
from capsule_plugins.insight.scratch import scratch_engine
from capsule_plugins.insight.side_by_side import Pair, align, draw
from capsule_plugins.insight.totals import day_of, table

_LARGEST_BYTES = 8 * 2**20
_TOOLS: dict[str, ToolKind] = {"read": "read", "search": "search", "list": "list", "other": "other"}


class Explanation(NamedTuple):
    entry: Entry
    gaps: list[Gap]
    pairs: list[Pair]
    note: str

    def text(self, width: int, *, wrap: bool, colour: bool) -> str:
        entry = self.entry
        status = "" if entry.exit_code is None else f", exit {entry.exit_code}"
        heading = (
            f"{entry.capsule_id}: {entry.program or 'output'}{status}, {day_of(entry.time)}, {entry.bytes:,} bytes.\n"
            f"Shortened by {entry.profile}: {entry.shown:,} tokens in place of {entry.baseline:,}."
        )
        rules = table(("rule", "lines hidden"), self._hidden_by_rule().most_common()) if self.gaps else ""
        columns = draw(self.pairs, width, wrap=wrap, colour=colour) if self.pairs else ""
        return "\n\n".join(filter(None, [heading, rules or "No line was hidden.", columns, self.note]))

    def data(self) -> dict[str, Any]:
        gaps = [gap._asdict() for gap in self.gaps]
        return {**self.entry._asdict(), "gaps": gaps, "hidden_by_rule": dict(self._hidden_by_rule())}

    def _hidden_by_rule(self) -> collections.Counter[str]:
        counts: collections.Counter[str] = collections.Counter()
        for gap in self.gaps:
            counts[gap.rule] += gap.last - gap.first + 1
        return counts


def explain(capsule_id: str, engine: Engine, *, full: bool) -> Explanation:
    original = b""
    for chunk in engine.chunks(capsule_id):
        if len(original := original + chunk) > _LARGEST_BYTES:
            break
    if (recorded := books.latest_view(capsule_id, engine)) is None:
        raise CapsuleError(
            f"The accounts hold no view of {capsule_id}: it was stored whole, or its entry is old or purged. "
            f"`capsule expand {capsule_id}` gives the original."
        )
    entry, gaps = recorded
    if len(original) > _LARGEST_BYTES:
        return Explanation(entry, gaps, [], "It is too large to lay out. --json lists the gaps, for `capsule expand`.")
    view, is_same = _redraw(original, entry, gaps, engine)
    pairs = align(terminal_lines(original.decode(errors="replace")), terminal_lines(view.text), gaps, full=full)
    note = "The view was drawn again from its record, and may differ in layout from the one that was sent."
    return Explanation(entry, gaps, pairs, "" if is_same else note)


class _RecordedGaps:
    """A filter that hides what was hidden then."""

    def __init__(self) -> None:
        self.gaps: list[Gap] | None = None

    @hookimpl(tryfirst=True)
    def capsule_filter(self, capture: Capture) -> tuple[str, Selection] | None:
        if self.gaps is None:
            return None
        rules = {number: gap.rule for gap in self.gaps for number in range(gap.first, gap.last + 1)}
        return "recorded", Selection(hidden={at: rules[n] for at, n in enumerate(capture.numbers) if n in rules})

    @hookimpl(tryfirst=True)
    def capsule_gate(self) -> bool:
        return True


def _redraw(original: bytes, entry: Entry, gaps: list[Gap], engine: Engine) -> tuple[View, bool]:
    """Only the program's name is on record, so try the ways in which it may have been called."""
    recorded, tool, attempts = _RecordedGaps(), _TOOLS.get(entry.program, "shell"), []
    with scratch_engine(engine, recorded, CAPSULE_OUTPUT_PASSTHROUGH_CHARS="0") as scratch:
        for recorded.gaps, profile in ((None, entry.profile), (gaps, "auto")):
            for options in ("", " -n", " grep -n") if entry.program == "git" else ("", " -n"):
                command = entry.program + options if tool == "shell" else ""
                view = scratch.reduce(
                    original, command=command, exit_code=entry.exit_code, tool=tool, profile=profile, record=False
                )
                drawn = view.receipt.gaps if view.receipt else ()
                other_gaps = len({gap[:2] for gap in drawn} ^ {gap[:2] for gap in gaps})
                distance = (other_gaps, abs(scratch.count_tokens(view.text) - entry.shown))
                if distance <= (0, 5):  # The gate counts a view with a stand-in for its id.
                    return view, True
                attempts.append((distance, view))
    return min(attempts, key=lambda attempt: attempt[0])[1], False
