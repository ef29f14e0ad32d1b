"""Lay a report out as plain text, for `show`, a model and the terminal interface."""

import textwrap

from capsule_plugins.kit.formatting import printable
from capsule_plugins.research.reports.report import Block, Bullets, Code, Figure, Plot, Prose, Report, Table, TableFile

_PROSE_CHARS = 6000


def as_text(report: Report) -> str:
    """Give the whole report. Figures and tables of the run are only named."""
    lines = [report.title, f"Status: {report.headline}", f"Path: {report.capsule.path}", *report.remarks]
    lines += report.citation.lines()
    for title, blocks in report.sections():
        lines += [
            "",
            title,
            *(textwrap.indent(block_text(block), "  ") for block in blocks if not isinstance(block, Plot)),
        ]
    return printable("\n".join(lines))


def block_text(block: Block) -> str:
    """Give one block, with long prose truncated."""
    match block:
        case Bullets(items, lead):
            return "\n".join([lead, *(f"- {item}" for item in items)])
        case Table(_, rows):
            widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
            return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
        case Prose(text) if len(text) > _PROSE_CHARS:
            return f"{text[:_PROSE_CHARS]}\n... {len(text) - _PROSE_CHARS:,} more characters in the file"
        case Code(text) | Prose(text) | Figure(text, _) | TableFile(text, _) | Plot(text, _):
            return text
    return block
