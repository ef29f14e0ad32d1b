"""Write HTML as Markdown in few tokens: no padding, wrapping, italics, link titles or repeated links."""

import re
from collections.abc import Iterator
from urllib.parse import urljoin

import lxml.etree
import lxml.html
from lxml.html import HtmlElement

from capsule_plugins.knowledge.web.boilerplate import is_code_block, strip_boilerplate, strip_unseen

_BLOCKS = frozenset(
    """address article aside body caption center details dialog div dl fieldset figcaption figure footer form
    header hr legend main nav p section summary tbody td tfoot th thead tr""".split()
)
_HEADINGS = ("h1", "h2", "h3", "h4", "h5", "h6")
_CODE = ("code", "tt", "kbd", "samp")
_AROUND = {"del": ("~~", "~~"), "s": ("~~", "~~"), "sup": ("^", ""), "sub": ("_", ""), "q": ('"', '"')}
_SPACE = re.compile(r"[ \t\r\n\f\xa0]+")
_LANGUAGE = re.compile(r"\b(?:language|lang|highlight(?:-source)?)-(?!default|none|text\b)([\w+#-]{1,20})")
_LOOKS_LIKE_MARKUP = re.compile(r"(?m)^(?=#{1,6} |```|~~~)")
_DEEPEST_INDENT = 16
_WIDEST_SPAN = 50

Steps = Iterator[HtmlElement]
"""Writing an element yields each child to be written in its place, so that deep pages need no recursion."""


def to_markdown(html: str, url: str = "") -> str | None:
    """Give the page's content, or `None` if it cannot be parsed in full. Relative links stay relative."""
    parser = lxml.html.HTMLParser(encoding="utf-8", huge_tree=True, remove_comments=True, remove_pis=True)
    try:
        # Browsers show what follows these end tags, and libxml2 may not.
        page = lxml.html.document_fromstring(re.sub(r"(?i)</(?:body|html)>", "", html).encode(), parser)
        if parser.error_log.filter_from_fatals():
            return None
        title = _SPACE.sub(" ", page.findtext("head/title") or "").strip()
        base = next((urljoin(url, href) for href in page.xpath("head/base/@href")), "")
        strip_unseen(page)
        strip_boilerplate(page)
    except (lxml.etree.LxmlError, ValueError):
        return None
    text = _Writer(base).write(page)
    return f"# {title}\n\n{text}" if text and title and next(page.iter("h1", "h2"), None) is None else text


def _code_text(block: HtmlElement) -> str:
    pieces: list[str] = []
    by_lines = block.tag == "div"
    for event, element in lxml.etree.iterwalk(block, events=("start", "end")):
        if event == "start":
            pieces.append("" if by_lines and element is block else element.text or "")
        elif element is not block:
            ended = next((piece for piece in reversed(pieces[-8:]) if piece), "").endswith("\n")
            tail = "" if by_lines and element.getparent() is block else element.tail or ""
            is_line = element.tag == "div" and not tail.startswith("\n") and (by_lines or not ended)
            pieces += ["\n" if element.tag == "br" or is_line else "", tail]
    return "".join(pieces).strip("\n").rstrip()


