"""Count a reader's calls, and withhold a loop of reads or a call past a limit that the user has set."""

import json
import os
import re
from pathlib import Path

from capsule_core import Capture
from capsule_core.events import ToolCall
from capsule_core.plugin import parse_command
from capsule_plugins.advisor.calls import Purpose, git_words
from capsule_plugins.advisor.ledger import ledger_of
from capsule_plugins.advisor.task import Conversation

_REPEATS_ALLOWED = 3
_REMEMBERED_READS = 48
_REMEMBERED_CALLS = 16
_FILES_WATCHED = 8
_FORCE = r"""(?i)capsule_force\\?["']? ?[=:] ?\\?["']?(?:true|1)\b"""


class Guard:
    """Judges one call of one reader."""

    def __init__(self, conversation: Conversation, call: ToolCall) -> None:
        self._conversation, self._call, self._activity = conversation, call, conversation.activity
        self._engine, self._reader, self._cwd = conversation.engine, conversation.reader, conversation.event.cwd

    def before(self, purpose: Purpose) -> str:
        """Give the reason for which the call is withheld, or count it and give nothing."""
        activity, call_id = self._activity, self._engine.state.fingerprint(self._call.call_id)[:10]
        if self._call.call_id and call_id in activity.counted:
            return ""
        if refusal := (self._loop() if purpose == "read" else "") or self._past_limit(purpose):
            return refusal
        activity.counted = [*activity.counted, call_id][-_REMEMBERED_CALLS:]
        if purpose == "read":
            activity.reads += 1
        elif purpose == "spawn":
            activity.subagents += 1
        return ""

    def after_read(self, output: str | None, capture: Capture) -> None:
        """Note whether a read gave its reader anything new. *output* is the original, or `None` if it is not known."""
        activity, signature = self._activity, self._signature()
        result = "" if output is None else self._engine.state.fingerprint(output)[:12]
        is_same = activity.results.pop(signature, None) == result
        if output is None:
            activity.repeats = 0
            return
        activity.results[signature] = result
        if len(activity.results) > _REMEMBERED_READS:
            del activity.results[next(iter(activity.results))]
        if is_same and self._reader_has(capture):
            activity.repeats += 1
            # The note goes when the reader's memory does: with time, a rewind or a compaction.
            self._engine.mark_shown(self._reader, "read", signature, result)
            self._conversation.count("repeated reads")
        else:
            activity.repeats = 0

    def _reader_has(self, capture: Capture) -> bool:
        if not capture.lines:
            # A read tool gives no text for an image, or where the host itself says that the file is unchanged.
            return self._call.kind == "read" and not capture.failed
        return self._engine.reader_has(capture)

    def _loop(self) -> str:
        if not self._conversation.settings.loop_guard or self._activity.repeats < _REPEATS_ALLOWED or self._is_forced():
            return ""
        signature = self._signature()
        if not self._engine.was_shown(self._reader, "read", signature, self._activity.results.get(signature, "")):
            return ""
        way_on = self._way_to_force() or "change one of its arguments, such as the range"
        return self._withhold("loop", "it repeats an earlier read, and nothing has changed since.", way_on)

    def _past_limit(self, purpose: Purpose) -> str:
        task, activity, most_subagents = self._conversation.task, self._activity, self._conversation.settings.subagents
        if task.asks_subagents and (purpose == "spawn" or self._reader.agent):
            return ""
        if purpose == "spawn" and most_subagents is not None and activity.subagents >= most_subagents:
            return self._unless_forced("subagent", "the user did not ask for subagents. Do this part yourself.")
        is_spent = task.reads is not None and activity.reads >= task.reads
        if is_spent and (purpose == "plan" or (purpose == "read" and not self._looks_at_own_change())):
            reason = f"this task's read budget ({task.reads}) is spent. Edit, test or answer with what you have."
            return self._unless_forced(purpose, reason)
        return ""

    def _unless_forced(self, what: str, reason: str) -> str:
        """Withhold the call unless it is forced. A host's tool has no field for that, so there a retry counts."""
        activity, signature, way_on = self._activity, self._signature(), self._way_to_force()
        if self._is_forced() or signature in activity.withheld:
            activity.withheld = [each for each in activity.withheld if each != signature]
            self._conversation.count("forced calls")
            return ""
        if not way_on:
            activity.withheld = [*activity.withheld, signature][-_REMEMBERED_READS:]
        return self._withhold(what, reason, way_on or "make the same call again, which counts as capsule_force=true")

    def _withhold(self, what: str, reason: str, way_on: str) -> str:
        self._conversation.count(f"withheld: {what}")
        return f"Capsule withheld this call: {reason} If it is indispensable, {way_on}."

    def _way_to_force(self) -> str:
        # A comment leaves the command as the user's permission rules know it, in any shell.
        if self._call.kind == "shell":
            return "end the command with ` # capsule_force=true`"
        return 'add "capsule_force":true to the payload' if self._call.kind == "capsule" else ""

    def _is_forced(self) -> bool:
        return bool(re.search(_FORCE, f"{self._call.command}\n{json.dumps(dict(self._call.arguments), default=str)}"))

    def _looks_at_own_change(self) -> bool:
        if not self._activity.mutated:
            return False
        if any(each.program == "git" and git_words(each)[0] == "diff" for each in parse_command(self._call.command)):
            return True
        changed = ledger_of(self._conversation, self._reader).files
        return any(os.path.normpath(self._cwd / name) in changed for name in self._named_files())

    def _signature(self) -> str:
        """Give a fingerprint that two calls share only if they ask the same, and no file that they name has changed."""
        call = self._call
        arguments = {name: value for name, value in call.arguments.items() if name != "description"}
        asked = call.command.strip() or json.dumps(arguments, sort_keys=True, default=str)
        versions = [f"{name} {_version(self._cwd, name)}" for name in self._named_files()]
        return self._engine.state.fingerprint(call.kind, call.name, str(self._cwd), asked, *versions)[:12]

    def _named_files(self) -> list[str]:
        words = [arg for each in parse_command(self._call.command) for arg in each.args if not arg.startswith("-")]
        return [*self._call.paths, *words][-_FILES_WATCHED:]


def _version(cwd: Path, name: str) -> str:
    try:
        status = os.stat(os.path.join(cwd, name))  # noqa: PTH116, PTH118 - several times quicker, on every read
    except (OSError, ValueError):
        return ""
    return f"{status.st_mtime_ns} {status.st_size}"
