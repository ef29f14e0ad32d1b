"""Cut a text into passages that end at headings and paragraphs, and know their lines."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_ATX = re.compile(r"(#{1,6}) +(\S.*)")
_UNDERLINE = re.compile(r"([=\-~^*\"+#])\1{2,}\s*")
_FENCE = re.compile(r" *(`{3,}|~{3,})([^`]*)")
_HEADING_CHARS = 120


class Heading(NamedTuple):
    line: int
    level: int
    text: str


class Chunk(NamedTuple):
    first_line: int
    heading: str
    """The headings that it stands under."""
    code: bool
    text: str
    partial: bool = False
    """It is a piece of one long line."""


def lines_of(text: str) -> list[str]:
    """Split as `expand` does, at line feeds alone, so that the numbers agree."""
    return text.replace("\r\n", "\n").removesuffix("\n").split("\n")


def outline(lines: list[str]) -> tuple[list[Heading], set[int]]:
    """Find the headings of Markdown or reStructuredText, and the numbers of the lines in code fences."""
    headings: list[Heading] = []
    fenced: set[int] = set()
    underlines: list[str] = []
    fence, before = "", ""
    for number, line in enumerate(lines, 1):
        mark = _FENCE.fullmatch(line)
        if fence:
            fenced.add(number)
            if mark and mark[1].startswith(fence) and not mark[2].strip():
                fence = ""
            line = ""
        elif before[:1].strip() and _UNDERLINE.fullmatch(line) and len(line) >= len(before.rstrip()) > 3:
            if line[0] not in underlines:
                underlines.append(line[0])
            headings.append(Heading(number - 1, underlines.index(line[0]) + 1, before.rstrip()[:_HEADING_CHARS]))
            line = ""
        elif mark and (mark[1][0] == "`" or len(mark[1]) == 3):
            fence = mark[1]
            fenced.add(number)
        elif hashes := _ATX.fullmatch(line):
            headings.append(Heading(number, len(hashes[1]), hashes[2].rstrip()[:_HEADING_CHARS]))
            line = ""
        before = line
    return headings, fenced


def title_of(text: str) -> str:
    """Give the first heading of a prose text, if it has one near its start."""
    return next((heading.text for heading in outline(lines_of(text[:4000]))[0]), "")


def split(text: str, size: int, *, prose: bool) -> Iterator[Chunk]:
    """Give passages of at most *size* characters that cover every line that is not blank."""
    lines = lines_of(text)
    headings, fenced = outline(lines) if prose else ([], set())
    starts = {heading.line: heading for heading in headings}
    above: list[Heading] = []
    first, length = 1, 0

    def passage(end: int) -> Iterator[Chunk]:
        if (body := "\n".join(lines[first - 1 : end - 1])).strip():
            code = not prose or not fenced.isdisjoint(range(first, end))
            yield Chunk(first, " > ".join(heading.text for heading in above), code, body)

    for number, line in enumerate(lines, 1):
        paragraph = length > size * 0.6 and not lines[number - 2].strip() and number - 1 not in fenced
        if number in starts or paragraph or length + len(line) > size:
            yield from passage(number)
            first, length = number, 0
        if heading := starts.get(number):
            above = [*(each for each in above if each.level < heading.level), heading]
        length += len(line) + 1
        if len(line) > size:
            path = " > ".join(each.text for each in above)
            for piece in _pieces(line, size):
                yield Chunk(number, path, not prose or number in fenced, piece, partial=True)
            first, length = number + 1, 0
    yield from passage(len(lines) + 1)


def _pieces(line: str, size: int) -> Iterator[str]:
    at = 0
    while at < len(line):
        end = at + size
        if end < len(line):
            end = max(line.rfind(gap, at + size // 2, end) for gap in " ,;。") + 1 or end
        yield line[at:end]
        at = end
