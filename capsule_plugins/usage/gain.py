"""The actions `gain` and `stats`: the net saving in all, and by day, project and profile."""

import functools
import os
import time
from pathlib import Path
from typing import Any, TypeVar

import attrs

from capsule_core import Action, Caller, Engine, Result, option, project_of
from capsule_plugins.kit.formatting import counted
from capsule_plugins.usage import bills, database
from capsule_plugins.usage.comparison import Comparison
from capsule_plugins.usage.database import AccountsSettings, Entry
from capsule_plugins.usage.totals import Totals, day_of, dollars, grouped, latest_results, table

_CHART_DAYS = 30
_Placed = TypeVar("_Placed", Entry, bills.Sum)


@attrs.frozen(kw_only=True)
class Gain:
    """Report the share of the bill that was saved, and the tokens by day, project and profile.

    It is net of look-ups, folds and overhead, and can be negative.
    """

    since_days: float | None = option("Only the last so many days.", default=None, minimum=0, maximum=36_500)
    project: str | None = option("Only this folder and those below it.", default=None)
    history: bool = option("Also list the latest results.", default=False)
    failures: bool = option("Only the results of failed commands.", default=False)
    limit: int = option("Rows in each table.", default=10, minimum=1, maximum=1000)
    include_unverified: bool = option("Count results that went to no known host, as from a terminal.", default=True)
    what_if: bool = option("Replay your coding agents' logs, to see what Capsule would have saved.", default=False)
    fold: bool = option("For what_if: with paying folds, and with folding on in every host.", default=False)
    max_files: int = option("For what_if: how many of the newest logs.", default=100, minimum=1)


def gain(payload: Gain, engine: Engine, caller: Caller) -> Result:
    since = 0 if payload.since_days is None else time.time() - payload.since_days * 86_400
    if payload.what_if:
        from capsule_plugins.usage.what_if import replay

        entries, sums, note = replay(engine, caller, since=since, max_files=payload.max_files, fold=payload.fold)
        entries = database.of_project(entries, caller.project)
    else:
        entries, note = database.entries(engine, caller.project, since=since), ""
        sums = bills.sums(engine, caller.project, since=since)
    if not (chosen := _filtered(entries, payload, caller)) and entries:
        note = "No entry passes the filters that were given."
    entries = chosen
    totals, groups = Totals.of(entries), _groups(entries)
    price = engine.settings(AccountsSettings).usd_per_million
    # A bill is one of whole requests, so it cannot be narrowed to the results that failed.
    sums = [] if payload.failures else _in_folder(sums, payload, caller)
    bill = Comparison.sum_of(each.comparison for each in sums)
    by_host = {host: Comparison.sum_of(e.comparison for e in sums if e.host == host) for host in {e.host for e in sums}}
    once = totals.saved_tokens * price / 1e6
    data: dict[str, Any] = {**totals.data(), "estimated_usd": round(once, 4) or 0.0, "what_if": payload.what_if}
    data |= {f"by_{by}": {name: each.data() for name, each in group.items()} for by, group in groups.items()}
    data["bill"] = {**bill.data(price), "by_host": {host: by_host[host].data(price) for host in sorted(by_host)}}
    if not entries and not bill.requests:
        hint = note or "`capsule gain --what-if` tells what Capsule would have saved in your logs."
        return Result(f"Nothing to count. {hint}", data=data)
    worth = f"Worth {dollars(totals.saved_tokens, price)} at ${price:g} a million, each token counted once. Not a bill."
    scope = "In this project only." if caller.project else ""
    parts = [
        note,
        scope,
        *(_bill_parts(bill, by_host, price) if bill.requests else ()),
        totals.text() if bill.requests else f"{totals.text()}\n{worth}",
        *(_table(by, group, payload.limit) for by, group in groups.items() if group),
    ]
    if payload.history:
        latest, data["recent"] = latest_results(entries, payload.limit)
        parts.append(latest)
    days = list(groups["day"].items())[:_CHART_DAYS][::-1]
    data["chart"] = {"title": "Net tokens saved by day", "bars": {day: each.saved_tokens for day, each in days}}
    return Result("\n\n".join(filter(None, parts)), data=data)


