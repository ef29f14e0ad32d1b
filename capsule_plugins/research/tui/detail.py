"""A report for the detail pane. Everything is a `Text`, so that nothing a user wrote is read as markup."""

from rich.console import Group, RenderableType
from rich.table import Table as Grid
from rich.text import Text

from capsule_plugins.kit.formatting import printable
from capsule_plugins.research.record.index import Row
from capsule_plugins.research.reports.report import Block, Plot, Report, Table
from capsule_plugins.research.reports.text import block_text

_TONES = {"verified": "green", "pass": "green", "refuted": "cyan", "failed": "red", "FAIL": "red", "ERROR": "red"}


def plain(text: str, style: str = "") -> Text:
    """Make text that is neither markup nor able to drive the terminal."""
    return Text(printable(text), style)


def tone(label: str) -> str:
    """Choose the colour of a status."""
    if label.startswith(("tampered", "unreadable")):
        return "red"
    return _TONES.get(label, "yellow" if "(" in label else "")


def tree_label(row: Row) -> Text:
    title = row["name"] if row["status"] == "unreadable" else " ".join(row["title"].split())
    status = row["label"] if row["label"].startswith(("verified", "refuted")) else row["status"]
    if row["revisions"]:
        status += f", {row['revisions']} rev."
    if row.get("submitted"):
        status += ", submitted"
    return Text.assemble(f"{row['id']} ", (status, tone(row["label"])), " ", plain(title))


def detail(report: Report) -> RenderableType:
    parts: list[RenderableType] = [
        plain(report.title, "bold"),
        plain(report.headline, f"bold {tone(report.status.label)}"),
        *(plain(remark, "dim" if remark.startswith("Note") else "yellow") for remark in report.remarks),
    ]
    for title, blocks in report.sections():
        parts += [
            Text(),
            Text(title, "bold underline"),
            *(_block(each) for each in blocks if not isinstance(each, Plot)),
        ]
    return Group(*parts)


def _block(block: Block) -> RenderableType:
    if not isinstance(block, Table):
        return plain(block_text(block))
    grid = Grid(box=None, pad_edge=False, header_style="dim")
    for name in block.header:
        grid.add_column(name, overflow="fold")
    for row in block.rows:
        grid.add_row(plain(row[0], _TONES.get(row[0], "")), *map(plain, row[1:]))
    return grid
