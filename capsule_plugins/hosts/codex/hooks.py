"""Codex's hooks."""

import contextlib
import json
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from capsule_core import Caller, Capture
from capsule_core.events import ToolCall
from capsule_core.plugin import OutputSettings
from capsule_plugins.hosts.codex import buffers, limits, other_hooks
from capsule_plugins.hosts.codex.config import CodexSettings
from capsule_plugins.hosts.codex.rollout import Completion, Request, is_from_cell, rollout_at
from capsule_plugins.hosts.codex.tools import tool_call
from capsule_plugins.kit.hosts import Answer, Host, person, tickets
from capsule_plugins.kit.hosts.exchange import Exchange, Json
from capsule_plugins.kit.hosts.fields import Fields, table, text, text_of_blocks, wrapped_text
from capsule_plugins.kit.hosts.other_hooks import AFTER, Hook

# The wrapper holds output back only so long that it can still be shortened, or let go, before Codex yields.
_TIME_TO_SPARE_MS = 1_500
_SHARE_OF_SHORT_WAIT = 0.4
_COMMAND = re.compile(r"(?i)\s*[$/]?capsule((?: +o(?:n|ff))?)\s*")
"""Codex's terminal refuses a slash command that is not its own, so this one is a prompt that goes no further."""


def answer(host: Host, fields: Fields, meta: Fields | None) -> Answer:
    if fields.get("registered_by") == "plugin":
        from capsule_plugins.kit.hosts.install.plan import RECORD

        if (host.own_folder / RECORD).exists():
            return Answer({})  # Both sets of hooks run, and a result that is reduced twice would refer to itself.
    if meta is not None and (thread := text(meta, "threadId")) != fields.get("session_id"):
        # Codex skips a hook whose input names a missing field, as `agent_id` is outside subagents.
        fields = {**fields, **({"agent_id": thread} if thread else {"session_id": ""})}
    return CodexExchange(host, fields).answer()


