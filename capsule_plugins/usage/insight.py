"""The `insight` action: how things stand now, or what the hosts' logs say of the past."""

import collections
import os
import time
from pathlib import Path
from typing import Any

import attrs

from capsule_core import Action, Caller, Effect, Engine, PayloadError, Result, option
from capsule_core.logs import Compaction, Integrity, Request
from capsule_plugins.kit.formatting import counted
from capsule_plugins.usage import database
from capsule_plugins.usage.audit import counts
from capsule_plugins.usage.audit.text import as_text
from capsule_plugins.usage.logs import Log, find_logs, named_log, read_all, within
from capsule_plugins.usage.totals import Totals, grouped, table

_QUICK_FILES = 50
_QUICK_BYTES = 256 * 2**20
_RECENT_DAYS = 7


@attrs.frozen(kw_only=True)
class Insight:
    """Show where tokens go: now, or in the hosts' logs. No transcript text is shown or stored."""

    history: bool = option("Audit the 50 newest logs of your coding agents.", default=False)
    deep: bool = option("Audit every line of every log.", default=False)
    line_scan: bool = option("The same as deep.", default=False)
    archived: bool = option("Include archived logs.", default=True)
    max_files: int | None = option("Most logs to read, the newest first.", default=None, minimum=1)
    max_bytes: int | None = option("Most bytes to read.", default=None, minimum=1)
    limit: int = option("Hotspots and sessions to list.", default=5, minimum=1, maximum=1000)
    session: str | None = option("Only the log with this session id.", default=None)
    session_file: str | None = option("Only this log.", default=None)
    compaction: bool = option("List the compactions of that log, or of the newest.", default=False)
    compaction_events: int = option("How many of the latest to list.", default=10, minimum=1, maximum=1000)

    def __attrs_post_init__(self) -> None:
        if self.session and self.session_file:
            raise ValueError("give session or session_file, not both")


def insight(payload: Insight, engine: Engine, caller: Caller) -> Result:
    complete = bool(payload.deep or payload.line_scan or payload.session or payload.session_file)
    if not (complete or payload.history or payload.compaction):
        return _now(engine, caller)
    found = _logs(payload, engine, caller)
    if payload.compaction and found:
        main = next((log for log in found if not log.file.subagent), found[0])
        return _compactions(main, payload.compaction_events, caller)
    logs = within(
        found,
        max_files=payload.max_files or (counts.ALL_FILES if complete else _QUICK_FILES),
        max_bytes=payload.max_bytes or (counts.ALL_BYTES if complete else _QUICK_BYTES),
    )
    report = counts.audit(logs, engine, caller, found=len(found), limit=payload.limit).report
    hint = " deep:true reads every log." if len(logs) < len(found) and not complete else ""
    return Result(as_text(report, engine) + hint, data=report)


def _logs(payload: Insight, engine: Engine, caller: Caller) -> list[Log]:
    logs = find_logs(engine, caller, archived=payload.archived)
    if payload.session_file:
        path = Path(os.path.realpath(caller.cwd / os.path.expanduser(payload.session_file)))  # noqa: PTH111
        if all(log.file.path.resolve() != path for log in logs):
            if caller.confined:
                raise PayloadError("This tool reads only this project's logs, in the hosts' own folders.")
            caller.require(Effect.READ, path)
        return [named_log(path, engine, caller)]
    if payload.session:
        logs = [log for log in logs if payload.session.lower() in log.file.path.name.lower()]
        if not logs:
            raise PayloadError(f"No log has {payload.session[:60]!r} in its name. Check the id, or give session_file.")
    return logs


def _now(engine: Engine, caller: Caller) -> Result:
    """Report the last days' totals, the programs with the most output, and the advisor's counters."""
    entries = database.entries(engine, caller.project, since=time.time() - _RECENT_DAYS * 86_400)
    totals = Totals.of(entries)
    by_program = grouped((each for each in entries if each.baseline), lambda each: each.program or "(other)")
    heaviest = dict(sorted(by_program.items(), key=lambda item: -item[1].shown_tokens)[:5])
    parts = [f"Last {_RECENT_DAYS} days. {totals.text()}"]
    data: dict[str, Any] = {**totals.data(), "by_program": {name: each.data() for name, each in heaviest.items()}}
    if heaviest:
        rows = [(name, each.results, each.shown_tokens, each.share) for name, each in heaviest.items()]
        parts.append(table(("most shown", "results", "tokens", "saved"), rows))
    if "advisor" in engine.actions:
        controls = engine.call("advisor", {"operation": "report"}, caller=caller)
        parts.append(controls.text)
        data["controls"] = controls.data
    return Result("\n\n".join(parts), data=data)


def _compactions(log: Log, count: int, caller: Caller) -> Result:
    """List the size of the context on both sides of each compaction."""
    events: collections.deque[dict[str, Any]] = collections.deque(maxlen=count)
    total = context = 0
    for _, records in read_all([log], Integrity(), caller, "Reading the log"):
        for record in records:
            if type(record) is Compaction:
                total += 1
                events.append({"number": total, "before": context, "after": None, "cached_after": None})
            elif type(record) is Request:
                context = record.input_tokens
                if events and events[-1]["after"] is None:
                    events[-1] |= {"after": context, "cached_after": record.cached_tokens}
    text = (
        f"{counted(total, 'compaction')} in this {log.format.host} log. The last request had {context:,} input tokens."
    )
    if events:
        rows = [["-" if value is None else value for value in event.values()] for event in events]
        text += "\n" + table(("compaction", "tokens before", "after", "of them cached"), rows)
    return Result(text, data={"compactions": total, "input_tokens": context, "events": list(events)})


ACTION = Action("insight", Insight, insight, group="Measuring", heavy=True)
