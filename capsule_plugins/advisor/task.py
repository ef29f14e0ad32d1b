"""The task that a conversation is on, and what each reader has spent on it. Neither holds text of a prompt."""

import os
import time
from pathlib import Path

import attrs

from capsule_core import Engine
from capsule_plugins._support.roots import repository_root

_MOST_TERMS = 512
_MOST_PHRASES = 8_000


@attrs.define(kw_only=True, eq=False, repr=False, slots=False)
class Task:
    """One for each conversation. Its subagents work on the same task."""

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
    """The merged budget's limit."""
    line: str = ""

    def has_expired(self, lease_seconds: float) -> bool:
        return not self.id or time.time() - self.renewed > lease_seconds

    def root_of(self, cwd: Path, engine: Engine) -> Path | None:
        """Give the task's workspace if *cwd* is in it."""
        if _mark(cwd, engine) == self.workspace:
            return cwd
        return next((folder for folder in cwd.parents if _mark(folder, engine) == self.workspace), None)


@attrs.define(kw_only=True, eq=False, repr=False, slots=False)
class Wording:
    """Keyed hashes of the wording of a conversation's prompts."""

    terms: list[int] = attrs.Factory(list)
    """Of the current task's word stems."""
    phrases: list[int] = attrs.Factory(list)
    """Of runs of words, by which a quotation is kept out of the ledger."""

    def add_terms(self, terms: list[int]) -> None:
        self.terms = list(dict.fromkeys([*terms[: _MOST_TERMS // 2], *self.terms]))[:_MOST_TERMS]

    def add_phrases(self, phrases: list[int]) -> None:
        self.phrases = list(dict.fromkeys([*phrases, *self.phrases]))[:_MOST_PHRASES]


@attrs.define(kw_only=True, eq=False, repr=False, slots=False)
class Meter:
    """One reader's account of the task."""

    task: str = ""
    prompts: int = 0
    reads: int = 0
    subagents: int = 0
    mutated: bool = False
    answers: dict[str, str] = attrs.Factory(dict)
    """Each read since the last change, and what it gave, both as fingerprints."""
    repeats: int = 0
    """Reads in a row that were already in `answers`."""
    withheld: list[str] = attrs.Factory(list)
    """Calls that go through if they come again."""
    counted: list[str] = attrs.Factory(list)
    """The latest call ids, as a host may report one call twice."""
    sent_line: str = ""
    """The budget line that is in this reader's context."""

    def forget_answers(self) -> None:
        self.answers, self.repeats = {}, 0

    def lose_context(self) -> None:
        """What was read is gone, so it may all be read again."""
        self.reads, self.sent_line = 0, ""
        self.forget_answers()


def start_task(cwd: Path, engine: Engine, *, after: Task, prompt: str = "") -> Task:
    now = time.time()
    return Task(
        id=engine.state.fingerprint("task", prompt, os.urandom(8).hex())[:16],
        workspace=_mark(_workspace_of(cwd), engine),
        started=now,
        renewed=now,
        epoch=after.epoch + 1,
    )


def is_same_workspace(task: Task, cwd: Path, engine: Engine) -> bool:
    """A subfolder belongs to the workspace, except under the home or root folder, which hold every project."""
    root = task.root_of(cwd, engine)
    return root is not None and (root not in (Path.home(), Path(root.anchor)) or root == cwd)


def _workspace_of(cwd: Path) -> Path:
    """Give the repository around *cwd*, as an agent's current folder wanders within it."""
    root = repository_root(cwd)
    return cwd if root is None or root == Path.home() else root


def _mark(folder: Path, engine: Engine) -> str:
    return engine.state.fingerprint("workspace", str(folder))[:16]
