"""Claude Code's hooks, and the calls of Capsule's module inside it.

Hooks run side by side, so the one after a tool cannot know what another will mask. The module gets each result
after all of them, and takes over wherever the host runs it.
"""

import contextlib
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from capsule_core import Caller, Effect, recovery_id
from capsule_core.events import Outcome, ToolCall
from capsule_plugins.hosts.claude import limits, other_hooks, reads
from capsule_plugins.hosts.claude.config import ClaudeSettings
from capsule_plugins.hosts.claude.results import Slot, slot_of, split_numbered, split_status
from capsule_plugins.hosts.claude.tools import tool_call
from capsule_plugins.kit.hosts import person, tickets
from capsule_plugins.kit.hosts.exchange import Exchange, Json
from capsule_plugins.kit.hosts.fields import Fields, table, tables, text, text_of_blocks
from capsule_plugins.kit.hosts.other_hooks import AFTER, BEFORE, Hook

_WITH_TEXT = ("shell", "read", "search", "list", "poll", "capsule", "other")
"""The kinds of tool whose results the module takes over."""


class ClaudeExchange(Exchange):
    def reply(self) -> Json | None:
        if self.name in ("SessionStart", "UserPromptSubmit") or self.fields.get("tool_name") in ("Skill", "Agent"):
            other_hooks.installed_hooks.cache_clear()
        match self.name:
            case "PostToolUseFailure":
                return self._after_failure()
            case "ModuleReport":
                return self._note_module(table(self.fields.get("facts")))
            case "ModuleResult":
                return self._final_result() | self._fold_due()
            case "ModulePrompt":
                return self._fold_due()
            case "ModuleFold":
                return self._fold()
            case "ModuleFoldFailed":
                self._note_failed_fold(text(self.fields, "cause"))
            case "PreCompact" if self.reader:
                # A fold does not fire this hook, so what was read before one may still be edited.
                reads.forget(self.engine, self.reader)
            case "ModuleStatus":
                expires = self.fields.get("cache_expires")
                return {"text": person.status_line(self.engine, self.session_id, self.cwd, expires)}
            case "ModuleCommand":
                return {"text": person.command(text(self.fields, "words"), self.engine, self.session_id, self.cwd)}
            case "ModuleEdit":
                return self._edit()
            case "ModuleVerdicts":
                from capsule_plugins.hosts.claude import permissions

                if not tickets.find(self.engine, self.call_id):
                    return {}
                return {"questions": permissions.relay(self.engine, self.call_id, self.fields.get("answers"))}
            case "ModuleUnread":
                path = Path(text(self.fields, "file_path"))
                return {"unchanged": bool(self.reader and reads.is_unchanged(self.engine, self.reader, path))}
        reply = super().reply()
        # Whatever this hook prints, even `{}`, the host adds to its request for a summary.
        return None if self.name == "PreCompact" else reply

    def start(self) -> Json:
        from capsule_plugins.hosts.claude import trap

        if self.fields.get("source") in ("resume", "fork"):
            self.history.renew()
        answer = super().start()
        trap.install(self.engine)
        return answer

    def first_folder(self) -> Path:
        return Path(self.engine.environ.get("CLAUDE_PROJECT_DIR") or self.cwd)

    def launch_hooks(self) -> Iterable[Hook]:
        return other_hooks.launch_hooks(self.cwd, self.engine.environ)

    def other_hooks(self) -> Iterable[Hook]:
        return other_hooks.all_hooks(self.session.facts, self.cwd, self.host.config_folder)

    def context_window(self) -> int | None:
        """Give the size that the module reported, which is that of the main conversation only."""
        return self._module.get("window") if self.reader and not self.reader.agent else None

    def before_tool(self) -> Json:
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

    def after_tool(self) -> Json:
        call, response = self.tool_call(), self.fields.get("tool_response")
        if self.module_takes_over and call.kind in _WITH_TEXT:
            return {}
        if self.module_takes_over and call.kind in ("edit", "write"):
            self._note_known(call)
        ticket = tickets.revoke(self.engine, self.call_id)
        slot = None if self.hook_on(AFTER, call.name) else slot_of(call, response, _shell_chars(ticket))
        self._check_delivery(ticket, slot and (response if isinstance(response, str) else text_of_blocks(response)))
        settings = self.engine.settings(ClaudeSettings)
        allowed = settings.claude_read_fallback if call.kind == "read" else self.settings.replace_results
        outcome = self._handle_slot(call, ticket, slot, _status_of_success(call, response), allowed=allowed)
        if slot and outcome.view and outcome.view.shortened:
            return self.say(outcome, updatedToolOutput=slot.replaced_by(outcome.view.text))
        return self.say(outcome)

    @property
    def _module(self) -> Fields:
        """What the module has reported. Empty if it has not, since the host can switch modules off unannounced."""
        return table(self.session.facts.get("module"))

    @property
    def module_takes_over(self) -> bool:
        return self.engine.settings(ClaudeSettings).claude_module and bool(self._module)

    def _note_module(self, report: Fields) -> Json:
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
        from capsule_plugins.hosts.claude import permissions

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

    def _handle_slot(
        self, call: ToolCall, ticket: tickets.Ticket | None, slot: Slot | None, exit_code: int | None, *, allowed: bool
    ) -> Outcome:
        """Handle a result whose text is in *slot*, and which a view may replace if that is *allowed*."""
        if slot is None or (call.kind == "shell" and _is_from_trap(slot.text)):
            return self.handle_result(call, ticket, output=slot.text if slot else "", exit_code=exit_code)
        with slot.file.open("rb") if slot.file else contextlib.nullcontext(slot.text) as output:
            can_replace = allowed and (lambda view: slot.replaced_by(view) is not None)
            details = {"exit_code": exit_code, "limits": slot.limits, "can_replace": can_replace}
            return self.handle_result(call, ticket, output=output, **details)

    def _after_failure(self) -> Json:
        call = self.tool_call()
        _, output, exit_code = split_status(text(self.fields, "error"))
        is_command = call.kind == "shell" and exit_code
        if is_command and self.module_takes_over:
            return {}
        ticket = tickets.revoke(self.engine, self.call_id)
        self._check_delivery(ticket, output)
        if is_command:
            return self.say(self._handle_slot(call, ticket, Slot(output, limits.UNCUT, str), exit_code, allowed=False))
        return self.say(self.handle_result(call, ticket, output=output, exit_code=1))

    def _final_result(self) -> Json:
        """Answer the module, which has the text that the model is about to get, and can set it."""
        call, content, failed = self.tool_call(), self.fields.get("content"), bool(self.fields.get("is_error"))
        if not self.module_takes_over or call.kind not in _WITH_TEXT:
            return {}
        ticket = tickets.revoke(self.engine, self.call_id)
        final = content if isinstance(content, str) else text_of_blocks(content)
        if not self._module["is_last"]:
            final = None  # Another module may yet mask it.
        self._check_delivery(ticket, final)
        status, output, exit_code = split_status(final or "")
        if not failed:
            exit_code = _status_of_success(call, self.fields.get("tool_response"))
            around, slot = self._locate(call, final, ticket) if final else (("", ""), None)
        elif call.kind == "shell" and exit_code:
            around, slot = (status, ""), Slot(output, limits.UNCUT, str)
        else:
            return {}
        allowed = failed or call.kind == "read" or self.settings.replace_results
        outcome = self._handle_slot(call, ticket, slot, exit_code, allowed=allowed)
        view = outcome.view.shortened_text if outcome.view else None
        if call.kind == "read" and not {"offset", "limit"} & set(call.arguments):
            self._note_known(call)
        result = view.join(around) if view else final
        if result is None or not (view or outcome.context):
            return {}
        return {"text": f"{result}\n\n{outcome.context}" if outcome.context else result}

    def _edit(self) -> Json:
        """Give the module the diff of an edit that has been made, or that the person is being asked about."""
        from capsule_plugins.kit.hosts import edits

        caller, output = Caller(cwd=self.cwd, project=Path(self.session.project)), text(self.fields, "output")
        arguments = table(self.fields.get("tool_input"))
        diff = edits.made(output, self.engine, caller) if output else edits.planned(arguments, self.engine, caller)
        return {"files": diff.data.get("files", [])} if diff else {}

    def _note_known(self, call: ToolCall) -> None:
        if self.reader and call.paths:
            reads.note(self.engine, self.reader, Path(call.paths[0]))

    def _fold_due(self) -> Json:
        if not (self.fields.get("usage") and self.module_takes_over):
            return {}
        from capsule_plugins.hosts.claude.folding import counters_of

        can_replace_summary = bool(self.history.due(counters_of({}, compaction_due=True)))
        return {"fold": bool(self.history.due(counters_of(self._usage()))), "replaces_summary": can_replace_summary}

    def _fold(self) -> Json:
        from capsule_plugins.hosts.claude.folding import Transcript, counters_of

        if not self.module_takes_over:
            return {}
        transcript = Transcript(tables(self.fields.get("rows")), tables(self.fields.get("sent")))
        counters = counters_of(self._usage(), compaction_due=bool(self.fields.get("compaction_due")))
        if not (fold := self.history.fold(transcript.messages, counters)):
            return {}
        self.on_commit(fold.commit)
        return {"rows": transcript.rows_after(fold), "notice": fold.notice}

    def _usage(self) -> Fields:
        from capsule_plugins.hosts.claude.folding import usage_in

        usage = table(self.fields.get("usage"))
        if "context" in usage or not (self.log and (logs := self.host.logs())):
            return usage
        return {**usage, **usage_in(logs.tail(self.log, reader=self.reader).records, self.engine.clock())}

    def _note_failed_fold(self, cause: str) -> None:
        """The provider has refused the request after a fold, or the host has not started one when it was asked to."""
        if cause == "refused":
            self.history.stop()
        self.note(fold_failed=cause)

    def _locate(self, call: ToolCall, final: str, ticket: tickets.Ticket | None) -> tuple[tuple[str, str], Slot | None]:
        """Find the tool's output in the *final* text, and give the host's own words before and after it too."""
        if call.kind == "read":
            lines, notice = split_numbered(final)
            return ("", notice), Slot(lines, limits.UNCUT, str) if lines else None
        slot = slot_of(call, self.fields.get("tool_response"), _shell_chars(ticket))
        if slot is None or not slot.text:
            return ("", ""), None
        before, found, after = final.partition(slot.text.strip("\n") or slot.text)
        if found and not slot.file:
            return (before, after), slot._replace(text=found, replaced_by=str)
        if self.hook_on(AFTER, call.name):
            # The host has cut it, and what that hook would have made of the rest is unknown.
            return ("", ""), None
        return ("", ""), slot


def _shell_chars(ticket: tickets.Ticket | None) -> int:
    return ticket.limit if ticket else limits.SHELL_CHARS


def _status_of_success(call: ToolCall, response: object) -> int | None:
    """The host counts status 1 from grep or diff as success, and then explains it instead of giving it."""
    return 0 if call.kind == "shell" and not table(response).get("returnCodeInterpretation") else None


def _is_from_trap(output: str) -> bool:
    """The trap's view need not be the end: the host, or a child that the command left, may add to it."""
    return any(recovery_id(line) for line in re.findall(r"(?m)^\[exit \d+; .*", output))
