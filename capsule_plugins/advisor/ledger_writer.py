"""Write what happens into the ledger, with no secret and no quotation from a prompt, and hand the ledger back."""

import functools
import re
import time
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import attrs

from capsule_core import Reader, plugin
from capsule_core.events import AfterTool, Original, ToolCall
from capsule_core.plugin import Invocation, parse_command
from capsule_plugins.advisor.calls import Purpose, capsule_call, changed_by, command_of, is_scratch, with_checks
from capsule_plugins.advisor.ledger import NO_VERDICT, ledger_of
from capsule_plugins.advisor.task import Conversation

_LEDGER_CHARS = 1_200
_MESSAGE_LOG_BYTES = 4 * 2**20
_MESSAGES_READ = 60
_SCAN_SECONDS = 0.5
_MOST_SCANNED_FILES = 30
_BUILD_TOOLS = frozenset("npm pnpm yarn bun cargo go make mvn mvnw gradle gradlew dotnet".split())
_RUNNER = r"(?:py|run|unit|c)_?tests?(?:\.py|\.sh)?|jest|vitest|mocha|rspec|tox|nox|phpunit"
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


class Effects(NamedTuple):
    """What one finished call has for the ledger."""

    files: list[str]
    verdict: str | None
    capsule_id: str | None


def effects_of(event: AfterTool, purpose: Purpose, original: Original) -> Effects:
    """Work out which files a call changed and how its tests went. This is slow, so it runs outside a transaction."""
    call, files, verdict = event.call, [], None
    # A command line may fail long after it has written its file.
    is_command = call.kind == "shell" and purpose in ("mutation", "run")
    if is_command or (purpose == "mutation" and not event.exit_code):
        files = changed_by(call, event.cwd)
    if purpose in ("run", "poll", "mutation") and call.kind in ("shell", "poll", "capsule"):
        verdict = _test_verdict(event, original)
    return Effects(files, verdict, None if purpose == "free" else event.capsule_id)


def record(event: AfterTool, effects: Effects, conversation: Conversation) -> None:
    """Write a finished call into its reader's ledger. A subagent's edits and tests go into its parent's too."""
    call = event.call
    for reader in {conversation.reader, conversation.main_reader}:
        writer = LedgerWriter(conversation, reader)
        writer.add_files(effects.files)
        if effects.verdict:
            writer.add_test(call, effects.verdict)
    own = LedgerWriter(conversation, conversation.reader)
    if call.kind == "plan" and not event.exit_code:
        own.add_plan(call)
    if call.kind == "capsule" and not event.exit_code:
        own.add_remembered(call)
    if effects.capsule_id:
        own.add_capsule(call, effects.capsule_id)


def restore(conversation: Conversation, root: Path, *, since: float) -> None:
    """Complete the ledger from the host's log and the workspace at *root*, and tell it to the model."""
    from capsule_core.logs import Message
    from capsule_plugins.advisor.pressure import read_tail

    cwd, store = conversation.event.cwd, conversation.engine.store
    records = read_tail(conversation, max_bytes=_MESSAGE_LOG_BYTES).records
    messages = [each.text for each in records if isinstance(each, Message) and each.time >= since]
    modified = _modified_since(since, root)
    with conversation.transaction():
        ledger, writer = ledger_of(conversation, conversation.reader), LedgerWriter(conversation, conversation.reader)
        writer.add_messages(messages[-_MESSAGES_READ:])
        writer.add_files(modified, announced=False)
        ledger.capsules = {each: what for each, what in ledger.capsules.items() if store.origins(each)}
        text = ledger.text(cwd)
        if len(text) > _LEDGER_CHARS:
            whole = store.put(text.encode(errors="replace"), kind="ledger")
            writer.pin(whole)
            text = ledger.excerpt(cwd, _LEDGER_CHARS, whole)
        if text:
            ledger.probe = "armed"
            conversation.tell(text, "ledgers restored")


