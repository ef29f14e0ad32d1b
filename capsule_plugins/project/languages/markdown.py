"""Markdown, whose symbols are its sections."""

import itertools
import re
from collections.abc import Iterator

from capsule_plugins.project.language import Language, Outline, Symbol

_FRONT_MATTER = re.compile(r"\A---\n.*?^---$", re.DOTALL | re.MULTILINE)


def _headings(lines: list[str]) -> Iterator[tuple[int, int, str]]:
    """Give (line, level, title)."""
    from markdown_it import MarkdownIt

    # To the parser a lone CR would end a line, and front matter would be a heading.
    text = _FRONT_MATTER.sub(lambda found: "\n" * found[0].count("\n"), "\n".join(lines).replace("\r", " "))
    for token, content in itertools.pairwise(MarkdownIt().disable("inline").parse(text)):
        if token.type == "heading_open" and token.level == 0 and token.map:
            yield token.map[0] + 1, int(token.tag[1]), " ".join(content.content.split())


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
