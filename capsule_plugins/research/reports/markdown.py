"""A report as Markdown. Only the author's own prose is markup, and that is quoted so that it cannot pose as ours."""

import os
import re
from pathlib import Path
from urllib.parse import quote

from markdown_it import MarkdownIt

from capsule_plugins._support.wording import printable
from capsule_plugins.research.reports.report import Block, Bullets, Code, Figure, Prose, Report, Table


def as_markdown(report: Report, folder: Path) -> str:
    """Figures are linked from *folder*, where the text will be saved."""
    parts = [f"# {_plain(report.title)}", f"**Status: {_plain(report.headline)}**"]
    parts += [_block(Bullets(report.remarks), folder)] * bool(report.remarks)
    for title, blocks in report.sections():
        parts += [f"## {title}", *(_block(block, folder) for block in blocks)]
    return printable("\n\n".join(parts)) + "\n"


def _plain(text: str) -> str:
    escaped = re.sub(r"[\\`*\[\]<>|&~]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(text.split()))
    return re.sub(r"^(\d*)([#+=-]|(?<=\d)[.)](?= ))", r"\1\\\2", escaped)


def _block(block: Block, folder: Path) -> str:
    match block:
        case Bullets(items, lead):
            return "\n".join([lead, "", *(f"- {_plain(item)}" for item in items)]).strip()
        case Table(header, rows):
            lines = [header, ["---"] * len(header), *([*map(_plain, row)] for row in rows)]
            return "\n".join(f"| {' | '.join(line)} |" for line in lines)
        case Code(text):
            fence = "`" * max(3, *(len(run) + 1 for run in re.findall("`*", text)))
            return f"{fence}json\n{text}\n{fence}"
        case Prose(text):
            return _quoted(text)
        case Figure(name, path):
            return f"![{_plain(name)}]({quote(Path(os.path.relpath(path, folder)).as_posix())})"
    return _plain(block)


def _quoted(text: str) -> str:
    tokens = MarkdownIt("commonmark", {"html": False}).parse(text)
    fenced = {line for token in tokens if token.type == "fence" and token.map for line in range(*token.map)}
    lines = re.split(r"\r\n?|\n", text)
    safe = [line if n in fenced else re.sub(r"<(?=[A-Za-z/!?])", "&lt;", line) for n, line in enumerate(lines)]
    return "\n".join(f"> {line}".rstrip() for line in safe)