def _bill_parts(bill: Comparison, by_host: dict[str, Comparison], price: float) -> list[str]:
    basis = f"The hosts' own counters are priced at ${price:g} a million input tokens; the other column is an estimate."
    rows = [(host, each.requests, dollars(each.saved, price), f"{each.share:z.1%}") for host, each in by_host.items()]
    hosts = table(("bill by host", "requests", "saved", "share"), sorted(rows)) if len(rows) > 1 else ""
    return [f"{bill.headline(price)}\n{basis}", bill.table(price), hosts]


def _in_folder(items: list[_Placed], payload: Gain, caller: Caller) -> list[_Placed]:
    if payload.project is None:
        return items
    root = os.path.realpath(caller.cwd / os.path.expanduser(payload.project))  # noqa: PTH111
    folders = {item.folder for item in items if item.folder}
    inside = {folder for folder in folders if Path(os.path.realpath(folder)).is_relative_to(root)}
    return [item for item in items if item.folder in inside]


def _filtered(entries: list[Entry], payload: Gain, caller: Caller) -> list[Entry]:
    entries = [entry for entry in _in_folder(entries, payload, caller) if entry.kind != "fold"]
    if not payload.include_unverified:
        # Costs stay: an expansion from an agent's shell names no host either.
        entries = [e for e in entries if e.host not in database.UNKNOWN_HOSTS or e.kind not in ("view", "pass")]
    return [entry for entry in entries if entry.failed] if payload.failures else entries


def _groups(entries: list[Entry]) -> dict[str, dict[str, Totals]]:
    """Sum the entries by day, project, profile and host."""
    views = {entry.capsule_id: entry.profile for entry in entries if entry.kind == "view" and entry.capsule_id}

    @functools.cache
    def project_name(folder: str) -> str:
        return str(project_of(Path(folder))) if folder else "(unknown)"

    def profile_of(entry: Entry) -> str:
        """Name an entry's row. An expansion counts against the profile that made it necessary."""
        if entry.kind == "expansion":
            return views.get(entry.capsule_id or "", "(expansions)")
        return {"view": entry.profile, "pass": "(passed)"}.get(entry.kind, f"({entry.profile})")

    def by_weight(group: dict[str, Totals]) -> dict[str, Totals]:
        return dict(sorted(group.items(), key=lambda item: -abs(item[1].saved_tokens)))

    return {
        "day": dict(sorted(grouped(entries, lambda entry: day_of(entry.time)).items(), reverse=True)),
        "project": by_weight(grouped(entries, lambda entry: project_name(entry.folder))),
        "profile": by_weight(grouped(entries, profile_of)),
        "host": by_weight(grouped(entries, lambda entry: entry.host or "(none)")),
    }


def _table(by: str, group: dict[str, Totals], limit: int) -> str:
    rows = [(name, each.results, each.baseline_tokens, each.saved_tokens, each.share) for name, each in group.items()]
    if rest := list(group.values())[limit:]:
        sums = (sum(getattr(each, name) for each in rest) for name in ("results", "baseline_tokens", "saved_tokens"))
        return table((by, "results", "without", "saved", "share"), [*rows[:limit], (f"{len(rest)} more", *sums, "")])
    return table((by, "results", "without", "saved", "share"), rows)


@attrs.frozen(kw_only=True)
class Stats:
    """Give the totals of what was captured, shown and saved."""

    recent: int = option("How many of the latest results to list.", default=0, minimum=0, maximum=1000)


def stats(payload: Stats, engine: Engine, caller: Caller) -> Result:
    entries = database.entries(engine, caller.project)
    totals, usage = Totals.of(entries), engine.store.usage()
    text = (
        f"{totals.text()}\nCaptured {totals.captured_bytes:,} bytes; "
        f"the store has {counted(usage.entries, 'capsule')} in {usage.size / 2**20:.1f} MiB."
    )
    latest, recent = latest_results(entries, payload.recent)
    data = {**totals.data(), "capsules": usage.entries, "store_bytes": usage.size, "recent": recent}
    return Result(f"{text}\n\n{latest}" if recent else text, data=data)


STATS = Action("stats", Stats, stats, group="Measuring")
GAIN = Action("gain", Gain, gain, group="Measuring", heavy=True)
