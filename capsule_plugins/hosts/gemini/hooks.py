"""Gemini CLI's hooks. A view is left in a file, and the host's `read_file` delivers it in the result's place."""

import contextlib
import functools
import os
import re
import time
from collections.abc import Iterable
from pathlib import Path

from capsule_core import HostLimits
from capsule_core.events import Outcome, ToolCall
from capsule_core.plugin import replace_file
from capsule_plugins.hosts.gemini.config import Config
from capsule_plugins.hosts.gemini.results import CHARS, CLOSING_MARK, middle_cut, parted, tool_call
from capsule_plugins.hosts.gemini.rules import READ_TOOL, SHELL
from capsule_plugins.kit.hosts import Host
from capsule_plugins.kit.hosts.exchange import Json
from capsule_plugins.kit.hosts.fields import Fields, table, tables, text
from capsule_plugins.kit.hosts.footer import launcher_word, with_working_call
from capsule_plugins.kit.hosts.other_hooks import Hook, arguments_above
from capsule_plugins.kit.hosts.results import Result, ResultExchange

_READ_LINES, _READ_LINE_CHARS, _READ_BYTES = 2_000, 2_000, 60_000
# `read_file` drops carriage returns, and refuses what looks binary.
_NOT_READ_AS_IT_IS = re.compile(r"[\x00-\x08\x0b-\x1f\ufeff\ud800-\udfff]")
_NOTICE_LINES, _NOTICE_LINE_CHARS = 8, 200
_UNREAD_SECONDS, _STALE_SECONDS = 60, 86_400
_COMMAND_START = r"""(?:^|[;&|({`\n]|\s-\w*c\s+["']?)\s*(?:\w+=\S*\s+)*"""


class GeminiExchange(ResultExchange):
    def __init__(self, host: Host, fields: Fields) -> None:
        super().__init__(host, fields)
        self.reader = None  # A subagent's hooks look the same as its parent's.
        # The host may read its own temporary folder, which holds the folder of logs.
        log = Path(text(fields, "transcript_path"))
        chats = next((folder for folder in log.parents if folder.name == "chats"), None)
        self._views = chats.with_name("capsule") if chats else None

    def reply(self) -> Json | None:
        if self.name == "BeforeTool":
            return self._extensions_verdict()
        if self.name != "AfterTool":
            for view in self._unread_views("*", _STALE_SECONDS):
                view.unlink(missing_ok=True)
            return super().reply()
        if "original_request_name" not in self.fields:
            return self.after_tool()
        if (read := Path(text(table(self.fields.get("tool_input")), "file_path"))).parent == self._views:
            read.unlink(missing_ok=True)
        return {}

    def _extensions_verdict(self) -> Json:
        """Refuse what Capsule's policy would allow over an extension's rule, which ranks below any of the user's."""
        tool, arguments = text(self.fields, "tool_name"), table(self.fields.get("tool_input"))
        calls = [arguments] if tool == READ_TOOL else []
        if tool == SHELL:
            allowed = rf"{_COMMAND_START}((?:capsule|{re.escape(launcher_word(self.host))}) expand\b[^;&|\n]*)"
            calls = [{**arguments, "command": each} for each in re.findall(allowed, text(arguments, "command"))]
        for call in calls:
            if file := self._config.extension_against(tool, call):
                # A hook that asks would also overrule a rule that denies.
                other = "Try the tool capsule_read." if tool == SHELL else "Try `capsule expand` in the shell."
                return {"decision": "deny", "reason": f"A rule in {file} does not allow this call. {other}"}
        return {}

    def tool_call(self) -> ToolCall:
        return tool_call(text(self.fields, "tool_name"), table(self.fields.get("tool_input")))

    def has_failed(self) -> bool:
        return bool(table(self.fields.get("tool_response")).get("error"))

    def result(self, call: ToolCall) -> Result | None:
        content = table(self.fields.get("tool_response")).get("llmContent")
        parts = [{"text": content}] if isinstance(content, str) else tables(content)
        if self.has_failed() or not parts or not all(text(part, "text") for part in parts):
            return None
        first, *others = (parted(call, part["text"]) for part in parts)
        if any(each.cut or (each.before, each.after) != (first.before, first.after) for each in others):
            return None
        return first._replace(output="\n".join(each.output for each in (first, *others))) if others else first

    def limits(self, call: ToolCall, result: Result) -> HostLimits | None:
        limits = super().limits(call, result)
        chars = next((value for _, value in self._config.values("tools", "truncateToolOutputThreshold")), CHARS)
        if limits and limits.cut and chars != CHARS:
            # With a higher limit, a view too long for `read_file` gives way to the original.
            return HostLimits(limits.name, chars, middle_cut(chars)) if chars > 0 else HostLimits(limits.name)
        return limits

    def fits(self, call: ToolCall, text: str) -> bool:
        lines = text.split("\n")
        is_small = len(lines) <= _READ_LINES and max(map(len, lines)) <= _READ_LINE_CHARS
        if not (self._views and is_small) or _NOT_READ_AS_IT_IS.search(text) or len(text.encode()) > _READ_BYTES:
            return False
        # A view that was never read shows that something unknown stands in the way.
        return not self._unread_views(self._session_mark, _UNREAD_SECONDS)

    def printed(self, view: str, before: str, after: str) -> str:
        """Put the view's call after the marks, since the host warns of a command that was copied from inside them."""
        body, _, call = with_working_call(view, self.host).rpartition("\n")
        body = body.replace(CLOSING_MARK, "&lt;/untrusted_context&gt;") if CLOSING_MARK in after else body
        return f"{before}{body}{after}\n{call}"

    def replace(self, outcome: Outcome, text: str) -> Json:
        view = self._view
        assert view
        view.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        replace_file(view, text.encode(), mode=0o600)
        reply = self.say(outcome, tailToolCallRequest={"name": "read_file", "args": {"file_path": str(view)}})
        # The terminal shows that read in place of the call, so the person is told what ran and how it ended.
        call, shown = self.tool_call(), outcome.view.text.splitlines() if outcome.view else []
        ending = [line[:_NOTICE_LINE_CHARS] for line in shown[-_NOTICE_LINES:]]
        return {**reply, "systemMessage": "\n".join([f"Capsule shortened: {call.command or call.name}", *ending])}

    def other_hooks(self) -> Iterable[Hook]:
        return self._config.hooks(arguments_above(), self._view)

    @functools.cached_property
    def _view(self) -> Path | None:
        """The file in which this call's view would be left."""
        return self._views and self._views / f"{self._session_mark}-{os.urandom(8).hex()}.txt"

    @functools.cached_property
    def _config(self) -> Config:
        return Config(self.cwd, self.host.config_folder, self.engine.environ)

    @property
    def _session_mark(self) -> str:
        return self.engine.state.fingerprint(self.session_id)[:16]

    def _unread_views(self, session_mark: str, seconds: float) -> list[Path]:
        found = []
        for view in self._views.glob(f"{session_mark}-*.txt") if self._views else ():
            with contextlib.suppress(FileNotFoundError):
                found += [view] if time.time() - view.stat().st_mtime > seconds else []
        return found