class CodexExchange(Exchange):
    def tool_call(self) -> ToolCall:
        return tool_call(text(self.fields, "tool_name"), table(self.fields.get("tool_input")), self.call_id)

    def reply(self) -> Json | None:
        if self.name == "UserPromptSubmit":
            other_hooks.plugin_hooks.cache_clear()
            # A subagent's prompt is a model's.
            if self.reader and not self.reader.agent and (typed := _COMMAND.fullmatch(text(self.fields, "prompt"))):
                return {"decision": "block", "reason": person.command(typed[1], self.engine, self.session_id, self.cwd)}
        if self.name == "FoldGuard":
            return {"ready": self._can_restore()}
        if self.name == "PreCompact" and (veto := self._veto()):
            return veto
        return super().reply()

    def start(self) -> Json:
        source, answer = self.fields.get("source"), {}
        with self.engine.state.logging_errors("start"):
            answer = super().start()
        if not (threshold := self._fold_threshold()):
            return answer
        with self.engine.state.logging_errors("fold"):
            self.note(fold_threshold=threshold)
            self.history.renew()
        with self.engine.state.logging_errors("fold"):
            # Codex may have ended between a compaction and this hook, so a resume can find the history gone too.
            return answer if source == "startup" else self._with_history(answer)
        from capsule_plugins.hosts.codex.fold_setup import LOST

        return LOST

    def _fold_threshold(self) -> int:
        """Give 0 if folding is off. A session keeps the feature that it started with, whatever Codex's file says."""
        with self.engine.state.logging_errors("fold"):
            if threshold := self.session.facts.get("fold_threshold"):
                return int(threshold)
        with contextlib.suppress(OSError):
            if b"capsule_fold" in (self.host.config_folder / "config.toml").read_bytes():
                from capsule_plugins.hosts.codex.fold_setup import threshold_in

                return threshold_in(self.host.config_folder)
        return 0

    def _can_restore(self) -> bool:
        from capsule_core.history import HistorySettings
        from capsule_plugins.hosts.codex.fold_setup import are_hooks_trusted
        from capsule_plugins.kit.hosts.install import documents

        folder = self.host.config_folder
        files = (documents.load(folder / name) for name in ("config.toml", "hooks.json"))
        return self.engine.settings(HistorySettings).fold and are_hooks_trusted(folder, *files)

    def _veto(self) -> Json | None:
        """Prepare a fold if one is coming. Give the answer that stops the turn if the history could not come back."""
        if not (threshold := self._fold_threshold()):
            return None
        cause = "an error, which `capsule doctor` shows"
        with self.engine.state.logging_errors("fold"):
            from capsule_plugins.hosts.codex.folding import obstacle

            if self.fields.get("agent_id"):
                cause = "a subagent's history cannot be restored"
            else:
                cause = obstacle(self.log, self.history, self.engine, self.cwd, threshold)
        if not cause:
            return None
        from capsule_plugins.hosts.codex import fold_setup

        fold_setup.switch_off(self.host.config_folder, self.engine.environ)
        return fold_setup.veto(f"{cause}, so folding is now off")

    def _with_history(self, answer: Json) -> Json:
        from capsule_plugins.hosts.codex.conversation import Conversation
        from capsule_plugins.hosts.codex.folding import restored

        if not (self.log and (conversation := Conversation(self.log)).was_emptied):
            return answer
        history, fold = restored(conversation, self.history, may_store=self.engine.applies(cwd=self.cwd))
        if fold:
            self.on_commit(fold.commit)
        context = "\n".join(filter(None, [history, text(table(answer.get("hookSpecificOutput")), "additionalContext")]))
        output = {"hookEventName": self.name, "additionalContext": context}
        return {"hookSpecificOutput": output} | ({"systemMessage": fold.notice} if fold else {})

    def launch_hooks(self) -> Iterable[Hook]:
        return other_hooks.launch_hooks()

    def other_hooks(self) -> Iterable[Hook]:
        return other_hooks.all_hooks(self.session.facts, self.cwd, self.engine.environ)

    def issue_ticket(self, call: ToolCall, *, applies: bool) -> None:
        if self.log and self.reader and rollout_at(self.log).lost_output():
            self.engine.forget(self.reader)
        if not applies or self._may_be_masked(call):
            return
        if not tickets.is_call_id(self.call_id) or not (request := self._request()):
            return
        asked = request.max_tokens * limits.BYTES_PER_TOKEN
        ticket = self.ticket(call, limit=min(asked, limits.most_bytes(self.cwd, self.engine.environ)))
        if (
            call.kind != "shell"
            or os.name == "nt"
            or not self.engine.settings(CodexSettings).codex_wrapper
            or self.engine.never_stores(command=call.command)
        ):
            tickets.issue(self.engine, self.call_id, ticket)
            return
        held = buffers.prepare(self.engine.environ.get("TMPDIR"))
        self.engine.watch_spool(Path(held).parent)
        for_shell = buffers.instructions(
            held,
            call.command,
            hold_ms=max(request.yield_ms - _TIME_TO_SPARE_MS, int(request.yield_ms * _SHARE_OF_SHORT_WAIT)),
            min_bytes=self.engine.settings(OutputSettings).passthrough_chars,
        )
        tickets.issue(self.engine, self.call_id, ticket._replace(held=held), for_shell=for_shell)

    def after_tool(self) -> Json:
        ticket = tickets.revoke(self.engine, self.call_id)
        call, response = self.tool_call(), self.fields.get("tool_response")
        output = response if isinstance(response, str) else _mcp_text(response)
        if self._may_be_masked(call):
            output = ""
        finished = rollout_at(self.log).finished(self.call_id) if call.kind == "shell" and self.log else Completion()
        details: dict[str, Any] = {"output": output, "exit_code": finished.exit_code}
        details |= {"workdir": finished.cwd} if finished.cwd else {}
        if ticket and buffers.release(ticket.held):
            if self.reader and output.startswith(limits.CUT_NOTICE):
                self.engine.forget(self.reader)  # The wrapper took its view for whole, by a limit that was too high.
        elif output and call.kind in ("shell", "poll", "other"):
            if not is_from_cell(self.call_id):
                size = ticket.limit if ticket else limits.most_bytes(self.cwd, self.engine.environ)
                details |= self._direct_result(call, output, finished, size)
            elif ticket:
                details |= {"limits": limits.output_limits(ticket.limit), "can_replace": False}
        outcome = self.handle_result(call, ticket, **details)
        if not (outcome.view and outcome.view.shortened):
            return self.say(outcome) | self._edit_shown(call, output)
        # The view replaces the whole result, and with it the host's line that gives the status.
        status = f"Process exited with code {finished.exit_code}\n" if call.kind == "shell" else ""
        return {**self.say(outcome), "continue": False, "reason": status + outcome.view.text}

    def _edit_shown(self, call: ToolCall, output: str) -> Json:
        """Give the field that shows the person, and not the model, the diff of an edit through Capsule."""
        if call.kind != "capsule" or call.name.endswith("_read") or " tx_" not in output:
            return {}
        from capsule_plugins.kit.hosts import edits

        diff = edits.made(output, self.engine, Caller(cwd=self.cwd, project=Path(self.session.project)))
        return {"systemMessage": f"Capsule edited:\n{diff.text}"} if diff else {}

    def _may_be_masked(self, call: ToolCall) -> bool:
        """Another hook runs beside Capsule's, and no route gets the text after it."""
        return bool(self.hook_on(AFTER, call.name))

    def _request(self) -> Request | None:
        if self.log:
            return rollout_at(self.log).request(self.call_id)
        return None if is_from_cell(self.call_id) else Request()

    def _direct_result(self, call: ToolCall, output: str, finished: Completion, size: int) -> dict[str, Any]:
        """Give the output, limits and `can_replace` of a call that the model made itself, not from a cell."""
        host = limits.output_limits(size)
        if call.kind == "shell" and output.startswith(limits.CUT_NOTICE):
            # The log has more of the output than the hook, and often all.
            is_whole = host.cut is not None and host.cut(finished.output) == output
            output, host = (finished.output, host) if is_whole else (output, host._replace(cut=None))
        if not self.settings.replace_results or (call.kind == "shell" and finished.exit_code is None):
            return {"output": output, "limits": host, "can_replace": False}
        if Capture(command=call.command).kinds == {"other"}:
            host = host._replace(max_chars=min(size, limits.REPLACEMENT_CHARS))
        return {"output": output, "limits": host, "can_replace": _fits_in_a_hook}


def _fits_in_a_hook(view: str) -> bool:
    return len(view.encode(errors="replace")) <= limits.REPLACEMENT_CHARS


def _mcp_text(response: object) -> str:
    """Give the text that Codex would send, which is the structured content if there is any."""
    result = table(response)
    content, structured = text_of_blocks(result.get("content")), result.get("structuredContent")
    if result.get("isError") or content is None:
        return ""
    if not structured:
        return content
    return wrapped_text(structured) or json.dumps(structured, ensure_ascii=False, separators=(",", ":"))
