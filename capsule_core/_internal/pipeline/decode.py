"""Read a tool's output as lines."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, NamedTuple

import attrs

from capsule_core._internal.pipeline.sample import WHOLE_UP_TO_BYTES, take_sample
from capsule_core._internal.store.base import Content, chunks_of
from capsule_core._internal.text import mixed_lines, source_lines, terminal_lines

if TYPE_CHECKING:
    from collections.abc import Sequence

    from capsule_core._internal.capture import Capture


class Output(NamedTuple):
    """A tool's output, decoded."""

    content: Content
    capture: Capture
    """With its lines."""
    text: str
    size: int
    sampled: bool
    """`text` is only a sample of the output."""


def decode(content: Content, capture: Capture, *, is_excerpt: bool = False) -> Output:
    """Split an output into lines. The lines of an excerpt begin with their numbers in the original."""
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
    return Output(content, capture, text, size, sampled)


def _lines_of(text: str, capture: Capture) -> list[str]:
    """Split text. A line of source keeps its carriage return, since an edit that lacks it does not apply."""
    if "other" not in capture.kinds:
        return source_lines(text, coloured=capture.tool == "shell")
    holds_source = capture.kinds != {"other"} or ("\r" in text and "@@ -" in text)
    return mixed_lines(text) if holds_source else terminal_lines(text)
