"""Codex's hooks."""

import json
from collections.abc import Iterable
from pathlib import Path

from capsule_core import Capture, OutputSettings
from capsule_core.events import ToolCall
from capsule_plugins.hosts import tickets
from capsule_plugins.hosts.codex import holding, limits, other_hooks
from capsule_plugins.hosts.codex.rollout import Completion, Request, is_from_cell, rollout_at
from capsule_plugins.hosts.codex.tools import tool_call
from capsule_plugins.hosts.exchange import Answer, Exchange
from capsule_plugins.hosts.fields import table, text, text_of_blocks, wrapped_text
from capsule_plugins.hosts.other_hooks import AFTER, Hook

# The wrapper holds output back only so long that it can still be shortened, or let go, before Codex yields.
_TIME_TO_SPARE_MS = 1_500
_SHARE_OF_SHORT_WAIT = 0.4


class CodexExchange(Exchange):
    host = "codex"

    def tool_call(self) -> ToolCall:
        return tool_call(text(self.fields, "tool_name"), table(self.fields.get("tool_input")), self.call_id)

    def answer(self) -> Answer:
        if self.name == "UserPromptSubmit":
            other_hooks.plugin_hooks.cache_clear()
        return super().answer()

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
        ticket = self.ticket(call, limit=min(request.max_tokens, limits.most_tokens(self.cwd, self.engine.environ)))
        if call.kind != "shell" or not self.settings.codex_wrapper or self.engine.never_stores(command=call.command):
            tickets.issue(self.engine, self.call_id, ticket)
            return
        held = holding.prepare(self.engine.environ.get("TMPDIR"))
        self.engine.watch_spool(Path(held).parent)
        for_shell = holding.instructions(
            held,
            call.command,
            hold_ms=max(request.yield_ms - _TIME_TO_SPARE_MS, int(request.yield_ms * _SHARE_OF_SHORT_WAIT)),
            min_bytes=self.engine.settings(OutputSettings).passthrough_chars,
        )
        tickets.issue(self.engine, self.call_id, ticket._replace(held=held), for_shell=for_shell)

    def after_tool(self) -> Answer:
        ticket = self.revoke_ticket()
        call, response = self.tool_call(), self.fields.get("tool_response")
        output = response if isinstance(response, str) else _mcp_text(response)
        if self._may_be_masked(call):
            output = ""
        finished = rollout_at(self.log).finished(self.call_id) if call.kind == "shell" and self.log else Completion()
        self.workdir, replacement = finished.cwd or self.workdir, None
        if ticket and holding.release(ticket.held):
            if self.reader and output.startswith(limits.CUT_NOTICE):
                self.engine.forget(self.reader)  # The wrapper booked its view as whole, by a limit that was too high.
        elif output and call.kind in ("shell", "poll", "other"):
            if not is_from_cell(self.call_id):
                max_tokens = ticket.limit if ticket else limits.most_tokens(self.cwd, self.engine.environ)
                replacement = self._replacement(call, output, finished, max_tokens)
            elif ticket:
                self.let_pass(call, output, limits.output_limits(ticket.limit), finished.exit_code)
        answer = self.say(self.notify_result(call, output, finished.exit_code))
        return answer if replacement is None else {**answer, "continue": False, "reason": replacement}

    def _may_be_masked(self, call: ToolCall) -> bool:
        """Another hook runs beside Capsule's, and no route gets the text after it."""
        return bool(self.hook_on(AFTER, call.name))

    def _request(self) -> Request | None:
        if self.log:
            return rollout_at(self.log).request(self.call_id)
        return None if is_from_cell(self.call_id) else Request()

    def _replacement(self, call: ToolCall, output: str, finished: Completion, max_tokens: int) -> str | None:
        """Replace the whole result of a direct call, with the host's own line that gives the exit code."""
        host, exit_code = limits.output_limits(max_tokens), finished.exit_code
        if call.kind == "shell" and output.startswith(limits.CUT_NOTICE):
            # The log has more of the output than the hook, and often all.
            is_whole = host.cut is not None and host.cut(finished.output) == output
            output, host = (finished.output, host) if is_whole else (output, host._replace(cut=None))
        if not self.settings.replace_results or (call.kind == "shell" and exit_code is None):
            self.let_pass(call, output, host, exit_code)
            return None
        if Capture(command=call.command).kinds == {"other"}:
            host = host._replace(max_chars=min(host.max_chars or limits.REPLACEMENT_CHARS, limits.REPLACEMENT_CHARS))
        view = self.reduce(call, output, host, exit_code)
        if view.shortened and len(view.text.encode(errors="replace")) > limits.REPLACEMENT_CHARS:
            self.let_pass(call, output, host, exit_code)
            return None
        shortened = self.send(view)
        return f"Process exited with code {exit_code}\n{shortened}" if shortened and call.kind == "shell" else shortened


def _mcp_text(response: object) -> str:
    """Give the text that Codex would send, which is the structured content if there is any."""
    result = table(response)
    content, structured = text_of_blocks(result.get("content")), result.get("structuredContent")
    if result.get("isError") or content is None:
        return ""
    if not structured:
        return content
    return wrapped_text(structured) or json.dumps(structured, ensure_ascii=False, separators=(",", ":"))
