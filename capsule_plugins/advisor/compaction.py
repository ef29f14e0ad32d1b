"""What happens when a reader loses its context: counts start again, and the ledger is handed back."""

import time
from pathlib import Path

from capsule_core.events import Start
from capsule_core.logs import Message
from capsule_plugins.advisor import gauge, lifecycle, signals
from capsule_plugins.advisor.turn import Turn

_LEDGER_CHARS = 1_200
_MESSAGE_LOG_BYTES = 4 * 2**20
_MESSAGES_READ = 60
_SWEEP_SECONDS = 0.5
_MOST_SWEPT = 30


def on_start(turn: Turn, event: Start) -> None:
    signals.write("poll", turn.reader, "", turn.engine)
    if event.source == "compact":
        _after_compaction(turn)
        return
    with turn.recording():
        if event.source == "resume":
            turn.meter.forget_answers()
        elif turn.task.id and event.source != "fork" and not turn.reader.agent:
            turn.meter.lose_context()
            lifecycle.end_task(turn)


def before_compaction(turn: Turn) -> None:
    signals.write("poll", turn.reader, "", turn.engine)
    with turn.recording():
        turn.meter.lose_context()


def _after_compaction(turn: Turn) -> None:
    from capsule_plugins.advisor import contract

    event, engine = turn.event, turn.engine
    with turn.recording():
        lifecycle.keep_alive(turn)
        turn.meter.lose_context()
        gauge.catch_up(turn, compacted=True)
        started, root = turn.task.started, turn.task.root_of(event.cwd, engine)
        if root and not turn.reader.agent:
            contract.settle(turn.task, event.cwd, "normal", engine)
            lifecycle.send_line(turn)
    if root and turn.settings.ledger:
        records = gauge.read_tail(event, engine, max_bytes=_MESSAGE_LOG_BYTES).records
        said = [each.text for each in records if isinstance(each, Message) and each.time >= started]
        _restore(turn, said[-_MESSAGES_READ:], _modified_since(started, root))


def _restore(turn: Turn, said: list[str], modified: list[str]) -> None:
    from capsule_plugins.advisor.scribe import Scribe

    store = turn.engine.store
    with turn.recording():
        ledger, scribe = turn.ledger(turn.reader), Scribe(turn, turn.reader)
        scribe.note_messages(said)
        scribe.note_files(modified, announced=False)
        ledger.capsules = {each: what for each, what in ledger.capsules.items() if store.origins(each)}
        text = ledger.text(turn.event.cwd)
        if len(text) > _LEDGER_CHARS:
            whole = store.put(text.encode(errors="replace"), kind="ledger")
            scribe.pin(whole)
            text = ledger.excerpt(turn.event.cwd, _LEDGER_CHARS, whole)
        if text:
            ledger.probe = "armed"
            turn.say(text, "ledgers restored")


def _modified_since(moment: float, root: Path) -> list[str]:
    """Find the files that a script or a formatter changed unannounced. A flood of them is a checkout or a build."""
    from capsule_plugins._support.ignore import walk
    from capsule_plugins.advisor.changes import is_scratch

    deadline, found = time.monotonic() + _SWEEP_SECONDS, []
    for entry in walk(root) if root.is_dir() else ():
        if entry.status.st_mtime >= moment and not is_scratch(entry.path) and "__pycache__" not in entry.path:
            found.append(str(root / entry.path))
        if len(found) > _MOST_SWEPT:
            return []
        if time.monotonic() > deadline:
            break
    return found
