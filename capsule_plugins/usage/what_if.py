"""Play recorded conversations through the real pipeline, and count what they would have cost."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from capsule_core import Caller, Engine, Reader, View, hookimpl, recovery_id
from capsule_core.events import AfterTool, BeforeCompaction, BeforeTool, Prompt, Start
from capsule_core.logs import Compaction, Integrity, Message, Note, Record, Request, ToolResult
from capsule_core.plugin import Receipt
from capsule_plugins.kit.formatting import counted
from capsule_plugins.kit.hosts import Host, hosts_of
from capsule_plugins.kit.hosts.host import STANDING_TOKENS
from capsule_plugins.usage.bills import Sum
from capsule_plugins.usage.database import SHOWN_EARLIER, Entry
from capsule_plugins.usage.logs import Log, find_logs, none_found, read_all
from capsule_plugins.usage.replayed import Replayed
from capsule_plugins.usage.scratch import scratch_engine

EXPANDED_SHARE = 0.25
"""A log cannot tell what the model would have asked back, so this share of the views that omit text is charged."""


def replay(
    engine: Engine, caller: Caller, *, since: float, max_files: int, fold: bool
) -> tuple[list[Entry], list[Sum], str]:
    """Give the entries and the bills that the newest logs would have made, and a note on how far to trust them."""
    found = [log for log in find_logs(engine, caller) if log.file.modified >= since]
    if not found:
        return [], [], none_found(engine)
    logs, integrity = found[:max_files], Integrity()
    readings = read_all(logs, integrity, caller, "Replaying", every=16)
    played = [each for log, records in readings if (each := play(engine, log, records, fold=fold, since=since))]
    note = (
        f"What if: {len(played):,} of {counted(len(found), 'log')} replayed, "
        f"{counted(integrity.damaged, 'damaged line')} skipped. "
        f"It assumes the same calls, and charges look-ups at fixed rates."
    )
    if skipped := len(logs) - len(played):
        note += f"\nLeft out: {counted(skipped, 'log')} in which Capsule already ran. `capsule gain` counts those."
    entries = [entry for each in played for entry in each.entries if entry.time >= since]
    return entries, [each.sum for each in played], note


class Played(NamedTuple):
    """What one log would have been with Capsule."""

    entries: list[Entry]
    sum: Sum
    contexts: list[tuple[int, int]]
    """The size of each request, as recorded and with Capsule."""


def play(engine: Engine, log: Log, records: Iterable[Record], *, fold: bool, since: float = 0) -> Played | None:
    """Replay one log, or give `None` if Capsule was at work in it. With *fold*, all folding is switched on."""
    tally = _Tally(log)
    variables = {"CAPSULE_HISTORY_FOLD": "1", "CAPSULE_HISTORY_PAYING_FOLDS": "1"} if fold else {}
    host = next((each for each in hosts_of(engine) if each.name == log.format.host), None)
    with scratch_engine(engine, tally, clock=lambda: tally.time, **variables) as scratch:
        conversation = _Conversation(
            scratch, tally, host, host.fold_threshold(switched_on=fold) if host else None, since
        )
        for record in records:
            if type(record) is ToolResult and (recovery_id(record.output) or record.call.kind == "capsule"):
                return None
            conversation.add(record)
    replayed = conversation.replayed
    if tally.entries or replayed.contexts:
        tally.add("overhead", "tool schemas", shown=STANDING_TOKENS)
    # A log names its folder only with the first tool result.
    entries = [each._replace(folder=each.folder or tally.folder) for each in tally.entries]
    return Played(entries, Sum(tally.time, tally.folder, tally.host, replayed.comparison()), replayed.contexts)


class _Tally:
    """A plugin that notes the scratch engine's receipts at the time and place of the log."""

    def __init__(self, log: Log) -> None:
        self.entries: list[Entry] = []
        self.time, self.folder, self.host = log.file.modified, "", log.format.host

    @hookimpl
    def capsule_receipt(self, receipt: Receipt) -> None:
        self.entries.append(Entry.of(receipt)._replace(time=self.time, folder=self.folder, capsule_id=None))

    def add(self, kind: str, profile: str, *, shown: int, baseline: int = 0) -> None:
        self.entries.append(Entry(self.time, kind, self.folder, profile, self.host, False, 1, baseline, shown, 0))


class _Conversation:
    """Hands each record to the engine as its host would, and what comes of it to the bill."""

    def __init__(self, engine: Engine, tally: _Tally, host: Host | None, threshold: int | None, since: float) -> None:
        self._engine, self._tally, self._reader = engine, tally, Reader("replay")
        self._limits = host.limits if host else None
        self._has_readers = host is None or host.has_readers
        self.replayed = Replayed(engine, self._reader, threshold, since)

    def add(self, record: Record) -> None:
        engine, tally, replayed, first = self._engine, self._tally, self.replayed, len(self._tally.entries)
        tally.time = record.time or tally.time
        if type(record) is Request:
            replayed.request(record)
        elif type(record) is ToolResult:
            tally.folder = record.cwd or tally.folder
            replayed.result(record, self._deliver(record))
        elif type(record) is Compaction:
            engine.notify(BeforeCompaction(**self._where()))
            engine.notify(Start(**self._where(), source="compact"))
            replayed.compaction()
        elif isinstance(record, (Message, Note)):
            if type(record) is Message and record.role == "user":
                engine.notify(Prompt(**self._where(), text=record.text))
            replayed.text(record)
        for entry in tally.entries[first:]:
            if entry.kind != "fold":
                replayed.change(entry.shown - entry.baseline, requests=EXPANDED_SHARE * (entry.kind == "expansion"))

    def _where(self) -> dict[str, Any]:
        reader = self._reader if self._has_readers else None
        return {"host": self._tally.host, "reader": reader, "cwd": self._engine.state.path}

    def _deliver(self, result: ToolResult) -> str:
        """Give the text that the model would have got."""
        engine, call = self._engine, result.call
        engine.notify(BeforeTool(**self._where(), call=call))
        limits = self._limits(call, result.exit_code) if self._limits else None
        event = AfterTool(
            **self._where(),
            call=call,
            output=result.output,
            exit_code=result.exit_code,
            workdir=Path(result.cwd) if result.cwd else None,
            # The log holds what the host left of the output, so it is not cut again.
            limits=limits and limits._replace(cut=None, max_chars=None),
        )
        outcome = engine.handle(event)
        outcome.commit()
        view = outcome.view
        if view is None or view.receipt is None:
            tokens = engine.count_tokens(result.output)
            self._tally.add("pass", "", shown=tokens, baseline=tokens)
        elif omitted := _omitted_text(view, result.output):
            self._tally.add("expansion", "", shown=round(engine.count_tokens(omitted) * EXPANDED_SHARE))
        return (view and view.shortened_text) or result.output


def _omitted_text(view: View, output: str) -> str:
    gaps = [gap for gap in view.receipt.gaps if gap.rule != SHOWN_EARLIER] if view.receipt else []
    lines = output.split("\n") if gaps else []
    return "\n".join(line for gap in gaps for line in lines[gap.first - 1 : gap.last])
