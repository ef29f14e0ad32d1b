"""Lay a report out as one HTML file that runs no script and loads nothing."""

import posixpath
from collections.abc import Collection, Sequence
from html import escape
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from markdown_it import MarkdownIt
from markdown_it.token import Token

from capsule_plugins.kit.formatting import printable
from capsule_plugins.research.reports.citation import Author, Citation, license_url
from capsule_plugins.research.reports.images import Embedded, data_url, embed
from capsule_plugins.research.reports.mathml import math_plugin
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

_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_STYLE = """
:root { color-scheme: light dark; --line: #8884; --good: #1a7f37; --bad: #cf222e; --warn: #9a6700; --info: #0969da }
body { font: 16px/1.55 system-ui, sans-serif; max-width: 56rem; margin: 2rem auto; padding: 0 1rem;
  overflow-wrap: break-word }
h1 { font-size: 1.7rem; line-height: 1.25; margin-bottom: .4rem }
h2 { font-size: 1.15rem; margin-top: 2rem; border-bottom: 1px solid var(--line) }
.credit { margin: .2rem 0; font-size: .9rem }
.status { border-left: 6px solid var(--tone); background: #8881; padding: .6rem 1rem; margin-top: 1rem }
.status strong { color: var(--tone); font-size: 1.15rem }
.status ul { margin: .4rem 0 0; padding-left: 1.1rem }
.wide, pre, math[display=block] { overflow-x: auto }
math { font-family: "Cambria Math", "STIX Two Math", "Latin Modern Math", "DejaVu Math TeX Gyre", math }
math[display=block] { padding: .6rem 0 }
mtd[columnalign=left] { text-align: -webkit-left; text-align: -moz-left }
mtd[columnalign=right] { text-align: -webkit-right; text-align: -moz-right }
table { border-collapse: collapse; width: 100%; font-size: .9rem; font-variant-numeric: tabular-nums }
th, td { text-align: left; vertical-align: top; padding: .3rem .8rem .3rem 0; border-bottom: 1px solid var(--line) }
td:not(:last-child) { white-space: nowrap }
.pass { color: var(--good); font-weight: 600 }
.FAIL, .ERROR { color: var(--bad); font-weight: 600 }
pre { background: #8881; padding: .8rem; font-size: .85rem }
figure { margin: 1rem 0 }
img { max-width: 100%; max-height: 34rem; background: white }
figcaption { font-size: .85rem; opacity: .7 }
.prose { border-left: 3px solid var(--line); padding-left: 1rem }
.prose :is(h1, h2, h3) { font-size: 1.05rem; border: 0; margin-top: 1rem }
"""
_TONES = {"verified": "good", "refuted": "info", "failed": "bad", "tampered": "bad"}
_TEXT_WITH_MATH = MarkdownIt("zero").use(math_plugin)


def as_html(report: Report, shared: Collection[str]) -> str:
    """Give the page. The write-up can show only images that are among the *shared* files."""
    markdown = _markdown_parser(report.capsule.path, shared)
    tone = _TONES.get(report.status.label) or ("bad" if report.status.problems else "warn")
    remarks = _list([escape(remark) for remark in report.remarks])
    parts = [
        "<!doctype html>",
        '<html lang="en">',
        '<meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
        f"<title>{escape(report.title)}</title>",
        f"<style>{_STYLE}</style>",
        f"<h1>{_text(report.title)}</h1>",
        _credit(report.citation),
        f'<div class="status" style="--tone: var(--{tone})"><strong>{escape(report.headline)}</strong>{remarks}</div>',
    ]
    for title, blocks in report.sections():
        parts.append(f"<h2>{title}</h2>")
        parts += [_block(block, markdown) for block in blocks]
    return printable("\n".join([*parts, "</html>\n"]))


def _text(text: str) -> str:
    """Escape plain text, and render the formulas in it."""
    return str(_TEXT_WITH_MATH.renderInline(text))


def _link(text: str, url: str | None) -> str:
    return f'<a href="{escape(url)}">{escape(text)}</a>' if url else escape(text)


def _list(items: list[str]) -> str:
    """Make a list of items that are HTML already."""
    return "<ul>" + "".join(f"<li>{item}</li>" for item in items) + "</ul>" if items else ""


def _credit(citation: Citation) -> str:
    name = citation.license
    lines = ["; ".join(map(_author, citation.authors))]
    lines.append(f"Licence: {_link(name, license_url(name))}" if name else NO_LICENSE)
    return "".join(f'<p class="credit">{line}</p>' for line in lines if line)


def _author(author: Author) -> str:
    affiliation = f" ({escape(author.affiliation)})" if author.affiliation else ""
    return _link(author.name, author.orcid) + affiliation


def _block(block: Block, markdown: MarkdownIt) -> str:
    match block:
        case Bullets(items, lead):
            return f"<p>{escape(lead)}</p>{_list([_text(item) for item in items])}"
        case Table(header, rows):
            return _table(header, rows, mark_results=True)
        case Code(text):
            return f"<pre>{escape(text)}</pre>"
        case Prose(text):
            return f'<div class="prose">{markdown.render(text)}</div>'
        case Figure(name, path):
            image = embed(path)
            return _figure(_images(image, name), name, image.note)
        case Plot(name, svg):
            return _figure(_images(Embedded([data_url("image/svg+xml", svg.encode())]), name), name, "")
        case TableFile(name, path):
            rows, note = preview(path)
            return _figure(_table(rows[0], rows[1:]) if rows else "", name, note)
    return f"<p>{_text(block)}</p>"


def _figure(content: str, name: str, note: str) -> str:
    caption = f"{name} ({note})" if note else name
    return f"<figure>{content}<figcaption>{escape(caption)}</figcaption></figure>"


def _table(header: tuple[str, ...], rows: list[tuple[str, ...]], *, mark_results: bool = False) -> str:
    """Make a table. With *mark_results*, a check's result in the first column is coloured."""
    lines = ["<tr>" + "".join(f"<th>{_text(cell)}</th>" for cell in header) + "</tr>"]
    for first, *others in rows:
        mark = f' class="{first}"' if mark_results and first in ("pass", "FAIL", "ERROR") else ""
        cells = "".join(f"<td>{escape(cell)}</td>" for cell in others)
        lines.append(f"<tr><td{mark}>{escape(first)}</td>{cells}</tr>")
    return f'<div class="wide"><table>{"".join(lines)}</table></div>'


def _images(image: Embedded, description: str) -> str:
    return "".join(f'<img alt="{escape(description)}" src="{url}">' for url in image.urls)


def _markdown_parser(folder: Path, shared: Collection[str]) -> MarkdownIt:
    """Make the parser for the author's Markdown: no raw HTML, and images only from the capsule."""

    def render_image(_renderer: Any, tokens: Sequence[Token], at: int, *_: Any) -> str:
        name = posixpath.normpath(unquote(str(tokens[at].attrGet("src"))))
        description = tokens[at].content or name
        images = _images(embed(folder / name), description) if name in shared else ""
        return images or f"<em>[image not included: {escape(description)}]</em>"

    parser = MarkdownIt("commonmark", {"html": False}).enable("table").use(math_plugin)
    parser.add_render_rule("image", render_image)
    return parser
