"""Send recorded calls through the hooks' own code, and get what the model would be sent.

This stands in for the host alone: it builds the host's events, and applies the answers as the host does.
"""

import itertools
import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, NamedTuple

from capsule_core import Engine
from capsule_core.plugin import OutputSettings
from capsule_plugins.hosts.claude import trap
from capsule_plugins.hosts.claude.results import split_numbered
from capsule_plugins.hosts.codex import wrapper
from capsule_plugins.hosts.hook import answer_warm
from capsule_plugins.kit.hosts import tickets
from capsule_plugins.kit.hosts.fields import Fields, table

Route = Literal["claude", "claude-without-module", "codex"]


class Sent(NamedTuple):
    """What one call adds to the conversation, without the host's own headers."""

    result: str
    context: str = ""
    withheld: bool = False
    """The call did not run, and `result` says why."""


class Replay:
    """One conversation."""

    def __init__(self, engine: Engine, route: Route, *, session: str = "replay", cwd: Path | None = None) -> None:
        self._engine, self._route, self._session, self._cwd = engine, route, session, cwd or Path.cwd()
        self._ids = (f"call_{engine.state.fingerprint(session)[:8]}_{number}" for number in itertools.count())
        self._contexts: list[str] = []
        if route == "claude":
            self._hook("ModuleReport", facts={})

    def prompt(self, text: str) -> str:
        """Send the user's message, and give the context that Capsule adds to it."""
        self._hook("UserPromptSubmit", prompt=text)
        return self._take_context()

    def call(self, tool: str, arguments: Fields, output: str, exit_code: int | None = None) -> str:
        """As `deliver`, with the result and any added context as one text."""
        sent = self.deliver(tool, arguments, output, exit_code)
        return f"{sent.result}\n{sent.context}" if sent.context else sent.result

    def deliver(self, tool: str, arguments: Fields, output: str, exit_code: int | None = None) -> Sent:
        """Play one call. *tool* is `shell`, `read`, `grep`, `glob`, `edit`, `write` or `other`."""
        name, tool_input = host_call("codex" if self._route == "codex" else "claude", tool, arguments)
        call = {"tool_name": name, "tool_input": tool_input, "tool_use_id": next(self._ids)}
        if reason := self._hook("PreToolUse", **call).get("permissionDecisionReason"):
            return Sent(reason, self._take_context(), withheld=True)
        if name == "Bash":
            output = self._through_shell(call, output, exit_code or 0, self._cwd / (arguments.get("cwd") or ""))
        if self._route == "codex":
            # The log would give the exit code; without it the hook replaces nothing, as in code mode.
            self._hook("PostToolUse", **call, tool_response=output)
        elif exit_code:
            status = f"Exit code {exit_code}\n"
            self._hook("PostToolUseFailure", **call, error=status + output)
            output = self._through_module(call, status + output, is_error=True).removeprefix(status)
        else:
            before, response, after = _claude_response(call, output)
            updated = self._hook("PostToolUse", **call, tool_response=response).get("updatedToolOutput")
            output = output if updated is None else before + _claude_text(updated) + after
            output = self._through_module(call, output, tool_response=response)
        return Sent(output, self._take_context())

    def _through_shell(self, call: Fields, output: str, exit_code: int, workdir: Path) -> str:
        data, engine = output.encode(errors="replace"), self._engine
        ticket = tickets.find(engine, call["tool_use_id"])
        if ticket:
            # The wrapper starts in this folder, and the hook after the call would find it in the host's log.
            tickets.issue(engine, call["tool_use_id"], ticket := ticket._replace(cwd=str(workdir)))
        is_wrapped = (ticket and ticket.held) if self._route == "codex" else exit_code
        if not ticket or not is_wrapped or len(data) < engine.settings(OutputSettings).passthrough_chars:
            return output
        view_of = wrapper.view_of if self._route == "codex" else trap.view_of
        if view := view_of(engine, ticket, call["tool_input"]["command"], data, exit_code):
            view.commit()
            if ticket.held:
                Path(f"{ticket.held}.status").write_text(f"{exit_code}\nview\n", encoding="ascii")
        return view.text if view else output

    def _through_module(self, call: Fields, text: str, **fields: object) -> str:
        if self._route != "claude":
            return text
        return str(self._hook("ModuleResult", **call, content=text, **fields).get("text", text))

    def _hook(self, name: str, **fields: object) -> Fields:
        host = "codex" if self._route == "codex" else "claude"
        event = {"host": host, "hook_event_name": name, "session_id": self._session, "cwd": str(self._cwd), **fields}
        afterwards: list[Callable[[], None]] = []
        answer = json.loads(answer_warm(event, {"threadId": self._session}, self._engine, afterwards))
        for work in afterwards:
            work()
        answer = table(answer.get("hookSpecificOutput", answer))
        self._contexts += filter(None, [answer.get("additionalContext")])
        return table(answer)

    def _take_context(self) -> str:
        context, self._contexts = "\n".join(self._contexts), []
        return context


def host_call(host: str, tool: str, arguments: Fields) -> tuple[str, dict[str, Any]]:
    """Give a recorded call the name and the input that *host*'s hooks would see."""
    get = arguments.get
    if tool == "shell":
        return "Bash", {"command": get("command")}
    if tool == "other":
        return str(get("name")), dict(table(get("args")))
    if get("patch"):
        return "apply_patch", {"command": get("patch")}
    if host == "codex":
        return tool, dict(arguments)
    first, last = get("start_line"), get("end_line")
    name, fields = {
        "read": ("Read", {"file_path": get("path"), "offset": first, "limit": last and last - (first or 1) + 1}),
        "grep": ("Grep", {"pattern": get("pattern"), "path": get("path"), **table(get("options"))}),
        "glob": ("Glob", {"pattern": get("pattern"), "path": get("path")}),
        "edit": ("Edit", {"file_path": get("path"), "old_string": get("old"), "new_string": get("new")}),
        "write": ("Write", {"file_path": get("path"), "content": get("content")}),
    }[tool]
    return name, {key: value for key, value in fields.items() if value is not None}


def _claude_response(call: Fields, output: str) -> tuple[str, Fields, str]:
    """Part a result into the host's words before, the response that a hook sees, and the host's words after."""
    name = call["tool_name"]
    if name == "Bash":
        return "", {"stdout": output, "stderr": "", "interrupted": False}, ""
    if name == "Read" and (parts := split_numbered(output))[0]:
        rows = [re.split("([\t→])", row, maxsplit=1) for row in parts[0].split("\n")]
        file = {"content": "\n".join(row[2] for row in rows), "startLine": int(rows[0][0])}
        return "", {"type": "text", "file": file}, parts[1]
    framed = re.fullmatch(
        r"(Found \d+ files?[^\n]*\n)?(.*?)(\n\n\[Showing [^\n]*|\n\(Results are [^\n]*)?", output, re.S
    )
    if name not in ("Grep", "Glob") or not framed:
        return "", {}, ""
    before, body, after = framed.groups("")
    return before, {"filenames": body.split("\n")} if before or name == "Glob" else {"content": body}, after


def _claude_text(response: Fields) -> str:
    if file := response.get("file"):
        lines = enumerate(file["content"].split("\n"), file["startLine"])
        return "\n".join(f"{number}\t{line}" for number, line in lines)
    return str(response.get("stdout") or response.get("content") or "\n".join(response["filenames"]))
