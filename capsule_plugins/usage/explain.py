"""The command `capsule explain`: an original, with the lines that its view left out and the rule behind each gap."""

import collections
import json
import shutil
from collections.abc import Iterator

import click

from capsule_core import CapsuleError, Engine
from capsule_core.plugin import Gap, parse_id, terminal_lines
from capsule_plugins.kit.formatting import printable
from capsule_plugins.usage import database
from capsule_plugins.usage.database import Entry
from capsule_plugins.usage.totals import day_of, table

_LARGEST_BYTES = 8 * 2**20
_LINES_AT_EACH_END = 2
_MOST_GAPS_IN_OLD_ENTRIES = 200


@click.command()
@click.argument("capsule_id", metavar="ID")
@click.option("--full", is_flag=True, help="Print every line that was left out, and cut no line.")
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
@click.pass_context
def explain(ctx: click.Context, capsule_id: str, full: bool, as_json: bool) -> None:
    """Show which lines of an original its latest view left out, and by which rule. ID can be `last`."""
    project = ctx.meta["capsule.caller"].project
    engine = ctx.obj.within(project) if project else ctx.obj
    if not (named := database.last_id(engine) if capsule_id.strip().lower() == "last" else parse_id(capsule_id)):
        raise CapsuleError("The accounts hold no view yet, so `last` names none. Give an id.")
    capsule_id = named
    original = _read_start(capsule_id, engine)
    if (recorded := database.latest_view(capsule_id, engine, project)) is None:
        raise CapsuleError(
            f"The accounts hold no view of {capsule_id}: it was stored whole, or its entry is old or purged. "
            f"`capsule expand {capsule_id}` gives the original."
        )
    entry, gaps = recorded
    by_rule: collections.Counter[str] = collections.Counter()
    for gap in gaps:
        by_rule[gap.rule] += gap.last - gap.first + 1
    parts = [_heading(entry), table(("rule", "lines left out"), by_rule.most_common()) if gaps else ""]
    if not (note := _why_not_listed(entry, gaps, original)):
        width = None if full else shutil.get_terminal_size((160, 0)).columns
        lines = terminal_lines(original.decode(errors="replace"))
        parts.append("\n".join(_listing(lines, gaps, width, colour=bool(ctx.color) and not as_json)))
    if len(gaps) == _MOST_GAPS_IN_OLD_ENTRIES:
        note = f"{note} If release 1.0.0 made this view, only its {len(gaps)} longest gaps are on record.".lstrip()
    text = "\n\n".join(filter(None, [*parts, note]))
    listed = [{"first": gap.first, "last": gap.last, "rule": gap.rule} for gap in gaps]
    data = {**entry._asdict(), "gaps": listed, "hidden_by_rule": by_rule, "note": note}
    click.echo(json.dumps({"text": text, **data}) if as_json else text)


def _read_start(capsule_id: str, engine: Engine) -> bytes:
    """Give an original, or as much of it as shows that it is too large to list."""
    original = b""
    for chunk in engine.chunks(capsule_id):
        original += chunk
        if len(original) > _LARGEST_BYTES:
            break
    return original


def _heading(entry: Entry) -> str:
    status = "" if entry.exit_code is None else f", exit {entry.exit_code}"
    return printable(
        f"{entry.capsule_id}: {entry.program or 'output'}{status}, {day_of(entry.time)}, {entry.bytes:,} bytes.\n"
        f"Shortened by {entry.profile}: {entry.shown:,} tokens in place of {entry.baseline:,}."
    )


def _why_not_listed(entry: Entry, gaps: list[Gap], original: bytes) -> str:
    if not gaps:
        return "No whole line was left out. The view was laid out more tightly, or shortened within lines."
    if len(original) > _LARGEST_BYTES:
        return "It is too large to list. --json gives the gaps."
    if entry.bytes != len(original):
        return "The view was of an excerpt, whose range is not on record. --json gives the gaps."
    return ""


def _listing(lines: list[str], gaps: list[Gap], width: int | None, *, colour: bool) -> Iterator[str]:
    """Give the numbered lines, with each gap under its rule. With a *width*, long lines and gaps are abridged."""
    digits = len(str(len(lines)))

    def row(number: int | str, mark: str, text: str) -> str:
        line = f"{number:>{digits}} {mark} {printable(text).expandtabs(4)}".rstrip()
        line = line[: width - 1] + "…" if width and len(line) > width else line
        return click.style(line, dim=mark == "-", bold=mark == ">") if colour and mark != " " else line

    def rows(numbers: range, mark: str) -> Iterator[str]:
        return (row(number, mark, lines[number - 1]) for number in numbers)

    position = 1
    for gap in gaps:
        yield from rows(range(position, gap.first), " ")
        yield row("", ">", f"left out: {gap.rule}")
        hidden = range(gap.first, min(gap.last, len(lines)) + 1)
        if width and (skipped := len(hidden) - 2 * _LINES_AT_EACH_END) > 1:
            yield from rows(hidden[:_LINES_AT_EACH_END], "-")
            yield row("", "-", f"… {skipped:,} more")
            hidden = hidden[-_LINES_AT_EACH_END:]
        yield from rows(hidden, "-")
        position = gap.last + 1
    yield from rows(range(position, len(lines) + 1), " ")