class LedgerWriter:
    """Redacts entries, and adds them to one reader's ledger."""

    def __init__(self, conversation: Conversation, reader: Reader) -> None:
        self._conversation, self._engine = conversation, conversation.engine
        self._reader, self._ledger = reader, ledger_of(conversation, reader)

    def add_files(self, paths: Iterable[str], *, announced: bool = True) -> None:
        self._ledger.add_files(
            [plugin.redact(" ".join(path[:400].splitlines())) for path in paths], announced=announced
        )

    def add_plan(self, call: ToolCall) -> None:
        fingerprint = self._engine.state.fingerprint
        self._ledger.update_plan(
            attrs.evolve(item, text=self._clean(item.text), key=item.key and fingerprint(item.key)[:8])
            for item in call.plan[:100]
        )

    def add_remembered(self, call: ToolCall) -> None:
        action, payload = capsule_call(call)
        content, operation = payload.get("content"), str(payload.get("operation", "add")).lower()
        if action == "remember" and operation == "add" and isinstance(content, str):
            self._ledger.add_decisions([self._clean(content)], remembered=True)

    def add_messages(self, messages: list[str]) -> None:
        """Take the agent's decisions, and the opening of its latest message as its progress."""
        progress = ""
        for message in messages:
            prose = re.sub(r"(?s)```.*?(?:```|\Z)", "", plugin.redact(message[:20_000])).replace("’", "'")
            sentences = [each.strip("-*# ") for each in re.split(r"(?<=[.!?])\s+|\n+", prose)]
            decisions = [each for each in sentences if re.search(_DECISION, each[:400])]
            self._ledger.add_decisions([self._clean(each) for each in decisions[-3:]])
            progress = next((each for each in sentences if len(each) > 20 and each not in decisions), progress)
        self._ledger.progress = self._clean(progress) or self._ledger.progress

    def add_test(self, call: ToolCall, verdict: str) -> None:
        self._ledger.add_test(self._label(call), " ".join(plugin.redact(verdict).split())[:_ENTRY_CHARS])

    def add_capsule(self, call: ToolCall, capsule_id: str) -> None:
        self._ledger.add_capsule(capsule_id, self._label(call))
        self.pin()

    def pin(self, *more: str) -> None:
        """Keep the collector from the ledger's capsules, and from *more*."""
        owner = f"ledger {self._engine.state.fingerprint(*self._reader)}"
        self._engine.store.pin(owner, [*self._ledger.capsules, *more], days=_PIN_DAYS)

    def _label(self, call: ToolCall) -> str:
        """Name a call by its program and paths. Any other argument might be a password."""
        command = plugin.redact(command_of(call)[:_LONGEST_COMMAND])
        invocations = [each for each in with_checks(parse_command(command)) if each.program not in _PREAMBLE]
        if not invocations:
            words = [*call.paths[:1]] or [call.kind]
        else:
            main = next(filter(_runs_tests, invocations), invocations[0])
            words = [main.program if re.fullmatch(r"[a-z_.+-]{1,20}[\d.]{0,4}", main.program) else "command"]
            words += [
                arg
                for before, arg in zip(("", *main.args), main.args[:12], strict=False)
                if len(arg) <= 120
                and not before.startswith(("--pass", "--token", "-p", "-u"))
                and (arg in ("test", "diff", "log", "show") or (arg[:1] != "-" and re.fullmatch(_PATH_LIKE, arg)))
            ][:2]
        return plugin.redact(" ".join(words).replace(f"{self._conversation.event.cwd}/", ""))[:_ENTRY_CHARS]

    def _clean(self, text: str) -> str:
        """Make *text* one short line with no secret and no quotation."""
        from capsule_plugins.advisor.fingerprints import without_quotations

        # Masking comes before the cut, which could otherwise leave half a secret that no longer looks like one.
        text = " ".join(plugin.redact(text[:4_000]).split())[: 2 * _ENTRY_CHARS]
        text = without_quotations(text, self._phrases, self._engine).rstrip(".")
        return text if len(text) <= _ENTRY_CHARS else text[: _ENTRY_CHARS - 1] + "…"

    @functools.cached_property
    def _phrases(self) -> frozenset[int]:
        return frozenset(self._conversation.prompt_hashes.phrases)


def _test_verdict(event: AfterTool, original: Original) -> str | None:
    """Give the outcome of a test run. Where a known runner gave none, as when it crashed, its status stands in."""
    is_runner = any(map(_runs_tests, parse_command(command_of(event.call))))
    verdict = original.verdict or (NO_VERDICT if is_runner else None)
    return f"{verdict}, exit {event.exit_code}" if verdict and event.exit_code else verdict


def _runs_tests(invocation: Invocation) -> bool:
    program, args = invocation.program, invocation.args
    if {"--version", "--help", "-h", "--collect-only"}.intersection(args):
        return False
    if program in _BUILD_TOOLS:
        return "test" in args[:2]
    if program.startswith("python") and args:
        program, args = args[0].rpartition("/")[2], args[1:]
    return bool(re.fullmatch(_RUNNER, program)) or (program == "manage.py" and args[:1] == ("test",))


def _modified_since(moment: float, root: Path) -> list[str]:
    """Find the files that a script or a formatter changed unannounced. A flood of them is a checkout or a build."""
    from capsule_plugins.kit.ignore import walk

    deadline, found = time.monotonic() + _SCAN_SECONDS, []
    for entry in walk(root) if root.is_dir() else ():
        if entry.status.st_mtime >= moment and not is_scratch(entry.path) and "__pycache__" not in entry.path:
            found.append(str(root / entry.path))
        if len(found) > _MOST_SCANNED_FILES:
            return []
        if time.monotonic() > deadline:
            break
    return found
