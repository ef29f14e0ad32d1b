"""Count a reader's calls against the contract, and say which are withheld and how to go on."""

import json
import os
import re
from pathlib import Path

from capsule_core import parse_command
from capsule_core.events import ToolCall
from capsule_plugins.advisor.calls import Purpose, git_words
from capsule_plugins.advisor.turn import Turn

_REPEATS_ANSWERED = 3
_REMEMBERED_READS = 48
_REMEMBERED_CALLS = 16
_FILES_WATCHED = 8
_FORCE = r"""(?i)capsule_force\\?["']? ?[=:] ?\\?["']?(?:true|1)\b"""


class Guard:
    """Judges one call of one reader."""

    def __init__(self, turn: Turn, call: ToolCall) -> None:
        self._turn, self._call, self._cwd, self._meter = turn, call, turn.event.cwd, turn.meter
        self._records, self._settings, self._engine = turn.records, turn.settings, turn.engine

    def before(self, purpose: Purpose) -> str:
        """Give the reason for which the call is withheld, or count it and give nothing."""
        task = self._turn.task
        meter, call_id = self._meter, self._engine.state.fingerprint(self._call.call_id)[:10]
        if self._call.call_id and call_id in meter.counted:
            return ""
        is_wanted_subagent = self._turn.reader.agent and task.asks_subagents
        is_spent = not is_wanted_subagent and task.reads is not None and meter.reads >= task.reads
        spent = f"this task's read budget ({task.reads}) is spent. Edit, test or answer with what you have."
        refusal = ""
        if purpose == "read":
            refusal = self._read(spent if is_spent and not self._verifies() else "")
        elif purpose == "plan" and is_spent:
            refusal = self._unless_insisted("plan", spent)
        elif purpose == "spawn":
            if not task.asks_subagents and meter.subagents >= self._settings.subagents:
                refusal = self._unless_insisted(
                    "subagent", "the user did not ask for subagents. Do this part yourself."
                )
            meter.subagents += not refusal
        if not refusal:
            meter.counted = [*meter.counted, call_id][-_REMEMBERED_CALLS:]
        return refusal

    def after_read(self, output: str, capsule_id: str | None) -> None:
        """A repeat that gave something new was no loop. An id and a plain text cannot be compared."""
        meter, signature = self._meter, self._signature()
        if (before := meter.answers.get(signature)) is not None:
            answer = f"i{capsule_id[-8:]}" if capsule_id else f"t{self._engine.state.fingerprint(output)[:8]}"
            if before[:1] == answer[:1] and before != answer:
                meter.repeats = 0
            meter.answers[signature] = answer

    def _read(self, spent: str) -> str:
        meter, signature = self._meter, self._signature()
        is_repeat = signature in meter.answers
        if is_repeat and meter.repeats >= _REPEATS_ANSWERED and self._settings.loop_guard and not self._is_forced():
            way_on = self._way_to_force() or "change one of its arguments, such as the range"
            return self._withhold("loop", "it repeats an earlier read, and nothing has changed since.", way_on)
        if spent and (refusal := self._unless_insisted("read", spent)):
            return refusal
        meter.reads += 1
        meter.repeats = meter.repeats + 1 if is_repeat else 0
        meter.answers.setdefault(signature, "")
        if len(meter.answers) > _REMEMBERED_READS:
            del meter.answers[next(iter(meter.answers))]
        if is_repeat:
            self._records.count("repeated reads")
        return ""

    def _unless_insisted(self, what: str, reason: str) -> str:
        """A host's own tool refuses an unknown field, so there the agent insists by making the call again."""
        meter, signature, way_on = self._meter, self._signature(), self._way_to_force()
        if self._is_forced() or signature in meter.withheld:
            meter.withheld = [each for each in meter.withheld if each != signature]
            self._records.count("forced calls")
            return ""
        if not way_on:
            meter.withheld = [*meter.withheld, signature][-_REMEMBERED_READS:]
        return self._withhold(what, reason, way_on or "make the same call again, which counts as capsule_force=true")

    def _withhold(self, what: str, reason: str, way_on: str) -> str:
        self._records.count(f"withheld: {what}")
        return f"Capsule withheld this call: {reason} If it is indispensable, {way_on}."

    def _way_to_force(self) -> str:
        # A comment leaves the command as the user's permission rules know it, in any shell.
        if self._call.kind == "shell":
            return "end the command with ` # capsule_force=true`"
        return 'add "capsule_force":true to the payload' if self._call.kind == "capsule" else ""

    def _is_forced(self) -> bool:
        return bool(re.search(_FORCE, f"{self._call.command}\n{json.dumps(dict(self._call.arguments), default=str)}"))

    def _verifies(self) -> bool:
        """Looking at one's own change is verification."""
        if not self._meter.mutated:
            return False
        if any(each.program == "git" and git_words(each)[0] == "diff" for each in parse_command(self._call.command)):
            return True
        changed = self._turn.ledger(self._turn.reader).files
        return any(os.path.normpath(self._cwd / name) in changed for name in self._named_files())

    def _signature(self) -> str:
        """The same for two calls only if they ask the same, and no file that they name has changed between."""
        call = self._call
        arguments = {name: value for name, value in call.arguments.items() if name != "description"}
        asked = call.command.strip() or json.dumps(arguments, sort_keys=True, default=str)
        versions = [f"{name} {_version(self._cwd, name)}" for name in self._named_files()]
        return self._engine.state.fingerprint(call.kind, call.name, str(self._cwd), asked, *versions)[:12]

    def _named_files(self) -> list[str]:
        words = [arg for each in parse_command(self._call.command) for arg in each.args if arg[:1] != "-"]
        return [*self._call.paths, *words][-_FILES_WATCHED:]


def _version(cwd: Path, name: str) -> str:
    try:
        status = os.stat(os.path.join(cwd, name))  # noqa: PTH116, PTH118 - several times quicker, on every read
    except (OSError, ValueError):
        return ""
    return f"{status.st_mtime_ns} {status.st_size}"
