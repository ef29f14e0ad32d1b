"""A view holds output, so it is never stored. Draw it again from its original and its entry in the accounts."""

import functools
import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from capsule_core import Capture, Engine, Gap, HostLimits, Reader, Selection, ToolKind, View, hookimpl
from capsule_plugins.usage.database import MOST_GAPS, SHOWN_EARLIER, Entry
from capsule_plugins.usage.scratch import scratch_engine

_TOOLS: dict[str, ToolKind] = {"read": "read", "search": "search", "list": "list", "other": "other"}
_READER = Reader("explain")


class Redrawn(NamedTuple):
    text: str
    gaps: list[Gap]
    is_faithful: bool
    """It has the recorded gaps and the recorded number of tokens."""


class _Guess(NamedTuple):
    """One way in which the view may have come about. Of a command, only the program's name is on record."""

    profile: str | None
    """`None` hides the recorded gaps, whatever rule or size limit made them."""
    arguments: str
    reading: Literal["no reader", "reader", "knows anchors", "ends only"]


def redraw(original: bytes, entry: Entry, gaps: list[Gap], engine: Engine) -> Redrawn:
    """Give the first faithful drawing, or else the nearest."""
    forced, attempts = _ForcedGaps(), []
    with scratch_engine(engine, forced, CAPSULE_OUTPUT_PASSTHROUGH_CHARS="0") as scratch:
        for guess in _guesses(entry, gaps):
            forced.gaps = None if guess.profile else gaps
            view = _draw(original, entry, gaps, guess, scratch)
            if view.receipt and view.shortened:
                drawn = list(view.receipt.gaps)
                distance = (_count_differing(gaps, drawn), abs(Entry.of(view.receipt).shown - entry.shown))
                if distance == (0, 0):
                    return Redrawn(view.text, drawn, True)
                attempts.append((distance, view.text))
    return Redrawn(min(attempts)[1] if attempts else "", gaps, False)


def _guesses(entry: Entry, gaps: list[Gap]) -> Iterator[_Guess]:
    arguments: tuple[str, ...] = ("",) if entry.program in _TOOLS else ("", " file", " -n file")
    if entry.program == "git":
        arguments = ("", " diff", " grep -n")
    refers = any(gap.rule == SHOWN_EARLIER for gap in gaps)
    for profile, each in itertools.product(("auto", entry.profile, None), arguments):
        yield _Guess(profile, each, "reader")
        yield _Guess(profile, each, "knows anchors" if refers else "no reader")
        if refers and entry.program == "read":
            yield _Guess(profile, each, "ends only")


def _draw(original: bytes, entry: Entry, gaps: list[Gap], guess: _Guess, scratch: Engine) -> View:
    tool = _TOOLS.get(entry.program, "shell")
    reduce = functools.partial(
        scratch.reduce,
        command=entry.program + guess.arguments if tool == "shell" else "",
        path="file" if tool == "read" else "",
        tool=tool,
        exit_code=entry.exit_code,
        profile=guess.profile or "auto",
        cwd=Path(entry.folder) if entry.folder and guess.profile else None,
        reader=None if guess.reading == "no reader" else _READER,
    )
    scratch.forget(_READER)
    if guess.profile and (earlier := [gap for gap in gaps if gap.rule == SHOWN_EARLIER]):
        reduce(_earlier_output(original, earlier, anchors=guess.reading == "knows anchors"))
    host = HostLimits(entry.host, ends_only=guess.reading == "ends only")
    return reduce(original, host=host, record=False)


def _earlier_output(original: bytes, gaps: list[Gap], *, anchors: bool) -> bytes:
    """Make up what the reader had: the lines of *gaps* in their places, and with *anchors* the line before each."""
    known = {number for gap in gaps for number in range(gap.first - anchors, gap.last + 1)}
    lines = enumerate(original.removesuffix(b"\n").split(b"\n"), 1)
    return b"".join(line + (b"\n" if number in known else b" (changed since)\n") for number, line in lines)


def _count_differing(recorded: list[Gap], drawn: list[Gap]) -> int:
    ours, theirs = {gap[:2] for gap in recorded}, {gap[:2] for gap in drawn}
    return len(ours ^ theirs if len(recorded) < MOST_GAPS else ours - theirs)


class _ForcedGaps:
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
