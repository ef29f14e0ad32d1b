"""Turn what happens into ledger entries that hold no secret and no quotation from a prompt."""

import functools
import re
from collections.abc import Iterable
from typing import NamedTuple

import attrs

import capsule_core
from capsule_core import Engine, Reader, parse_command
from capsule_core.events import AfterTool, ToolCall
from capsule_plugins.advisor.calls import Purpose, capsule_call, command_of
from capsule_plugins.advisor.task import Wording
from capsule_plugins.advisor.turn import Turn
from capsule_plugins.advisor.verdicts import runs_tests, verdict_of

_ENTRY_CHARS = 160
_LONGEST_COMMAND = 20_000
_PIN_DAYS = 7
_PREAMBLE = ("cd", "source", ".", "export", "sleep", "echo")
_DECISION = (
    r"(?i)\bdecision:|\b(?:I|we)(?:'ve| have)? (?:decided|chose|chosen|opted|settled on|ruled out)\b|^decided\b"
    r"|\b(?:I|we)(?:'ll| will|'m going to| am going to) (?:use|keep|go with|switch|stick|leave|avoid|not)\b"
    r"|\b(?:I|we)(?:'ll| will|'m|'re| am)\b.{0,160}\b(?:instead of|rather than)\b|\bgoing with\b|\bkarar\b"
    r"|\bthe (?:\w+ )?(?:root cause|fix|approach|plan|solution) (?:is|was|will be)\b|^root cause:"
)
_PATH_LIKE = r"[\w./-]*(?:/[\w.-]*|\.[a-z]{1,4})(?:::[\w:]+)?"


class Findings(NamedTuple):
    """What one finished call has for the ledger."""

    event: AfterTool
    files: list[str]
    verdict: str | None
    capsule_id: str | None


def examine(event: AfterTool, purpose: Purpose, capsule_id: str | None, engine: Engine) -> Findings:
    call, files, verdict = event.call, [], None
    # A command line may fail long after it has written its file.
    if purpose in ("mutation", "run") if call.kind == "shell" else purpose == "mutation" and not event.exit_code:
        from capsule_plugins.advisor.changes import changed_by

        files = changed_by(call, event.cwd)
    if purpose in ("run", "poll", "mutation") and call.kind in ("shell", "poll", "capsule"):
        verdict = verdict_of(event, capsule_id, engine)
    return Findings(event, files, verdict, None if purpose == "free" else capsule_id)


def write_down(findings: Findings, turn: Turn) -> None:
    call, own = findings.event.call, Scribe(turn, turn.reader)
    # A subagent's edits and tests are its parent's too.
    for scribe in [own, Scribe(turn, turn.main)] if turn.reader.agent else [own]:
        scribe.note_files(findings.files)
        if findings.verdict:
            scribe.note_test(call, findings.verdict)
    if call.kind == "plan" and not findings.event.exit_code:
        own.note_plan(call)
    if call.kind == "capsule" and not findings.event.exit_code:
        own.note_remembered(call)
    if findings.capsule_id:
        own.note_capsule(call, findings.capsule_id)


class Scribe:
    """Writes in one reader's ledger."""

    def __init__(self, turn: Turn, reader: Reader) -> None:
        self._turn, self._reader, self._ledger = turn, reader, turn.ledger(reader)

    def note_files(self, paths: Iterable[str], *, announced: bool = True) -> None:
        self._ledger.add_files(
            [capsule_core.redact(" ".join(path[:400].splitlines())) for path in paths], announced=announced
        )

    def note_plan(self, call: ToolCall) -> None:
        fingerprint = self._turn.engine.state.fingerprint
        self._ledger.update_plan(
            attrs.evolve(item, text=self._clean(item.text), key=item.key and fingerprint(item.key)[:8])
            for item in call.plan[:100]
        )

    def note_remembered(self, call: ToolCall) -> None:
        action, payload = capsule_call(call)
        content, operation = payload.get("content"), str(payload.get("operation", "add")).lower()
        if action == "remember" and operation == "add" and isinstance(content, str):
            self._ledger.add_decisions([self._clean(content)], remembered=True)

    def note_messages(self, messages: list[str]) -> None:
        """Take the agent's decisions, and the opening of its latest message as its progress."""
        progress = ""
        for message in messages:
            prose = re.sub(r"(?s)```.*?(?:```|\Z)", "", capsule_core.redact(message[:20_000])).replace("’", "'")
            sentences = [each.strip("-*# ") for each in re.split(r"(?<=[.!?])\s+|\n+", prose)]
            decisions = [each for each in sentences if re.search(_DECISION, each[:400])]
            self._ledger.add_decisions([self._clean(each) for each in decisions[-3:]])
            progress = next((each for each in sentences if len(each) > 20 and each not in decisions), progress)
        self._ledger.progress = self._clean(progress) or self._ledger.progress

    def note_test(self, call: ToolCall, verdict: str) -> None:
        self._ledger.add_test(self._label(call), " ".join(capsule_core.redact(verdict).split())[:_ENTRY_CHARS])

    def note_capsule(self, call: ToolCall, capsule_id: str) -> None:
        self._ledger.add_capsule(capsule_id, self._label(call))
        self.pin()

    def pin(self, *more: str) -> None:
        engine = self._turn.engine
        owner = f"ledger {engine.state.fingerprint(*self._reader)}"
        engine.store.pin(owner, [*self._ledger.capsules, *more], days=_PIN_DAYS)

    def _label(self, call: ToolCall) -> str:
        """Name a call by its program and paths. Any other argument might be a password."""
        command = capsule_core.redact(command_of(call)[:_LONGEST_COMMAND])
        invocations = [each for each in parse_command(command) if each.program not in _PREAMBLE]
        if not invocations:
            words = [*call.paths[:1]] or [call.kind]
        else:
            main = next(filter(runs_tests, invocations), invocations[0])
            words = [main.program if re.fullmatch(r"[a-z_.+-]{1,20}[\d.]{0,4}", main.program) else "command"]
            words += [
                arg
                for before, arg in zip(("", *main.args), main.args[:12], strict=False)
                if len(arg) <= 120
                and not before.startswith(("--pass", "--token", "-p", "-u"))
                and (arg in ("test", "diff", "log", "show") or (arg[:1] != "-" and re.fullmatch(_PATH_LIKE, arg)))
            ][:2]
        return capsule_core.redact(" ".join(words).replace(f"{self._turn.event.cwd}/", ""))[:_ENTRY_CHARS]

    def _clean(self, text: str) -> str:
        from capsule_plugins.advisor.wording import without_quotations

        # Masking comes before the cut, which could otherwise leave half a secret that no longer looks like one.
        text = " ".join(capsule_core.redact(text[:4_000]).split())[: 2 * _ENTRY_CHARS]
        text = without_quotations(text, self._phrases, self._turn.engine).rstrip(".")
        return text if len(text) <= _ENTRY_CHARS else text[: _ENTRY_CHARS - 1] + "…"

    @functools.cached_property
    def _phrases(self) -> frozenset[int]:
        return frozenset(self._turn.records.get(Wording, self._turn.main).phrases)
