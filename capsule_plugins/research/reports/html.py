"""A report as one HTML file that runs no script and loads nothing."""

import base64
from collections.abc import Mapping, Sequence
from html import escape
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from markdown_it import MarkdownIt
from markdown_it.token import Token

from capsule_plugins._support.wording import printable
from capsule_plugins.research.plan.artifacts import IMAGE_TYPES
from capsule_plugins.research.reports.report import Block, Bullets, Code, Figure, Prose, Report, Table

_LARGEST_FIGURE = 20 * 2**20
_STYLE = """
:root { color-scheme: light dark; --line: #8884; --good: #1a7f37; --bad: #cf222e; --warn: #9a6700; --info: #0969da }
body { font: 16px/1.55 system-ui, sans-serif; max-width: 56rem; margin: 2rem auto; padding: 0 1rem;
  overflow-wrap: break-word }
h1 { font-size: 1.7rem; line-height: 1.25 }
h2 { font-size: 1.15rem; margin-top: 2rem; border-bottom: 1px solid var(--line) }
.status { border-left: 6px solid var(--tone); background: #8881; padding: .6rem 1rem }
.status strong { color: var(--tone); font-size: 1.15rem }
.status ul { margin: .4rem 0 0; padding-left: 1.1rem }
.wide, pre { overflow-x: auto }
table { border-collapse: collapse; width: 100%; font-size: .9rem }
th, td { text-align: left; vertical-align: top; padding: .3rem .8rem .3rem 0; border-bottom: 1px solid var(--line) }
td:not(:last-child) { white-space: nowrap }
.pass { color: var(--good); font-weight: 600 }
.FAIL, .ERROR { color: var(--bad); font-weight: 600 }
pre { background: #8881; padding: .8rem; font-size: .85rem }
figure { margin: 1rem 0 }
img { max-width: 100%; background: white }
figcaption { font-size: .85rem; opacity: .7 }
.prose { border-left: 3px solid var(--line); padding-left: 1rem }
.prose :is(h1, h2, h3) { font-size: 1.05rem; border: 0; margin-top: 1rem }
"""
_TONES = {"verified": "good", "refuted": "info", "failed": "bad", "tampered": "bad"}


def as_html(report: Report) -> str:
    sections = report.sections()
    figures = {block.name: block.path for _, blocks in sections for block in blocks if isinstance(block, Figure)}
    tone = _TONES.get(report.standing.label) or ("bad" if report.standing.problems else "warn")
    body = "".join(
        f"<h2>{title}</h2>\n" + "".join(f"{_block(block, figures)}\n" for block in blocks) for title, blocks in sections
    )
    return printable(
        '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        '<meta http-equiv="Content-Security-Policy" '
        "content=\"default-src 'none'; img-src data:; style-src 'unsafe-inline'\">\n"
        f"<title>{escape(report.title)}</title>\n<style>{_STYLE}</style>\n<h1>{escape(report.title)}</h1>\n"
        f'<div class="status" style="--tone: var(--{tone})"><strong>{escape(report.headline)}</strong>'
        f"{_list(report.remarks)}</div>\n{body}</html>\n"
    )


def _list(items: list[str]) -> str:
    return f"<ul>{''.join(f'<li>{escape(item)}</li>' for item in items)}</ul>" if items else ""


def _block(block: Block, figures: Mapping[str, Path]) -> str:
    match block:
        case Bullets(items, lead):
            return f"<p>{escape(lead)}</p>{_list(items)}"
        case Table(header, rows):
            head = "".join(f"<th>{cell}</th>" for cell in header)
            return f'<div class="wide"><table><tr>{head}</tr>{"".join(map(_row, rows))}</table></div>'
        case Code(text):
            return f"<pre>{escape(text)}</pre>"
        case Prose(text):
            return f'<div class="prose">{_prose(text, figures)}</div>'
        case Figure(name, path):
            return f"<figure>{_image(path, name)}<figcaption>{escape(name)}</figcaption></figure>"
    return f"<p>{escape(block)}</p>"


def _row(row: tuple[str, ...]) -> str:
    mark = f' class="{row[0]}"' if row[0] in ("pass", "FAIL", "ERROR") else ""
    return f"<tr><td{mark}>{escape(row[0])}</td>{''.join(f'<td>{escape(cell)}</td>' for cell in row[1:])}</tr>"


def _image(path: Path | None, description: str) -> str:
    """An SVG goes in as an image too: there it can run no script."""
    if path is None or path.stat().st_size > _LARGEST_FIGURE:
        return f"<em>[image not included: {escape(description)}]</em>"
    data = base64.b64encode(path.read_bytes()).decode()
    return f'<img alt="{escape(description)}" src="data:{IMAGE_TYPES[path.suffix.lower()]};base64,{data}">'


def _prose(text: str, figures: Mapping[str, Path]) -> str:
    def image(_: Any, tokens: Sequence[Token], at: int, *__: Any) -> str:
        source = unquote(str(tokens[at].attrGet("src"))).removeprefix("./")
        return _image(figures.get(source), tokens[at].content or source)

    parser = MarkdownIt("commonmark", {"html": False}).enable("table")
    parser.add_render_rule("image", image)
    return str(parser.render(text))
