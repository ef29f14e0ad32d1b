"""Claude Code's hooks, and the calls of Capsule's module inside it."""

import re

from capsule_core import recovery_id
from capsule_core.events import ToolCall
from capsule_plugins.hosts import tickets
from capsule_plugins.hosts.claude import limits, presence
from capsule_plugins.hosts.claude.results import Slot, slot_of, split_numbered, split_status
from capsule_plugins.hosts.claude.tools import tool_call
from capsule_plugins.hosts.exchange import Answer, Exchange
from capsule_plugins.hosts.fields import table, text


class ClaudeExchange(Exchange):
    host = "claude"

    def answer(self) -> Answer:
        match self.name:
            case "PostToolUseFailure":
                return self._after_failure()
            case "ModuleLoaded":
                presence.note(self.engine, text(self.fields, "session_id"))
                return {}
            case "ModuleResult":
                return self._for_module()
        return super().answer()

    def start(self) -> Answer:
        from capsule_plugins.hosts.claude import trap

        answer = super().start()
        if self.fields.get("source") != "compact":
            presence.forget(self.engine, text(self.fields, "session_id"))
        trap.install(self.engine)
        return answer

    def before_tool(self) -> Answer:
        self._forget_if_rewound()
        return super().before_tool()

    def _forget_if_rewound(self) -> None:
        """Look once in each turn. The hook for the prompt would be too early: the log has its row only afterwards."""
        reader, turn = self.reader, text(self.fields, "prompt_id")
        if not (reader and turn and self.log) or reader.agent or self.engine.was_shown(reader, "turn", turn):
            return
        from capsule_plugins.hosts.claude.rewinds import keeps_earlier_results

        if self.log.is_file() and not keeps_earlier_results(self.log, turn):
            self.engine.forget(reader)
        self.engine.mark_shown(reader, "turn", turn)

    def tool_call(self) -> ToolCall:
        task = table(table(self.fields.get("tool_response")).get("task"))
        name, arguments = text(self.fields, "tool_name"), table(self.fields.get("tool_input"))
        return tool_call(name, arguments, self.call_id, task_id=text(task, "id"))

    def issue_ticket(self, call: ToolCall) -> None:
        if self.reader and call.arguments.get("run_in_background"):
            # A call that the user refused has left its ticket, and the trap would take it for this one's.
            for call_id in tickets.waiting_for(self.engine, self.reader.session, call.command):
                tickets.revoke(self.engine, call_id)
        elif self.reader:
            command = self.engine.state.fingerprint(call.command)
            chars = limits.shell_chars(self.cwd, self.engine.environ)
            tickets.issue(self.engine, self.call_id, tickets.Ticket(*self.reader, str(self.cwd), command, chars))

    def after_tool(self) -> Answer:
        ticket = self.revoke_ticket()
        call, response = self.tool_call(), self.fields.get("tool_response")
        # The host counts status 1 from grep or diff as success, and then explains it instead of giving it.
        exit_code = 0 if call.kind == "shell" and not table(response).get("returnCodeInterpretation") else None
        slot = slot_of(call, response, ticket.limit if ticket else limits.SHELL_CHARS)
        replacement = self._replacement(call, slot, exit_code) if slot else None
        reply = self.notify_result(call, slot.text if slot else "", exit_code)
        return self.say(reply) if replacement is None else self.say(reply, updatedToolOutput=replacement)

    @property
    def _module_works(self) -> bool:
        return self.settings.claude_module and presence.is_noted(self.engine, text(self.fields, "session_id"))

    def _replacement(self, call: ToolCall, slot: Slot, exit_code: int | None) -> object:
        if (call.kind == "read" and self._module_works) or (call.kind == "shell" and _is_from_trap(slot.text)):
            return None
        if not (self.settings.claude_read_fallback if call.kind == "read" else self.settings.replace_results):
            if not slot.file:
                self.let_pass(call, slot.text, slot.limits, exit_code)
            return None
        if slot.file:
            with slot.file.open("rb") as whole:
                view = self.reduce(call, whole, slot.limits, exit_code)
        else:
            view = self.reduce(call, slot.text, slot.limits, exit_code)
        replacement = slot.holding(view.text) if view.shortened else None
        if replacement is not None or not view.shortened:
            self.send(view)
        return replacement

    def _after_failure(self) -> Answer:
        self.revoke_ticket()
        call = self.tool_call()
        _, output, exit_code = split_status(text(self.fields, "error"))
        if call.kind == "shell" and exit_code and not self._module_works and not _is_from_trap(output):
            self.let_pass(call, output, limits.UNCUT, exit_code)
        return self.say(self.notify_result(call, output, exit_code or 1))

    def _for_module(self) -> Answer:
        """The module has the very text that the model is about to get, and can set it."""
        if not self._module_works:
            return {}
        call, result = self.tool_call(), text(self.fields, "text")
        before = after = ""
        exit_code = None
        if call.kind == "read":
            output, after = split_numbered(result)
        else:
            before, output, exit_code = split_status(result)
        if not output or (call.kind != "read" and (not exit_code or _is_from_trap(output))):
            return {}
        view = self.send(self.reduce(call, output, limits.UNCUT, exit_code))
        return {} if view is None else {"text": before + view + after}


def _is_from_trap(output: str) -> bool:
    """The trap's view need not be the end: the host, or a child that the command left, may add to it."""
    return any(recovery_id(line) for line in re.findall(r"(?m)^\[exit \d+; .*", output))
