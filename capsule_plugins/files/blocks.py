"""Read the text of an `edit`: paths, each followed by SEARCH/REPLACE blocks."""

import re
from typing import NamedTuple

from capsule_core import PayloadError

MOST_BLOCKS = 5_000
_OPENING = re.compile(r"(<{5,}) ?SEARCH", re.IGNORECASE)
_MARKER = re.compile(r"<{3,} *SEARCH|={5,}|>{3,} *REPLACE", re.IGNORECASE)
_FENCE = re.compile(r"`{3,}[\w+-]*")
_FORMAT = (
    "Write a path on its own line, then these lines: "
    "<<<<<<< SEARCH, the old text, =======, the new text, >>>>>>> REPLACE."
)


class Block(NamedTuple):
    """Lines to find in a file, and those to put in their place. None has a line ending."""

    number: int
    """Its place in the whole text, from 1."""
    path: str
    old: list[str]
    new: list[str]


def parse(text: str, path: str | None = None) -> list[Block]:
    """Give the blocks, or refuse a text that can be read in more than one way. *path* is that of the first ones."""
    lines = re.split(r"\r?\n" if "\n" in text else "\r", text.removeprefix("\ufeff"))
    blocks: list[Block] = []
    unused = at = 0
    while at < len(lines):
        line, at = lines[at], at + 1
        if opening := _OPENING.fullmatch(line.rstrip()):
            if not path:
                raise PayloadError(f"The block at line {at} has no path above it. {_FORMAT}")
            if len(blocks) == MOST_BLOCKS:
                raise PayloadError(f"An edit takes at most {MOST_BLOCKS:,} blocks. Send them in parts.")
            divider, end = _markers(lines, at, len(opening[1]))
            blocks.append(Block(len(blocks) + 1, path, lines[at:divider], lines[divider + 1 : end]))
            unused, at = 0, end + 1
        elif _MARKER.fullmatch(line.strip()):
            cause = "is indented" if line[0].isspace() else "stands outside a block"
            raise PayloadError(f"The marker at line {at} {cause}. {_FORMAT} {_longer(lines)}")
        elif line.strip() and not _FENCE.fullmatch(line.strip()):
            if unused:
                break
            path, unused = _path_in(line, at), at
    if unused:
        raise PayloadError(f"Line {unused}, {lines[unused - 1][:80]!r}, has no block after it. {_FORMAT}")
    if not blocks:
        raise PayloadError(f"The text has no block. {_FORMAT}")
    return blocks


def _path_in(line: str, number: int) -> str:
    path = line.strip()
    if path.endswith(":") or path.startswith(("# ", "*** ", "--- ")) or "\0" in path:
        raise PayloadError(f"Line {number}, {path[:80]!r}, is not a bare path. {_FORMAT}")
    return path[1:-1] if len(path) > 2 and path[0] == path[-1] and path[0] in "`\"'" else path


def _markers(lines: list[str], start: int, width: int) -> tuple[int, int]:
    """Give the indexes of a block's divider and its end. Only markers as long as its first one count."""
    opening, divider, closing = "<" * width + "SEARCH", "=" * width, ">" * width + "REPLACE"
    dividers, about = [], f"The block at line {start}"
    for at in range(start, len(lines)):
        line = lines[at].rstrip()
        marker = line[:width] + line[width:].removeprefix(" ").upper()
        if marker == divider:
            dividers.append(at)
        elif marker == opening:
            raise PayloadError(
                f"{about} has no {'>' * width} REPLACE before the SEARCH at line {at + 1}. {_longer(lines)}"
            )
        elif marker == closing:
            if len(dividers) == 1:
                return dividers[0], at
            if not dividers:
                raise PayloadError(f"{about} has no line {divider} between the old text and the new.")
            places = ", ".join(str(each + 1) for each in dividers[:6])
            raise PayloadError(f"{about} has {divider} at lines {places}, and any could divide it. {_longer(lines)}")
    raise PayloadError(f"{about} does not end in a line {'>' * width} REPLACE. Its markers must be equally long.")


def _longer(lines: list[str]) -> str:
    taken = {len(found[0]) for line in lines if (found := re.match(r"<+|=+|>+", line))}
    width = next(each for each in range(9, 10 + len(taken)) if each not in taken)
    return (
        f"If the text has marker lines of its own, use {'<' * width} SEARCH, {'=' * width} and {'>' * width} REPLACE."
    )
