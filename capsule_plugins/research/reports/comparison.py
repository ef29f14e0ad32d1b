"""Compare numeric results across capsules, or across the settings of a sweep, as a table."""

import csv
import io
import statistics
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from capsule_plugins.research.errors import CheckError
from capsule_plugins.research.plan.checks import promised_value
from capsule_plugins.research.plan.expressions import kind_of
from capsule_plugins.research.plan.prereg import Prereg
from capsule_plugins.research.plan.sweep import label


class Group(NamedTuple):
    """The results of one capsule, or of one setting of its sweep."""

    capsule: str
    status: str
    setting: str
    values: dict[str, list[float]]
    """Each numeric result, with a value for each replicate."""

    @property
    def name(self) -> str:
        return ", ".join(filter(None, (self.capsule, self.setting)))

    @property
    def runs(self) -> int:
        return max(map(len, self.values.values()), default=0)


def groups_of(prereg: Prereg, results: dict[str, Any], capsule: str = "", status: str = "") -> list[Group]:
    """Give a group for each setting of the sweep, or one for a plan without a sweep."""
    runs = [("", results)]
    if prereg.sweep:
        settings = (
            ", ".join(f"{name}={label(each)}" for name, each in cell.parameters.items()) for cell in prereg.sweep.cells
        )
        runs = [(setting, cell["results"]) for setting, cell in zip(settings, results["cells"], strict=True)]
    groups: dict[str, Group] = {}
    for setting, found in runs:
        values = groups.setdefault(setting, Group(capsule, status, setting, {})).values
        for key in prereg.results_contract:
            try:
                numbers = list(_numbers(key, promised_value(found, key)))
            except CheckError:
                continue
            for name, number in numbers:
                values.setdefault(name, []).append(number)
    return list(groups.values())


def _numbers(name: str, value: Any) -> Iterator[tuple[str, float]]:
    if kind_of(value) == "number":
        yield name, value
    elif isinstance(value, dict):
        for key, inner in value.items():
            yield from _numbers(f"{name}.{key}", inner)


def result_keys(groups: Sequence[Group]) -> list[str]:
    """List the results that any of the groups has, in the order of their contracts."""
    return list(dict.fromkeys(key for group in groups for key in group.values))


def summary(values: Sequence[float]) -> str:
    """Write the mean, with the standard deviation if the values differ."""
    if len(set(values)) <= 1:
        return "".join(f"{value:.6g}" for value in values[:1])
    return f"{statistics.fmean(values):.4g} ± {statistics.stdev(values):.2g}"


def table_rows(groups: Sequence[Group], keys: Sequence[str]) -> list[tuple[str, ...]]:
    """Give a header and a row for each group. A column that would be empty is left out."""
    rows = [("Capsule", "Status", "Setting", "Runs", *keys)]
    for group in groups:
        results = (summary(group.values.get(key, ())) for key in keys)
        rows.append((group.capsule, group.status, group.setting, str(group.runs), *results))
    filled = [at for at in range(len(rows[0])) if any(row[at] for row in rows[1:])]
    return [tuple(row[at] for at in filled) for row in rows]


def as_csv(groups: Sequence[Group], keys: Sequence[str]) -> str:
    """Give a row for each group and result, at full precision."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["capsule", "status", "setting", "result", "runs", "mean", "stdev", "min", "max"])
    for group in groups:
        for key in keys:
            if values := group.values.get(key):
                names = map(_as_text, (group.capsule, group.status, group.setting, key))
                spread = statistics.stdev(values) if len(values) > 1 else ""
                writer.writerow([*names, len(values), statistics.fmean(values), spread, min(values), max(values)])
    return text.getvalue()


def _as_text(cell: str) -> str:
    """Keep a spreadsheet from reading a user's text as a formula."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell
