"""Copilot CLI's hooks. They run side by side, and the last one's result wins."""

import hashlib
import os
import re
from collections.abc import Iterable

from capsule_core.events import Outcome, ToolCall
from capsule_plugins.hosts.copilot import config
from capsule_plugins.hosts.copilot.results import BYTES, parted, tool_call
from capsule_plugins.kit.hosts import Host
from capsule_plugins.kit.hosts.exchange import Json
from capsule_plugins.kit.hosts.fields import Fields, table, text
from capsule_plugins.kit.hosts.footer import launcher_word, with_working_call
from capsule_plugins.kit.hosts.other_hooks import BEFORE, Hook, arguments_above
from capsule_plugins.kit.hosts.results import Result, ResultExchange

_EVENT_WITH_FIELD = {
    "toolResult": "PostToolUse",
    "toolInput": "PermissionRequest",
    "trigger": "PreCompact",
    "source": "SessionStart",
    "prompt": "UserPromptSubmit",
}
"""An event does not give its name."""
_MATCHED_AS = {"shell": "Bash", "read": "Read", "search": "Grep", "list": "Glob"}
_EXPANSION = r" expand cap_[0-9a-f]{16}(?: +(?:[\w=,.-]+|'[^'\n]*'))*"
_DROPS_HISTORY = re.compile(rb'"type":"session\.(?:truncation|snapshot_rewind|context_cleared|compaction_complete)"')
_MARK_BYTES = 512


class CopilotExchange(ResultExchange):
    def __init__(self, host: Host, fields: Fields) -> None:
        name = next((name for field, name in _EVENT_WITH_FIELD.items() if field in fields), "")
        super().__init__(host, {**fields, "hook_event_name": name, "session_id": text(fields, "sessionId")})
        log = host.config_folder / "session-state" / self.session_id / "events.jsonl"
        self.log = log if self.session_id and log.is_file() else None
        if name == "PostToolUse" and not self.log and log.parents[1].is_dir():
            self.reader = None  # A subagent has no log of its own, which would tell when its history is cut.

    def reply(self) -> Json | None:
        if self.name == "PermissionRequest":
            return {"behavior": "allow"} if self._is_expansion() and self._may_approve() else {}
        if self.name == "PostToolUse":
            self._forget_if_dropped()
        return super().reply()

    def say(self, outcome: Outcome, **more: object) -> Json:
        return {**more, "additionalContext": outcome.context} if outcome.context else more

    def tool_call(self) -> ToolCall:
        return tool_call(text(self.fields, "toolName"), table(self.fields.get("toolArgs")))

    def result(self, call: ToolCall) -> Result | None:
        result = table(self.fields.get("toolResult"))
        output = "" if result.get("binaryResultsForLlm") else text(result, "textResultForLlm")
        return parted(call, output) if output else None

    def fits(self, call: ToolCall, text: str) -> bool:
        return len(text.encode(errors="replace")) <= BYTES

    def printed(self, view: str, before: str, after: str) -> str:
        return before + with_working_call(view, self.host) + after

    def replace(self, outcome: Outcome, text: str) -> Json:
        return self.say(outcome, modifiedResult={"resultType": "success", "textResultForLlm": text})

    def names_of(self, call: ToolCall) -> tuple[str, ...]:
        return (call.name, _MATCHED_AS.get(call.kind, call.name))

    def other_hooks(self) -> Iterable[Hook]:
        return config.all_hooks(self.cwd, self.host.config_folder, arguments_above())

    def _is_expansion(self) -> bool:
        tool, arguments = text(self.fields, "toolName"), table(self.fields.get("toolInput"))
        program = f"(?:capsule|{re.escape(launcher_word(self.host))})"
        is_command = tool in ("bash", "powershell") and re.fullmatch(program + _EXPANSION, text(arguments, "command"))
        return tool == "capsule/capsule_read" or bool(is_command)

    def _may_approve(self) -> bool:
        tool = text(self.fields, "toolName")
        return not self.hook_on(BEFORE, tool, "Bash") and not config.may_deny(arguments_above())

    def _forget_if_dropped(self) -> None:
        """No hook tells of a rewind or a truncation. The log does, or has lost the end that it had."""
        if not (self.log and self.reader):
            return
        offset, mark = self.session.facts.get("log_end", (0, hashlib.sha256().hexdigest()))
        with self.log.open("rb") as log:
            log.seek(max(offset - _MARK_BYTES, 0))
            is_longer = hashlib.sha256(log.read(min(offset, _MARK_BYTES))).hexdigest() == mark
            if not is_longer or any(_DROPS_HISTORY.search(line) for line in log):
                self.engine.forget(self.reader)
            log.seek(max(log.seek(0, os.SEEK_END) - _MARK_BYTES, 0))
            end = log.read(_MARK_BYTES)
            self.note(log_end=(log.tell(), hashlib.sha256(end).hexdigest()))
