"""Why a view looks as it does."""

import collections
import json
import shutil
from typing import Any, NamedTuple

import click

from capsule_core import CapsuleError, Engine, Gap, parse_id, terminal_lines
from capsule_plugins.usage import database
from capsule_plugins.usage.database import Entry
from capsule_plugins.usage.redrawing import redraw
from capsule_plugins.usage.side_by_side import Pair, align, draw
from capsule_plugins.usage.totals import day_of, table

_LARGEST_BYTES = 8 * 2**20
_MAY_DIFFER = "The view was drawn again from its record, and may differ from the one that was sent."


class Explanation(NamedTuple):
    entry: Entry
    gaps: list[Gap]
    pairs: list[Pair]
    note: str

    def text(self, width: int, *, wrap: bool, colour: bool) -> str:
        entry = self.entry
        status = "" if entry.exit_code is None else f", exit {entry.exit_code}"
        heading = (
            f"{entry.capsule_id}: {entry.program or 'output'}{status}, {day_of(entry.time)}, {entry.bytes:,} bytes.\n"
            f"Shortened by {entry.profile}: {entry.shown:,} tokens in place of {entry.baseline:,}."
        )
        rules = table(("rule", "lines hidden"), self._hidden_by_rule().most_common()) if self.gaps else ""
        columns = draw(self.pairs, width, wrap=wrap, colour=colour) if self.pairs else ""
        return "\n\n".join(filter(None, [heading, rules or "No whole line was hidden.", columns, self.note]))

    def data(self) -> dict[str, Any]:
        gaps = [gap._asdict() for gap in self.gaps]
        by_rule = dict(self._hidden_by_rule())
        return {**self.entry._asdict(), "gaps": gaps, "hidden_by_rule": by_rule, "note": self.note}

    def _hidden_by_rule(self) -> collections.Counter[str]:
        counts: collections.Counter[str] = collections.Counter()
        for gap in self.gaps:
            counts[gap.rule] += gap.last - gap.first + 1
        return counts


def explain(capsule_id: str, engine: Engine, *, full: bool) -> Explanation:
    original = b""
    for chunk in engine.chunks(capsule_id):
        if len(original := original + chunk) > _LARGEST_BYTES:
            break
    if (recorded := database.latest_view(capsule_id, engine, engine.project if engine.restricted else None)) is None:
        raise CapsuleError(
            f"The accounts hold no view of {capsule_id}: it was stored whole, or its entry is old or purged. "
            f"`capsule expand {capsule_id}` gives the original."
        )
    entry, gaps = recorded
    partial = f" Only its {len(gaps)} longest gaps are on record." if len(gaps) == database.MOST_GAPS else ""
    if len(original) > _LARGEST_BYTES:
        return Explanation(entry, gaps, [], f"It is too large to lay out. --json lists the gaps.{partial}")
    if entry.bytes != len(original):
        note = f"The view was of an excerpt, which is not on record. `capsule expand {capsule_id}` gives the whole."
        return Explanation(entry, gaps, [], note)
    view = redraw(original, entry, gaps, engine)
    pairs = align(terminal_lines(original.decode(errors="replace")), terminal_lines(view.text), view.gaps, full=full)
    return Explanation(entry, view.gaps, pairs, "" if view.is_faithful else _MAY_DIFFER + partial)


@click.command("explain")
@click.argument("capsule_id", metavar="ID")
@click.option("--full", is_flag=True, help="Also print every hidden line, and cut none.")
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
@click.pass_context
def command(ctx: click.Context, capsule_id: str, full: bool, as_json: bool) -> None:
    """Show an original beside its latest view, and which rule hid what."""
    project = ctx.meta["capsule.caller"].project
    found = explain(parse_id(capsule_id), ctx.obj.within(project) if project else ctx.obj, full=full)
    colour = bool(ctx.color) and not as_json
    text = found.text(shutil.get_terminal_size((160, 0)).columns, wrap=full, colour=colour)
    click.echo((json.dumps({"text": text, **found.data()}) if as_json else text).encode(errors="replace"))
