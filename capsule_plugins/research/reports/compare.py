"""Carry out `compare`: the results of several capsules side by side, as a table, a CSV file or a plot."""

from collections.abc import Sequence
from pathlib import Path

from capsule_core import Result
from capsule_plugins.research.errors import ResearchError
from capsule_plugins.research.record import files
from capsule_plugins.research.record.capsule import Capsule
from capsule_plugins.research.reports.comparison import Group, as_csv, result_keys, table_rows
from capsule_plugins.research.reports.plot import dot_plot
from capsule_plugins.research.reports.report import Report, Table
from capsule_plugins.research.reports.text import block_text

_SHOWN_KEYS = 8


def compare(capsules: Sequence[Capsule], wanted: Sequence[str], out: Path | None) -> Result:
    """Compare the deciding runs. A capsule that has none is named, so that no failure drops out of sight."""
    groups, without = list[Group](), []
    for report in map(Report, capsules):
        found = report.groups(named=True)
        groups += found
        if not any(group.values for group in found):
            without.append(f"{report.capsule.id} ({report.status.label})")
    known = result_keys(groups)
    if not known:
        raise ResearchError("None of these capsules has a deciding run with a numeric result to compare.")
    if unknown := [key for key in wanted if key not in known]:
        raise ResearchError(f"There is no numeric result {unknown[0][:80]}. There are: {', '.join(known[:30])}.")
    keys = list(wanted) or known[:_SHOWN_KEYS]
    rows = table_rows(groups, keys)
    lines = [block_text(Table(rows[0], rows))]
    if any(group.runs > 1 for group in groups):
        lines.append("Mean ± standard deviation over the replicates.")
    if not wanted and len(known) > len(keys):
        lines.append(f"The first {len(keys)} of {len(known)} results; --key chooses others.")
    if without:
        lines.append(f"No numeric result to compare: {', '.join(without)}.")
    if out:
        if out.suffix.lower() not in (".csv", ".svg"):
            raise ResearchError(f"{out.name} must end in .csv, for the table, or .svg, for the plot.")
        is_table = out.suffix.lower() == ".csv"
        files.write_file(out, as_csv(groups, wanted or known) if is_table else dot_plot(groups, keys))
        lines.append(f"Wrote {out}.")
    return Result("\n".join(lines), data={"groups": [group._asdict() for group in groups], "without_results": without})
