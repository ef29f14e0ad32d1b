"""Play recorded conversations through the real pipeline, and count what they would have cost."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from capsule_core import Caller, Engine, Reader, View, hookimpl
from capsule_core.events import AfterTool, BeforeCompaction, BeforeTool, Prompt, Start
from capsule_core.logs import Compaction, Integrity, Message, Record, ToolResult
from capsule_core.plugin import Receipt
from capsule_plugins._support.wording import counted
from capsule_plugins.kit.hosts import hosts_of
from capsule_plugins.usage.database import SHOWN_EARLIER, Entry
from capsule_plugins.usage.logs import Log, find_logs, none_found, read_all
from capsule_plugins.usage.scratch import scratch_engine

EXPANDED_SHARE = 0.25
"""A log cannot tell what the model would have asked back, so this share of all omitted text is charged."""
STANDING_TOKENS = 110
"""The tool schemas and the server's instructions, once for each conversation."""


def replay(engine: Engine, caller: Caller, *, since: float, max_files: int) -> tuple[list[Entry], str]:
    """Give the entries that the newest logs would have made, and a note on how far to trust them."""
    found = [log for log in find_logs(engine, caller) if log.file.modified >= since]
    if not found:
        return [], none_found(engine)
    logs, integrity, tally = found[:max_files], Integrity(), _Tally()
    with scratch_engine(engine, tally, clock=lambda: tally.time) as scratch:
        for number, (log, records) in enumerate(read_all(logs, integrity, caller, "Replaying", every=16)):
            _Conversation(scratch, tally, log, Reader(f"replay {number}")).play(records)
    note = (
        f"What if: {len(logs):,} of {counted(len(found), 'log')} replayed, "
        f"{counted(integrity.damaged, 'damaged line')} skipped. "
        f"It assumes the same calls, and that {EXPANDED_SHARE:.0%} of omitted text is expanded."
    )
    return [entry for entry in tally.entries if entry.time >= since], note


class _Tally:
    """A plugin that notes the scratch engine's receipts at the time and place of the log."""

    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self.time, self.folder, self.host = 0.0, "", ""

    @hookimpl
    def capsule_receipt(self, receipt: Receipt) -> None:
        self.entries.append(Entry.of(receipt)._replace(time=self.time, folder=self.folder, capsule_id=None))

    def add(self, kind: str, profile: str, *, shown: int, baseline: int = 0) -> None:
        self.entries.append(Entry(self.time, kind, self.folder, profile, self.host, False, 1, baseline, shown, 0))


class _Conversation:
    def __init__(self, engine: Engine, tally: _Tally, log: Log, reader: Reader) -> None:
        self._engine, self._tally, self._reader = engine, tally, reader
        self._host = tally.host = log.format.host
        self._limits = next((each.limits for each in hosts_of(engine) if each.name == self._host), None)
        tally.time, tally.folder = log.file.modified, ""

    def play(self, records: Iterable[Record]) -> None:
        engine, tally, first = self._engine, self._tally, len(self._tally.entries)
        is_empty = True
        for record in records:
            tally.time = record.time or tally.time
            is_empty = False
            if type(record) is ToolResult:
                tally.folder = record.cwd or tally.folder
                self._deliver(record)
            elif type(record) is Message and record.role == "user":
                engine.notify(Prompt(**self._where(), text=record.text))
            elif type(record) is Compaction:
                engine.notify(BeforeCompaction(**self._where()))
                engine.notify(Start(**self._where(), source="compact"))
        if not is_empty:
            tally.add("overhead", "tool schemas", shown=STANDING_TOKENS)
        # A log names its folder only with the first tool result.
        tally.entries[first:] = [each._replace(folder=each.folder or tally.folder) for each in tally.entries[first:]]

    def _where(self) -> dict[str, Any]:
        return {"host": self._host, "reader": self._reader, "cwd": self._engine.state.path}

    def _deliver(self, result: ToolResult) -> None:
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
        engine.store.clear()
        view = outcome.view
        if view is None or view.receipt is None:
            tokens = engine.count_tokens(result.output)
            self._tally.add("pass", "", shown=tokens, baseline=tokens)
        elif omitted := _omitted_text(view, result.output):
            self._tally.add("expansion", "", shown=round(engine.count_tokens(omitted) * EXPANDED_SHARE))


def _omitted_text(view: View, output: str) -> str:
    gaps = [gap for gap in view.receipt.gaps if gap.rule != SHOWN_EARLIER] if view.receipt else []
    lines = output.split("\n") if gaps else []
    return "\n".join(line for gap in gaps for line in lines[gap.first - 1 : gap.last])
