"""Lay a report out as Markdown. Only the author's prose is markup, and it is quoted so as not to pose as ours."""

import base64
import os
import re
from pathlib import Path
from urllib.parse import quote

from markdown_it import MarkdownIt

from capsule_plugins.kit.formatting import printable
from capsule_plugins.research.reports.report import (
    NO_LICENSE,
    Block,
    Bullets,
    Code,
    Figure,
    Plot,
    Prose,
    Report,
    Table,
    TableFile,
)
from capsule_plugins.research.reports.tables import preview


def as_markdown(report: Report, folder: Path) -> str:
    """Give the whole report. Figures are linked from *folder*, where the text will be saved."""
    parts = [f"# {_escape(report.title)}", *map(_escape, report.citation.lines())]
    if not report.citation.license:
        parts.append(NO_LICENSE)
    parts.append(f"**Status: {_escape(report.headline)}**")
    if report.remarks:
        parts.append(_block(Bullets(report.remarks), folder))
    for title, blocks in report.sections():
        parts += [f"## {title}", *(_block(block, folder) for block in blocks)]
    return printable("\n\n".join(parts)) + "\n"


def _escape(text: str) -> str:
    """Put plain text on one line, and escape whatever Markdown would read as markup."""
    escaped = re.sub(r"[\\`*\[\]<>|&~]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(text.split()))
    return re.sub(r"^(\d*)([#+=-]|(?<=\d)[.)](?= ))", r"\1\\\2", escaped)


def _block(block: Block, folder: Path) -> str:
    match block:
        case Bullets(items, lead):
            return "\n".join([lead, "", *(f"- {_escape(item)}" for item in items)]).strip()
        case Table(header, rows):
            lines = [[*map(_escape, header)], ["---"] * len(header), *([*map(_escape, row)] for row in rows)]
            return "\n".join(f"| {' | '.join(line)} |" for line in lines)
        case Code(text):
            fence = "`" * max(3, *(len(run) + 1 for run in re.findall("`*", text)))
            return f"{fence}json\n{text}\n{fence}"
        case Prose(text):
            return _quoted(text)
        case Figure(name, path):
            link = _link(name, path, folder)
            return link if path.suffix.lower() == ".pdf" else f"!{link}"
        case Plot(name, svg):
            return f"![{_escape(name)}](data:image/svg+xml;base64,{base64.b64encode(svg.encode()).decode()})"
        case TableFile(name, path):
            rows, note = preview(path)
            caption = _link(name, path, folder) + (f" ({_escape(note)})" if note else "")
            return f"{caption}\n\n{_block(Table(rows[0], rows[1:]), folder)}" if rows else caption
    return _escape(block)


def _link(name: str, path: Path, folder: Path) -> str:
    return f"[{_escape(name)}]({quote(os.fsencode(Path(os.path.relpath(path, folder)).as_posix()))})"


def _quoted(text: str) -> str:
    """Make a block quote of the author's Markdown, with no raw HTML in it."""
    tokens = MarkdownIt("commonmark", {"html": False}).parse(text)
    fenced = {line for token in tokens if token.type == "fence" and token.map for line in range(*token.map)}
    lines = re.split(r"\r\n?|\n", text)
    safe = [line if n in fenced else re.sub(r"<(?=[A-Za-z/!?])", "&lt;", line) for n, line in enumerate(lines)]
    return "\n".join(f"> {line}".rstrip() for line in safe)
