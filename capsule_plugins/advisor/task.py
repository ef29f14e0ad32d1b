"""The task that a conversation is on, and each reader's calls in it. No record holds the text of a prompt."""

import contextlib
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import ClassVar

import attrs

from capsule_core import Engine, Reader
from capsule_core.events import Event
from capsule_plugins.advisor import signals
from capsule_plugins.advisor.database import Records, open_records
from capsule_plugins.advisor.settings import AdvisorSettings
from capsule_plugins.kit.roots import repository_root

_MOST_TERMS = 512
_MOST_PHRASES = 8_000


@attrs.define(kw_only=True, eq=False, repr=False, slots=False)
class Task:
    """What a conversation is working on. Its subagents work on the same task."""

    stored_as: ClassVar[str] = "Task"
    id: str = ""
    workspace: str = ""
    """The fingerprint of the folder in which the task holds."""
    started: float = 0
    renewed: float = 0
    epoch: int = 0
    """The conversation's tasks so far."""
    prompts: int = 0
    trivial: bool = True
    complex: bool = False
    lanes: list[str] = attrs.Factory(list)
    asks_detail: bool = False
    asks_raw: bool = False
    asks_subagents: bool = False
    asks_worktree: bool = False
    reads: int | None = None
    """The contract's limit, if it has one."""
    line: str = ""
    """The contract, as the model is told it."""

    def successor(self, cwd: Path, engine: Engine) -> "Task":
        """Give the next task, whose workspace is the repository around *cwd*, or else that folder."""
        root, now = repository_root(cwd), time.time()
        workspace = _fingerprint(cwd if root is None or root == Path.home() else root, engine)
        return Task(id=os.urandom(8).hex(), workspace=workspace, started=now, renewed=now, epoch=self.epoch + 1)

    def has_expired(self, ttl_seconds: float) -> bool:
        return not self.id or time.time() - self.renewed > ttl_seconds

    def root_of(self, cwd: Path, engine: Engine) -> Path | None:
        """Give the task's workspace if *cwd* is in it."""
        return next((each for each in (cwd, *cwd.parents) if _fingerprint(each, engine) == self.workspace), None)

    def is_live_in(self, cwd: Path, engine: Engine) -> bool:
        """Say whether the task has not expired, and *cwd* belongs to its workspace."""
        if self.has_expired(engine.settings(AdvisorSettings).ttl_seconds) or not (root := self.root_of(cwd, engine)):
            return False
        # The home and root folders hold every project, so their subfolders are other workspaces.
        return root == cwd or root not in (Path.home(), Path(root.anchor))


def _fingerprint(workspace: Path, engine: Engine) -> str:
    return engine.state.fingerprint("workspace", str(workspace))[:16]


@attrs.define(kw_only=True, eq=False, repr=False, slots=False)
class PromptHashes:
    """Keyed hashes of the words of a conversation's prompts."""

    stored_as: ClassVar[str] = "Wording"
    terms: list[int] = attrs.Factory(list)
    """Of the current task's word stems."""
    phrases: list[int] = attrs.Factory(list)
    """Of runs of words, by which a quotation is kept out of the ledger."""

    def add_terms(self, terms: list[int]) -> None:
        self.terms = list(dict.fromkeys([*terms[: _MOST_TERMS // 2], *self.terms]))[:_MOST_TERMS]

    def add_phrases(self, phrases: list[int]) -> None:
        self.phrases = list(dict.fromkeys([*phrases, *self.phrases]))[:_MOST_PHRASES]


@attrs.define(kw_only=True, eq=False, repr=False, slots=False)
class Activity:
    """What one reader has done in the task. Calls and results are fingerprints."""

    stored_as: ClassVar[str] = "Meter"
    task: str = ""
    prompts: int = 0
    reads: int = 0
    subagents: int = 0
    mutated: bool = False
    results: dict[str, str] = attrs.Factory(dict)
    """The result of each read since the last change."""
    repeats: int = 0
    """Reads in a row that gave the reader nothing new."""
    withheld: list[str] = attrs.Factory(list)
    """Calls that go through if they come again."""
    counted: list[str] = attrs.Factory(list)
    """The latest call ids, as a host may report one call twice."""
    sent_line: str = ""
    """The contract that is in this reader's context."""

    def forget_results(self) -> None:
        self.results, self.repeats = {}, 0

    def lose_context(self) -> None:
        """Start the counts again, since all that was read is gone."""
        self.reads, self.sent_line = 0, ""
        self.forget_results()


class Conversation:
    """One reader's records while an event is handled, and the notices for the model that come of it."""

    records: Records
    """Only inside `transaction`."""

    def __init__(self, event: Event, reader: Reader, engine: Engine) -> None:
        self.event, self.reader, self.engine = event, reader, engine
        self.main_reader = Reader(reader.session)
        self.settings = engine.settings(AdvisorSettings).in_force()
        self.notices: list[str] = []

    @contextlib.contextmanager
    def transaction(self) -> Iterator[None]:
        """Open the records. Every other hook waits meanwhile, so slow work belongs outside."""
        with open_records(self.engine) as self.records:
            yield

    @property
    def task(self) -> Task:
        return self.records.get(Task, self.main_reader)

    @property
    def prompt_hashes(self) -> PromptHashes:
        return self.records.get(PromptHashes, self.main_reader)

    @property
    def activity(self) -> Activity:
        activity, task = self.records.get(Activity, self.reader), self.task
        if activity.task != task.id:
            activity = self.records.put(Activity(task=task.id, sent_line=activity.sent_line), self.reader)
        if activity.prompts != task.prompts:
            # The user may have changed anything between two messages.
            activity.prompts = task.prompts
            activity.forget_results()
        return activity

    def count(self, counter: str, amount: int = 1) -> None:
        self.records.count(counter, self.event.project, amount)

    def tell(self, notice: str, counter: str) -> None:
        """Add a notice for the model, and count it."""
        self.notices.append(notice)
        self.count(counter)

    def start_task(self) -> None:
        if self.task.id:
            self.end_task()
            if self.settings.enabled:
                # Nothing that was read for the old task answers a read for the new one.
                self.engine.forget(self.main_reader)
        self.records.put(self.task.successor(self.event.cwd, self.engine), self.main_reader)
        self.prompt_hashes.terms = []
        self.count("tasks")

    def renew_task(self) -> None:
        self.task.renewed = time.time()
        if self.task.asks_raw:
            signals.write("raw", self.main_reader, "1", self.engine, seconds=self.settings.ttl_seconds)

    def end_task(self) -> None:
        self.task.renewed = 0
        signals.clear("raw", self.main_reader, self.engine)
        signals.clear("poll", self.main_reader, self.engine)
