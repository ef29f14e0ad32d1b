"""What the controls share while they handle one event."""

import contextlib
from collections.abc import Iterator

from capsule_core import Engine, Reader
from capsule_core.events import Event
from capsule_plugins.advisor.ledger import Ledger
from capsule_plugins.advisor.records import Records, open_records
from capsule_plugins.advisor.settings import AdvisorSettings
from capsule_plugins.advisor.task import Meter, Task


class Turn:
    """One event, the records behind it, and what is to be said to the model."""

    records: Records
    """Only inside `recording`."""

    def __init__(self, event: Event, reader: Reader, engine: Engine) -> None:
        self.event, self.reader, self.engine = event, reader, engine
        self.main = Reader(reader.session)
        self.settings = engine.settings(AdvisorSettings)
        self.said: list[str] = []

    @contextlib.contextmanager
    def recording(self) -> Iterator[None]:
        """Every other hook waits meanwhile, so slow work belongs outside."""
        with open_records(self.engine) as self.records:
            yield

    @property
    def task(self) -> Task:
        return self.records.get(Task, self.main)

    @property
    def meter(self) -> Meter:
        meter, task = self.records.get(Meter, self.reader), self.task
        if meter.task != task.id:
            meter = self.records.put(Meter(task=task.id, sent_line=meter.sent_line), self.reader)
        if meter.prompts != task.prompts:
            # The user may have changed anything between two messages.
            meter.prompts = task.prompts
            meter.forget_answers()
        return meter

    def ledger(self, reader: Reader) -> Ledger:
        """Give a reader's ledger. Another task starts a fresh epoch."""
        ledger, task = self.records.get(Ledger, reader), self.task
        if ledger.task == task.id:
            return ledger
        return self.records.put(Ledger(task=task.id, project=task.workspace, epoch=task.epoch), reader)

    def say(self, text: str, total: str) -> None:
        self.said.append(text)
        self.records.count(total)
