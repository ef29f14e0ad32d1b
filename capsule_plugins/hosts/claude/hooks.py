"""Claude Code's hooks, and the calls of Capsule's module inside it.

Hooks run side by side, so the one after a tool cannot know what another will mask. The module gets each result
after all of them, and takes over wherever the host runs it.
"""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from capsule_core import Effect, View, recovery_id
from capsule_core.events import ToolCall
from capsule_plugins.hosts import tickets
from capsule_plugins.hosts.claude import limits, other_hooks, permissions, reads
from capsule_plugins.hosts.claude.results import Slot, slot_of, split_numbered, split_status
from capsule_plugins.hosts.claude.tools import tool_call
from capsule_plugins.hosts.exchange import Answer, Exchange
from capsule_plugins.hosts.fields import Fields, table, text, text_of_blocks
from capsule_plugins.hosts.other_hooks import AFTER, BEFORE, Hook

_WITH_TEXT = ("shell", "read", "search", "list", "poll", "capsule", "other")
"""The kinds of tool whose results the module takes over."""


class ClaudeExchange(Exchange):
    host = "claude"

    def answer(self) -> Answer:
        if self.name in ("SessionStart", "UserPromptSubmit") or self.fields.get("tool_name") in ("Skill", "Agent"):
            other_hooks.installed_hooks.cache_clear()
        match self.name:
            case "PostToolUseFailure":
                return self._after_failure()
            case "ModuleReport":
                return self._note_module(table(self.fields.get("facts")))
            case "ModuleResult":
                return self._final_result()
            case "ModuleVerdicts":
                if not tickets.find(self.engine, self.call_id):
                    return {}
                return {"questions": permissions.relay(self.engine, self.call_id, self.fields.get("answers"))}
            case "ModuleUnread":
                path = Path(text(self.fields, "file_path"))
                return {"unchanged": bool(self.reader and reads.is_unchanged(self.engine, self.reader, path))}
        return super().answer()

    def start(self) -> Answer:
        from capsule_plugins.hosts.claude import trap

        if self.reader and self.fields.get("source") == "compact":
            reads.forget(self.engine, self.reader)
        answer = super().start()
        trap.install(self.engine)
        return answer

    def first_folder(self) -> Path:
        return Path(self.engine.environ.get("CLAUDE_PROJECT_DIR") or self.cwd)

    def launch_hooks(self) -> Iterable[Hook]:
        return other_hooks.launch_hooks(self.cwd, self.engine.environ)

    def other_hooks(self) -> Iterable[Hook]:
        return other_hooks.all_hooks(self.session.facts, self.cwd, self.engine.environ)

    @property
    def context_window(self) -> int | None:
        """The module knows that of the main conversation only."""
        return self._module.get("window") if self.reader and not self.reader.agent else None

    def before_tool(self) -> Answer:
        self._forget_if_rewound()
        return super().before_tool()

    def tool_call(self) -> ToolCall:
        task = table(table(self.fields.get("tool_response")).get("task"))
        name, arguments = text(self.fields, "tool_name"), table(self.fields.get("tool_input"))
        return tool_call(name, arguments, self.call_id, task_id=text(task, "id"))

    def issue_ticket(self, call: ToolCall, *, applies: bool) -> None:
        if not self.reader:
            return
        if call.kind == "capsule":
            ticket = self.ticket(call, limit=0, personal=applies)
            tickets.issue(self.engine, self.call_id, ticket._replace(barred=self._barred()))
        elif call.arguments.get("run_in_background") or not applies or self.hook_on(AFTER, call.name):
            # A call that the user refused has left its ticket, and the trap would take it for this one's.
            for call_id in tickets.waiting_for(self.engine, self.reader.session, call.command):
                tickets.revoke(self.engine, call_id)
        else:
            chars = limits.shell_chars(self.cwd, self.engine.environ)
            tickets.issue(self.engine, self.call_id, self.ticket(call, limit=chars))

    def after_tool(self) -> Answer:
        call, response = self.tool_call(), self.fields.get("tool_response")
        if self._module_takes_over and call.kind in _WITH_TEXT:
            return {}
        ticket = self.revoke_ticket()
        slot = None if self.hook_on(AFTER, call.name) else slot_of(call, response, self._shell_chars(ticket))
        if call.kind == "capsule":
            self._check_delivery(ticket, slot and (response if isinstance(response, str) else text_of_blocks(response)))
        exit_code = _status_of_success(call, response)
        replacement = self._replacement(call, slot, exit_code) if slot else None
        reply = self.notify_result(call, slot.text if slot else "", exit_code)
        return self.say(reply) if replacement is None else self.say(reply, updatedToolOutput=replacement)

    @property
    def _module(self) -> Fields:
        """What the module has reported. Empty if it has not, since the host can switch modules off unannounced."""
        return table(self.session.facts.get("module"))

    @property
    def _module_takes_over(self) -> bool:
        return self.settings.claude_module and bool(self._module)

    def _note_module(self, report: Fields) -> Answer:
        sandbox = table(report.get("sandbox"))
        limited = {
            name for part in ("filesystem", "network") for name, value in table(sandbox.get(part)).items() if value
        }
        is_strict = sandbox.get("allowUnsandboxedCommands") is False or any(name.startswith("den") for name in limited)
        later = [event for events in table(report.get("modules")).values() for event in events or ()]
        module = {
            "hooks": list(other_hooks.module_hooks(report)),
            "window": report.get("window"),
            "strict_sandbox": bool(sandbox.get("enabled")) and is_strict,
            "is_last": not any(re.match(r"\*|!|session\.(?:append|\*)", event) for event in later),
        }
        self.note(module=module)
        return {"noted": True}

    def _barred(self) -> dict[str, str]:
        """Give, by effect, the reason why no call of Capsule's may stand in for the host's tools just now."""
        barred = {}
        for effect, tools in permissions.TOOLS.items():
            events: Sequence[str] = BEFORE if effect is Effect.WRITE else (*BEFORE, *AFTER)
            if not self._module:
                reason = "Claude Code runs no modules here, so it cannot be asked"
            elif hook := self.hook_on(events, *tools):
                reason = f"{hook} watches {tools[0]}"
            elif effect in Effect.WRITE | Effect.EXECUTE and self.fields.get("permission_mode") == "plan":
                reason = "Claude Code is in plan mode"
            elif effect is Effect.EXECUTE and self._module["strict_sandbox"]:
                reason = "commands must run in Claude Code's sandbox"
            else:
                continue
            barred[str(effect.name)] = reason
        return barred

    def _forget_if_rewound(self) -> None:
        """Look once in each turn. The hook for the prompt would be too early: the log has its row only afterwards."""
        reader, turn = self.reader, text(self.fields, "prompt_id")
        if not (reader and turn and self.log) or reader.agent or self.engine.was_shown(reader, "turn", turn):
            return
        from capsule_plugins.hosts.claude.rewinds import keeps_earlier_results

        if self.log.is_file() and not keeps_earlier_results(self.log, turn):
            self.engine.forget(reader)
        self.engine.mark_shown(reader, "turn", turn)

    def _check_delivery(self, ticket: tickets.Ticket | None, delivered: str | None) -> None:
        """An action takes its answer as shown. If the host has cut or changed it, that no longer holds."""
        if self.reader and ticket and ticket.answer not in ("", tickets.digest(self.engine, delivered or "")):
            self.engine.forget(self.reader)

    def _shell_chars(self, ticket: tickets.Ticket | None) -> int:
        return ticket.limit if ticket else limits.SHELL_CHARS

    def _replacement(self, call: ToolCall, slot: Slot, exit_code: int | None) -> object:
        """Give the result with its view in place, for the hook after the tool."""
        if call.kind == "shell" and _is_from_trap(slot.text):
            return None
        allowed = self.settings.claude_read_fallback if call.kind == "read" else self.settings.replace_results
        view = self._view_of(call, slot, exit_code, allowed=allowed)
        replacement = slot.holding(view.text) if view.shortened else None
        if replacement is not None or not view.shortened:
            self.send(view)
        return replacement

    def _view_of(self, call: ToolCall, slot: Slot, exit_code: int | None, *, allowed: bool) -> View:
        if not slot.file:
            return self.reduce(call, slot.text, slot.limits, exit_code, can_replace=allowed)
        with slot.file.open("rb") as whole:
            return self.reduce(call, whole, slot.limits, exit_code, can_replace=allowed)

    def _after_failure(self) -> Answer:
        call = self.tool_call()
        _, output, exit_code = split_status(text(self.fields, "error"))
        if call.kind == "shell" and exit_code and self._module_takes_over:
            return {}
        self._check_delivery(self.revoke_ticket(), output)
        if call.kind == "shell" and exit_code and not _is_from_trap(output):
            self.let_pass(call, output, limits.UNCUT, exit_code)
        return self.say(self.notify_result(call, output, exit_code or 1))

    def _final_result(self) -> Answer:
        """Answer the module, which has the text that the model is about to get, and can set it."""
        call, content = self.tool_call(), self.fields.get("content")
        if not self._module_takes_over or call.kind not in _WITH_TEXT:
            return {}
        ticket = self.revoke_ticket()
        final = content if isinstance(content, str) else text_of_blocks(content)
        if not self._module["is_last"]:
            final = None  # Another module may yet mask it.
        self._check_delivery(ticket, final)
        status, output, exit_code = split_status(final or "")
        if not self.fields.get("is_error"):
            exit_code = _status_of_success(call, self.fields.get("tool_response"))
            around, slot = self._locate(call, final, ticket) if final else (("", ""), None)
        elif call.kind == "shell" and exit_code:
            around, slot = (status, ""), Slot(output, limits.UNCUT, str)
        else:
            return {}
        shortened = None
        if slot and slot.text and not (call.kind == "shell" and _is_from_trap(slot.text)):
            allowed = call.kind == "read" or bool(self.fields.get("is_error")) or self.settings.replace_results
            view = self._view_of(call, slot, exit_code, allowed=allowed)
            shortened = self.send(view) if allowed or not view.shortened else None
        if shortened and call.kind == "read" and self.reader and not {"offset", "limit"} & set(call.arguments):
            reads.note(self.engine, self.reader, Path(call.paths[0]))
        context = self.notify_result(call, slot.text if slot else "", exit_code).context
        result = shortened.join(around) if shortened else final
        if result is None or not (shortened or context):
            return {}
        return {"text": f"{result}\n\n{context}" if context else result}

    def _locate(self, call: ToolCall, final: str, ticket: tickets.Ticket | None) -> tuple[tuple[str, str], Slot | None]:
        """Find the tool's output in the *final* text, and give the host's own words before and after it too."""
        if call.kind == "read":
            lines, notice = split_numbered(final)
            return ("", notice), Slot(lines, limits.UNCUT, str)
        slot = slot_of(call, self.fields.get("tool_response"), self._shell_chars(ticket))
        if slot is None or not slot.text:
            return ("", ""), None
        before, found, after = final.partition(slot.text.strip("\n") or slot.text)
        if found and not slot.file:
            return (before, after), slot._replace(text=found)
        if self.hook_on(AFTER, call.name):
            # The host has cut it, and what that hook would have made of the rest is unknown.
            return ("", ""), None
        return ("", ""), slot


def _status_of_success(call: ToolCall, response: object) -> int | None:
    """The host counts status 1 from grep or diff as success, and then explains it instead of giving it."""
    return 0 if call.kind == "shell" and not table(response).get("returnCodeInterpretation") else None


def _is_from_trap(output: str) -> bool:
    """The trap's view need not be the end: the host, or a child that the command left, may add to it."""
    return any(recovery_id(line) for line in re.findall(r"(?m)^\[exit \d+; .*", output))