def _ticks(code: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", code))])


def _span(cell: HtmlElement, name: str) -> int:
    value = cell.get(name, "").strip()
    return max(1, min(int(value[:6]), _WIDEST_SPAN)) if value.isdecimal() else 1


class _Writer:
    def __init__(self, base: str) -> None:
        self._base = base
        self._blocks: list[str] = []
        """Finished blocks, each with the line breaks that come before it."""
        self._line: list[str] = []
        self._indent = ""
        self._marker = ""
        """What starts the next block, in place of the indent."""
        self._tight = False
        self._level = 0
        self._linked: set[tuple[str, str]] = set()
        self._in_code = False

    def write(self, page: HtmlElement) -> str:
        stack = [self._element(page)]
        while stack:
            if (child := next(stack[-1], None)) is None:
                stack.pop()
            else:
                stack.append(self._element(child))
        self._flush()
        return "".join(self._blocks).strip("\n")

    def _element(self, element: HtmlElement) -> Steps:
        tag = element.tag
        if is_code_block(element):
            self._code_block(element)
        elif tag == "br":
            self._line.append("\n")
        elif tag == "img":
            self._image(element)
        elif tag == "math" and (formula := element.get("alttext") or element.findtext(".//annotation")):
            self._line.append(f"${_SPACE.sub(' ', formula)}$")
        elif tag in _HEADINGS or (tag == "dt" and element.get("id")):
            yield from self._heading(element)
        elif tag in ("ul", "ol", "menu"):
            yield from self._list(element)
        elif tag in ("li", "blockquote", "dt", "dd"):
            yield from self._item(element, {"li": "- ", "blockquote": "> "}.get(tag, ""))
        elif tag == "table" and _is_grid(element):
            yield from self._table(element)
        elif tag in _BLOCKS or tag == "table":
            self._flush()
            yield from self._content(element)
            self._flush()
        elif tag == "a" or tag in _AROUND or (tag in _CODE and not self._in_code):
            yield from self._inline(element)
        else:
            yield from self._content(element)
            if tag in ("button", "label"):
                self._line.append(" ")

    def _content(self, element: HtmlElement) -> Steps:
        self._line.append(_SPACE.sub(" ", element.text or ""))
        for child in element:
            yield child
            self._line.append(_SPACE.sub(" ", child.tail or ""))

    def _flush(self, prefix: str = "") -> None:
        lines = [re.sub(" {2,}", " ", line).strip() for line in "".join(self._line).split("\n")]
        self._line = []
        if text := (" " if prefix else "\n").join(filter(None, lines)):
            text = prefix + text if prefix else _LOOKS_LIKE_MARKUP.sub(r"\\", text)
            self._emit((self._marker or self._indent) + text.replace("\n", f"\n{self._indent}"))

    def _emit(self, block: str) -> None:
        self._blocks.append(("\n" if self._tight else "\n\n") + block)
        self._marker, self._tight = "", False

    def _inline(self, element: HtmlElement) -> Steps:
        line, start, in_code = self._line, len(self._line), self._in_code
        self._in_code = in_code or element.tag in _CODE
        yield from self._content(element)
        self._in_code = in_code
        href = self._address(element.get("href", "")) if element.tag == "a" else ""
        if self._line is not line:
            # It held blocks, as a card does, so the address follows them.
            self._line.append(f" <{href}>" if href else "")
            self._tight = self._tight or bool(href)
            return
        whole = "".join(line[start:])
        if not (text := whole.strip()):
            return
        if element.tag in _CODE and "](" not in text:
            ticks, gap = _ticks(text, 1), " " if "`" in text else ""
            text = f"{ticks}{gap}{text}{gap}{ticks}"
        elif element.tag in _AROUND:
            text = text.join(_AROUND[element.tag])
        elif href and href.removeprefix("mailto:") != text and (text, href) not in self._linked:
            self._linked.add((text, href))
            text = f"[{text}]({href})"
        line[start:] = [" " if whole[0].isspace() else "", text, " " if whole[-1].isspace() else ""]

    def _address(self, href: str) -> str:
        href = re.sub(r"[\t\r\n]", "", href.strip())
        if not href or href.lower().startswith(("#", "javascript:", "data:")):
            return ""
        try:
            href = (urljoin(self._base, href) if self._base else href).replace(" ", "%20")
        except ValueError:
            return ""
        return href if href.count("(") == href.count(")") else href.replace("(", "%28").replace(")", "%29")

    def _image(self, image: HtmlElement) -> None:
        alt, source = _SPACE.sub(" ", image.get("alt", "")).strip(), self._address(image.get("src", ""))
        if next(image.iterancestors("a"), None) is not None or not source:
            self._line.append(alt)
        elif alt or image.get("alt") is None:
            self._line.append(f"![{alt}]({source})")

    def _heading(self, element: HtmlElement) -> Steps:
        """Write a heading. A term that can be linked to, such as a function's signature, is one too."""
        self._flush()
        if element.tag == "dt":
            level = min(6, self._level + sum(1 for _ in element.iterancestors("dl")))
        else:
            level = self._level = _HEADINGS.index(str(element.tag)) + 1
        first = len(self._blocks)
        yield from self._content(element)
        if len(self._blocks) > first and "```" not in self._blocks[first]:
            self._blocks[first] = f"\n\n{'#' * level} {self._blocks[first].lstrip()}"
        self._flush("#" * max(1, level) + " ")
        self._tight = True

    def _list(self, element: HtmlElement) -> Steps:
        self._flush()
        start = element.get("start", "")
        number = int(start[:9]) if start.isdecimal() else 1
        self._line.append(_SPACE.sub(" ", element.text or ""))
        self._tight = self._tight or bool(self._indent)
        for child in element:
            if child.tag == "li":
                yield from self._item(child, f"{number}. " if element.tag == "ol" else "- ")
                number, self._tight = number + 1, True
            else:
                yield child
            self._line.append(_SPACE.sub(" ", child.tail or ""))
        self._flush()
        self._tight = False

    def _item(self, element: HtmlElement, marker: str) -> Steps:
        self._flush()
        indent = self._indent
        self._marker = (self._marker or indent) + marker
        self._indent = (indent + (marker if marker == "> " else " " * len(marker)))[:_DEEPEST_INDENT]
        yield from self._content(element)
        self._flush()
        self._indent, self._marker, self._tight = indent, "", element.tag == "dt"

    def _code_block(self, block: HtmlElement) -> None:
        """Write a fenced block, never indented, so that the code can be copied as it stands."""
        self._flush()
        if not (code := _code_text(block)):
            return
        if self._marker.strip():
            self._emit(self._marker.rstrip())
        near = [*block[:1], block, *block.xpath("ancestor::*[position() < 3]")]
        language = _LANGUAGE.search(" ".join(each.get("class", "") for each in near))
        fence, self._tight = _ticks(code, 3), True
        self._emit(f"{fence}{language[1] if language else ''}\n{code}\n{fence}")

    def _table(self, table: HtmlElement) -> Steps:
        self._flush()
        yield from table.findall("caption")
        lines: list[str] = []
        covered: dict[int, int] = {}
        """For each column, the last row that a cell from above reaches."""
        for number, row in enumerate(table.iter("tr")):
            cells: list[str] = []
            for cell in row.iterchildren("td", "th"):
                while covered.get(len(cells), -1) >= number:
                    cells.append("")
                outer = self._blocks, self._indent, self._marker, self._tight
                self._blocks, self._indent, self._marker = [], "", ""
                yield cell
                text = "".join(map(_in_cell, self._blocks)).strip(" ")
                self._blocks, self._indent, self._marker, self._tight = outer
                for place in range(_span(cell, "colspan")):
                    covered[len(cells)] = number + _span(cell, "rowspan") - 1
                    cells.append("" if place else text)
            if any(cells):
                lines.append(f"|{'|'.join(cells)}|")
                lines += ["|-" * len(cells) + "|"] if len(lines) == 1 else []
        if lines:
            self._emit("\n".join(lines))


def _is_grid(table: HtmlElement) -> bool:
    """Say whether a table holds data in rows and cells, and does not just lay the page out."""
    cells = table.xpath(
        "tr/*[self::td or self::th] | *[self::thead or self::tbody or self::tfoot]/tr/*[self::td or self::th]"
    )
    if len(cells) < 2 or next(table.iterdescendants("table", "h1", "h2"), None) is not None:
        return False
    inside = "".join(each.text_content() for each in (*table.findall("caption"), *cells))
    return len("".join(inside.split())) == len("".join(table.text_content().split()))


def _in_cell(block: str) -> str:
    """Fit a block into a table's cell. A code block breaks the row, as on one line it would be other code."""
    block = block.strip("\n")
    return f"\n{block}\n" if block.startswith("```") else block.replace("\n", " ").replace("|", "\\|") + " "
