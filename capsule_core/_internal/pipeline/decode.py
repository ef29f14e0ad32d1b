"""Read a tool's output as lines, and work out what the host would have delivered of it."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, NamedTuple

import attrs

from capsule_core._internal.pipeline.sample import WHOLE_UP_TO_BYTES, take_sample
from capsule_core._internal.store.base import Content, chunks_of
from capsule_core._internal.text import mixed_lines, source_lines, terminal_lines

if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

    from capsule_core._internal.capture import Capture
    from capsule_core._internal.view import HostLimits


class Intake(NamedTuple):
    capture: Capture
    """With its lines."""
    text: str
    size: int
    sampled: bool
    """`text` is only a sample of the output."""


class Baseline(NamedTuple):
    """What the model would get without Capsule."""

    tokens: int
    cut_text: str | None
    """What the host leaves of an output that it cuts."""


def take_in(content: Content, capture: Capture, *, is_excerpt: bool) -> Intake:
    """The lines of an excerpt begin with their numbers in the original."""
    size = len(content) if isinstance(content, bytes) else content.seek(0, os.SEEK_END)
    numbers: Sequence[int] = ()
    if sampled := size > WHOLE_UP_TO_BYTES:
        text, numbers = take_sample(content)
    else:
        text = b"".join(chunks_of(content)).decode(errors="replace")
    lines = _lines_of(text.removeprefix("\ufeff"), capture)
    if is_excerpt:
        numbers = [int(line.partition("\t")[0]) for line in lines]
    capture = attrs.evolve(capture, lines=lines, numbers=numbers[: len(lines)] or range(1, len(lines) + 1))
    return Intake(capture, text, size, sampled)


def _lines_of(text: str, capture: Capture) -> list[str]:
    """A carriage return that ends a line of source is part of it: an edit that lacks it does not apply."""
    if "other" not in capture.kinds:
        return source_lines(text, coloured=capture.tool == "shell")
    holds_source = capture.kinds != {"other"} or ("\r" in text and "@@ -" in text)
    return mixed_lines(text) if holds_source else terminal_lines(text)


def baseline_of(content: Content, intake: Intake, host: HostLimits, count_tokens: Callable[[str], int]) -> Baseline:
    text = intake.text
    if host.cut:
        # A sample of long lines can be short enough to pass a cut that the output itself would not.
        offered = next(chunks_of(content)).decode(errors="replace") + text if intake.sampled else text
        if (delivered := host.cut(offered)) != offered:
            return Baseline(count_tokens(delivered), delivered)
    tokens = count_tokens(text)
    return Baseline(tokens * intake.size // len(text.encode()) if intake.sampled else tokens, None)
