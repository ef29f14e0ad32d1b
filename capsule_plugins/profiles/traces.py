"""The rule for stack traces."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from capsule_core.rules import Draft, pattern
from capsule_plugins.profiles.lines import indent_of, is_library, may_hold, without_times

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
# A frame's number, and the arguments that a debugger shows.
_VARYING = pattern(r"^ *+#\d+|\(\w++=[^()]*+\)")
_FEW_FRAMES = 5


class _Frame(NamedTuple):
    lines: range
    text: str
    library: bool


def apply(draft: Draft) -> None:
    """Hide the frames of libraries, recursion, and traces that were shown already."""
    if not may_hold(draft, _CUES):
        return
    seen: set[tuple[str, ...]] = set()
    for frames, innermost in _traces(draft):
        key = tuple(frame.text for frame in frames)
        if key in seen:
            if len(frames) > 1:
                draft.hide((index for frame in frames for index in frame.lines), "frames shown above")
            continue
        seen.add(key)
        times: Counter[str] = Counter()
        # An installed program has no frames but a library's, and then those near the error are the ones to read.
        nearest = frames[-_FEW_FRAMES:] if innermost is frames[-1] else frames[:_FEW_FRAMES]
        own = nearest if all(frame.library for frame in frames) else []
        for frame in frames:
            times[frame.text] += 1
            if frame is innermost:
                draft.keep(frame.lines, essential=True)
            elif times[frame.text] > 2:
                draft.hide(frame.lines, "recursion")
            elif frame.library and frame not in own:
                draft.hide(frame.lines, "library frames")
            else:
                draft.keep(frame.lines)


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
        text = without_times(_VARYING.sub("", "\n".join(lines[index:end])))
        frames.append(_Frame(range(start, end), text, library))
    if frames:
        yield frames, frames[-1 if innermost_last else 0]
