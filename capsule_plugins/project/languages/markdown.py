import re
from collections.abc import Iterator

from capsule_plugins.project.language import Language, Outline, Symbol

_FENCE = re.compile(r" {0,3}(`{3,}(?!.*`)|~{3,})")
_HEADING = re.compile(r" {0,3}(#{1,6})[ \t]+(.*)")
_UNDERLINE = re.compile(r" {0,3}(?:=+|-{2,})")


def _headings(lines: list[str]) -> Iterator[tuple[int, int, str]]:
    """Give (line, level, title), leaving out fenced code and front matter."""
    fence, above = "", ""
    front_matter = lines.index("---", 1) + 1 if lines[0] == "---" and "---" in lines[1:] else 0
    for number, line in enumerate(lines[front_matter:], front_matter + 1):
        title, above = above, ""
        if fence:
            fence = "" if line.lstrip().startswith(fence) and not line.strip(fence[0] + " ") else fence
        elif match := _FENCE.match(line):
            fence = match[1]
        elif match := _HEADING.match(line):
            yield number, len(match[1]), match[2].rstrip("# ")
        elif title and _UNDERLINE.fullmatch(line):
            yield number - 1, 1 if "=" in line else 2, title
        elif not line.startswith((" ", "\t", "-", "*", ">", "|")):
            above = line


def _outline(source: bytes) -> Outline:
    lines = [line.rstrip() for line in source.decode(errors="replace").split("\n")]
    symbols: list[Symbol] = []
    open_sections: list[tuple[int, int]] = []
    for first, level, title in [*_headings(lines), (len(lines) + 1, 0, "")]:
        last = first - 1
        while last > 1 and not lines[last - 1]:
            last -= 1
        while open_sections and open_sections[-1][0] >= level:
            place = open_sections.pop()[1]
            symbols[place] = symbols[place]._replace(last=last)
        if title:
            open_sections.append((level, len(symbols)))
            symbols.append(Symbol(title[:120], "section", first, first, first))
    return Outline(symbols)


MARKDOWN = Language("markdown", (".md", ".markdown", ".mdx"), _outline, is_prose=True)
