"""Ask Claude Code whether its own tools could do what a call of Capsule's is about to do.

Only the module can put such a question, and the action may run in another process than the hooks that the module
calls. So questions and answers pass through two files beside the call's ticket.
"""

import contextlib
import json
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from capsule_core import Caller, Effect, Engine
from capsule_plugins.hosts.claude.limits import mcp_limits
from capsule_plugins.kit.hosts import tickets
from capsule_plugins.kit.hosts.fields import Fields, table, text

TOOLS = {
    Effect.READ: ("Read", "Grep"),
    Effect.WRITE: ("Edit", "Write"),
    Effect.EXECUTE: ("Bash", "PowerShell"),
    Effect.NETWORK: ("WebFetch",),
}
"""The host's tools that an action stands in for."""
_BATCH = 200
_PATIENCE_SECONDS = 60
_POLL_SECONDS = 0.002
_IDLE_SECONDS = 1.0

Question = tuple[str, dict[str, object]]


class ClaudePermissions:
    """The host's verdicts for one call. A *preapproved* call needs an outright yes."""

    def __init__(self, engine: Engine, call_id: str, ticket: tickets.Ticket | None, *, preapproved: bool) -> None:
        self._engine, self._call_id, self._ticket, self._preapproved = engine, call_id, ticket, preapproved
        self._verdicts: dict[str, Fields] = {}
        self._lock = threading.Lock()

    def __call__(self, effect: Effect, targets: Sequence[str]) -> Mapping[str, str]:
        if self._ticket is None:
            return dict.fromkeys(targets, "Claude Code's hooks did not announce this call, so it cannot be asked")
        if reason := self._ticket.barred.get(str(effect.name)):
            return dict.fromkeys(targets, reason)
        ordinary = _questions(effect, _ordinary_target(effect, self._ticket.cwd))
        questions = {target: _questions(effect, target) for target in targets}
        with self._lock:
            self._ask([*ordinary, *(question for each in questions.values() for question in each)])
        reasons = {}
        for target, asked in questions.items():
            pairs = list(zip(asked, ordinary, strict=True))
            if effect is Effect.EXECUTE:
                # A session may have either shell, and needs only one.
                pairs = [pair for pair in pairs if not self._verdicts[json.dumps(pair[0])].get("absent")] or pairs
            reasons[target] = next(filter(None, (self._objection(*pair) for pair in pairs)), "")
        return {target: reason for target, reason in reasons.items() if reason}

    def _objection(self, question: Question, ordinary: Question) -> str:
        """Give the reason why the host would not do this unasked, or nothing.

        The user has approved the `capsule` tool itself. That answers the question which the host puts about any
        command or edit, but not one that a rule raises, or that this target raises and an ordinary one does not.
        """
        verdict = self._verdicts[json.dumps(question)]
        decision, rule = verdict.get("decision"), text(verdict, "rule", "setting", "plugin")
        if decision == "allow":
            return ""
        if verdict.get("absent"):
            return f"this agent has no {question[0]} tool"
        if decision != "ask":
            return f"Claude Code denies it ({rule or text(verdict, 'reason') or 'no answer'})"
        is_routine = self._verdicts[json.dumps(ordinary)].get("decision") == "ask" and not self._is_guarded(question)
        if is_routine and not rule and not self._preapproved:
            return ""
        return f"Claude Code asks the user first{f' ({rule})' if rule else ''}"

    def _is_guarded(self, question: Question) -> bool:
        """The host guards its own and git's files, but says no more of them than of any edit that it asks about."""
        if not (self._ticket and (path := question[1].get("file_path"))):
            return False
        file, cwd = Path(str(path)), Path(self._ticket.cwd).resolve()
        return not file.is_relative_to(cwd) or any(part.startswith(".") for part in file.relative_to(cwd).parts)

    def _ask(self, questions: list[Question]) -> None:
        new = [
            each for key, each in {json.dumps(each): each for each in questions}.items() if key not in self._verdicts
        ]
        silent = False
        for start in range(0, len(new), _BATCH):
            batch = new[start : start + _BATCH]
            answers = None if silent else self._exchange(batch)
            silent = answers is None or len(answers) != len(batch)
            for at, question in enumerate(batch):
                self._verdicts[json.dumps(question)] = table(answers[at]) if answers and not silent else {}

    def _exchange(self, questions: list[Question]) -> Any:
        asked, answered = _mailbox(self._engine, self._call_id)
        _post(asked, questions)
        return _collect(answered, _PATIENCE_SECONDS)


def caller_of(meta: Fields, engine: Engine, *, preapproved: bool) -> Caller:
    """Describe who made an MCP call. Only the hook before it knows the agent and its folder, and left a ticket."""
    call_id = text(meta, "claudecode/toolUseId")
    ticket, host = tickets.find(engine, call_id), mcp_limits(engine.environ)
    refusals = ClaudePermissions(engine, call_id, ticket, preapproved=preapproved)
    if ticket is None:
        return Caller(host=host, refusals=refusals)

    def note_answer(answer: str) -> None:
        tickets.issue(engine, call_id, ticket._replace(answer=tickets.digest(engine, answer)))

    cwd, project = Path(ticket.cwd), Path(ticket.project)
    return Caller(cwd=cwd, project=project, reader=ticket.reader, host=host, refusals=refusals, answered=note_answer)


def relay(engine: Engine, call_id: str, answers: object) -> Any:
    """Take the module's *answers*, and wait a moment for the action's next questions."""
    asked, answered = _mailbox(engine, call_id)
    if answers:
        _post(answered, answers)
    return _collect(asked, _IDLE_SECONDS, while_exists=asked.with_suffix("")) or []


def _questions(effect: Effect, target: str) -> list[Question]:
    if effect is Effect.EXECUTE:
        return [(shell, {"command": target, "dangerouslyDisableSandbox": True}) for shell in TOOLS[effect]]
    if effect is Effect.NETWORK:
        return [("WebFetch", {"url": target, "prompt": ""})]
    if effect is Effect.WRITE:
        edit = {"file_path": target, "old_string": "a", "new_string": "b"}
        return [("Edit", dict(edit)), ("Write", {"file_path": target, "content": ""})]
    return [("Read", {"file_path": target})]


def _ordinary_target(effect: Effect, cwd: str) -> str:
    others = {Effect.EXECUTE: "./an-ordinary-program", Effect.NETWORK: "https://ordinary.example/"}
    return others.get(effect, str(Path(cwd, "an-ordinary-file")))


def _mailbox(engine: Engine, call_id: str) -> Iterator[Path]:
    if not tickets.is_call_id(call_id):
        raise ValueError("no call id")
    return (engine.state.path / tickets.FOLDER / f"{call_id}.{suffix}" for suffix in ("asked", "answered"))


def _post(path: Path, message: object) -> None:
    draft = path.with_name(f"{path.name}.draft")
    draft.touch(mode=0o600)
    draft.write_text(json.dumps(message), encoding="ascii")
    draft.replace(path)


def _collect(path: Path, seconds: float, *, while_exists: Path | None = None) -> Any:
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline and (while_exists is None or while_exists.exists()):
        with contextlib.suppress(FileNotFoundError, PermissionError):
            message = path.read_bytes()
            path.unlink()
            return json.loads(message)
        time.sleep(_POLL_SECONDS)
    return None
