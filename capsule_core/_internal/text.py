"""Split output into lines, without what was only meant for a terminal."""

import re

from capsule_core._internal.error_words import reports_error

ESCAPE = r"\x1b(?:\[[0-?]{0,60}[ -/]{0,4}[@-~]|\][^\x07\x1b\n]{0,2000}(?:\x07|\x1b\\)|[()][0-B]|[78=>M])"
_PROGRESS = r"\d ?%|\d/\d|\d(?:it|[kMG]i?B)\b"


def terminal_lines(text: str) -> list[str]:
    """Give the lines of *text* without colour, line ends or progress that was drawn over."""
    lines = source_lines(text)
    return [_last_frames(line) if "\r" in line else line for line in lines] if "\r" in text else lines


def mixed_lines(text: str) -> list[str]:
    """As `terminal_lines`, but a line that was not drawn over keeps the carriage return that ends it."""
    lines = source_lines(text)
    return [_last_frames(line) if "\r" in line[:-1] else line for line in lines] if "\r" in text else lines


def source_lines(text: str, *, coloured: bool = True) -> list[str]:
    """Give the lines of *text* verbatim, carriage returns included, apart from colour."""
    lines = (re.sub(ESCAPE, "", text) if coloured and "\x1b" in text else text).split("\n")
    return lines if lines[-1] else lines[:-1]


def _last_frames(line: str) -> str:
    """Drop each frame that is progress. Other text before a carriage return might be the message that matters."""
    frames = [frame for frame in line.split("\r") if frame.strip()]
    if len(frames) < 2:
        return frames[0] if frames else line.rstrip("\r")
    words = [re.sub(r"[\W\d]+", "", frame) for frame in frames]
    kept = [
        frame
        for frame, own, following in zip(frames, words, words[1:], strict=False)
        if own and own != following and (not re.search(_PROGRESS, frame) or reports_error(frame))
    ]
    return "\r".join([*kept, frames[-1]])
