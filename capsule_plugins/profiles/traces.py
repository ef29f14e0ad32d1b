"""The rule for stack traces."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from capsule_core.rules import Draft, pattern
from capsule_plugins.profiles.lines import indent_of, is_library, may_hold

_CUES = ('File "', "  at ", "\tat ", "goroutine ", ":in ", "#1 ", "(node:", " ❯ ")
_FRAME = pattern(
    r"""(?P<python>[\s|]*+File\ ".*",\ line\ \d)
      | \s++(?:at\ \S.*(?:\)|\d)(?:\ \{|\ ~?\[.*)?$         # JavaScript, the JVM, .NET
             | (?:from|\#)\ \S+:\d+:in\                     # Ruby
             | (?:❯\ )?(?:\S+\ \()?(?:node:|file:|/)\S+:\d+:\d+\)?$   # node's TAP
             | (?P<rust>\d+:\ +(?:0x\w+\ -\ )?[\w<])
             | \#\d+\ +0x)                                  # sanitizers
      | \#\d+\ +(?:0x|/)                                    # gdb, PHP
      | (?P<go>\t\S+\.(?:go|s):\d+)
    """,
    re.VERBOSE,
)
_RUST_RUNTIME = pattern(r"\s+\d+: +(?:0x\w+ - )?<?(?:std|core|alloc|test|tokio|rust_begin|__rust|__libc)")
_FEW_FRAMES = 5


class _Frame(NamedTuple):
    lines: range
    library: bool


def apply(draft: Draft) -> None:
    """Hide the frames of libraries, but for the one in which the error arose."""
    if not may_hold(draft, _CUES):
        return
    for frames, innermost in _traces(draft):
        draft.keep(innermost.lines, essential=True)
        # An installed program has no frames but a library's, and then those near the error are the ones to read.
        if all(frame.library for frame in frames):
            nearest = frames[-_FEW_FRAMES:] if innermost is frames[-1] else frames[:_FEW_FRAMES]
            draft.keep(index for frame in nearest for index in frame.lines)
        draft.hide((index for frame in frames if frame.library for index in frame.lines), "library frames")


def _traces(draft: Draft) -> Iterator[tuple[list[_Frame], _Frame]]:
    """Give each unbroken run of frames, with the frame in which the error arose."""
    lines = draft.lines
    frames: list[_Frame] = []
    innermost_last = False
    has_rust = "stack backtrace:" in draft.text
    for index, line in draft.open_lines():
        if (frames and index < frames[-1].lines.stop) or not (match := _FRAME.match(line)):
            continue
        start, end = index, index + 1
        library = is_library(line)
        if match["python"]:
            depth = indent_of(line.replace("|", " "))
            while end < len(lines) and end - start < 12 and indent_of(lines[end].replace("|", " ")) > depth:
                end += 1
        elif match["rust"]:
            if not has_rust:
                continue
            if end < len(lines) and lines[end].lstrip().startswith("at "):
                end += 1
            library = bool(_RUST_RUNTIME.match(line)) or is_library(lines[end - 1])
        elif match["go"] and index and (lines[index - 1].endswith(")") or lines[index - 1].startswith("created by")):
            start -= 1
        if frames and start != frames[-1].lines.stop:
            yield frames, frames[-1 if innermost_last else 0]
            frames = []
        innermost_last = bool(match["python"])
        frames.append(_Frame(range(start, end), library))
    if frames:
        yield frames, frames[-1 if innermost_last else 0]
