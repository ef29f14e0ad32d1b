"""One call of a hook: the host's event, what the plugins say to it, and the view that goes back."""

import abc
import contextlib
import functools
import os
import typing
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, ClassVar

from capsule_core import Engine, HostLimits, Reader, View, project_of
from capsule_core.events import AfterTool, BeforeCompaction, BeforeTool, Event, Prompt, Reply, Start, Stop, ToolCall
from capsule_plugins.hosts import sessions, tickets
from capsule_plugins.hosts.fields import Fields, text
from capsule_plugins.hosts.other_hooks import Hook, first_hook
from capsule_plugins.hosts.sessions import Session
from capsule_plugins.hosts.settings import HostSettings

Answer = dict[str, Any]
_SOURCES = typing.get_args(Start.__annotations__["source"])


class Exchange(abc.ABC):
    """The part of the hook protocol that both hosts share. A subclass handles its host's tools."""

    host: ClassVar[str]

    def __init__(self, fields: Fields, engine: Engine) -> None:
        self.fields, self.engine = fields, engine
        self.name = text(fields, "hook_event_name")
        self.call_id = text(fields, "tool_use_id")
        self.cwd = Path(text(fields, "cwd") or Path.cwd())
        self.workdir = self.cwd
        """Where the call began, against which the paths in it are read."""
        self.log = Path(log) if (log := text(fields, "transcript_path")) else None
        session = text(fields, "session_id")
        self.reader = Reader(session, text(fields, "agent_id")) if session else None
        self._sent: list[View] = []

    @property
    def settings(self) -> HostSettings:
        return self.engine.settings(HostSettings)

    @functools.cached_property
    def session(self) -> Session:
        """The session's record. The first hook to run makes it."""
        found = sessions.find(self.engine, self.reader.session) if self.reader else None
        return found or self._save(Session(self._project_at_start(), {}))

    @property
    def context_window(self) -> int | None:
        return None

    def note(self, **facts: object) -> None:
        self.session = self._save(self.session._replace(facts=self.session.facts | facts))

    def hook_on(self, events: Sequence[str], *tools: str) -> Hook | None:
        """Find another hook that runs at one of *events* for one of *tools*."""
        return first_hook(self._other_hooks, events, tools, self.settings.harmless_hooks)

    def first_folder(self) -> Path:
        return self.cwd

    @abc.abstractmethod
    def launch_hooks(self) -> Iterable[Hook]: ...

    @abc.abstractmethod
    def other_hooks(self) -> Iterable[Hook]: ...

    @functools.cached_property
    def _other_hooks(self) -> list[Hook]:
        return list(self.other_hooks())

    def _project_at_start(self) -> str:
        return str(project_of(Path(self.engine.environ.get("CAPSULE_PROJECT") or self.first_folder())))

    def _save(self, session: Session) -> Session:
        if self.reader:
            sessions.save(self.engine, self.reader.session, session)
        return session

    def ticket(self, call: ToolCall, *, limit: int, personal: bool = True) -> tickets.Ticket:
        session, agent = self.reader if self.reader and personal else ("", "")
        command = self.engine.state.fingerprint(call.command)
        return tickets.Ticket(session, agent, str(self.cwd), command, limit, project=self.session.project)

    def answer(self) -> Answer:
        match self.name:
            case "SessionStart":
                return self.start()
            case "UserPromptSubmit":
                with contextlib.suppress(FileNotFoundError):
                    os.utime(sessions.path_of(self.engine, text(self.fields, "session_id")))
                return self.say(self.notify(Prompt, text=text(self.fields, "prompt")))
            case "PreToolUse":
                return self.before_tool()
            case "PostToolUse":
                return self.after_tool()
            case "PreCompact":
                self.notify(BeforeCompaction)
            case "Stop" | "SubagentStop":
                self.notify(Stop, message=text(self.fields, "last_assistant_message"))
        return {}

    def delivered(self) -> None:
        """The answer has reached the host, so what it shows can be booked and referred to."""
        for view in self._sent:
            self.engine.record(view)

    def start(self) -> Answer:
        source = text(self.fields, "source")
        if source != "compact":
            facts = {"launch_hooks": list(self.launch_hooks()), "log": str(self.log or "")}
            self.session = self._save(Session(self._project_at_start(), facts))
        return self.say(self.notify(Start, source=source if source in _SOURCES else "startup"))

    def before_tool(self) -> Answer:
        call = self.tool_call()
        reply = self.notify(BeforeTool, call=call)
        if reply.withhold:
            return self.say(reply, permissionDecision="deny", permissionDecisionReason=reply.withhold)
        if call.kind in ("shell", "capsule"):
            self.issue_ticket(call, applies=self.engine.applies(cwd=self.cwd, command=call.command))
        return self.say(reply)

    @abc.abstractmethod
    def tool_call(self) -> ToolCall: ...

    @abc.abstractmethod
    def issue_ticket(self, call: ToolCall, *, applies: bool) -> None: ...

    @abc.abstractmethod
    def after_tool(self) -> Answer: ...

    def revoke_ticket(self) -> tickets.Ticket | None:
        if ticket := tickets.revoke(self.engine, self.call_id):
            self.workdir = Path(ticket.cwd)
        return ticket

    def notify(self, kind: type[Event], **details: Any) -> Reply:
        details |= {"project": Path(self.session.project), "context_window": self.context_window}
        noted = text(self.session.facts, "log")  # A module's calls do not name the log.
        log = self.log or (Path(noted) if noted else None)
        return self.engine.notify(kind(host=self.host, reader=self.reader, cwd=self.cwd, log=log, **details))

    def notify_result(self, call: ToolCall, output: str, exit_code: int | None = None) -> Reply:
        capsule_id = next((view.capsule_id for view in self._sent), None)
        return self.notify(AfterTool, call=call, output=output, exit_code=exit_code, capsule_id=capsule_id)

    def say(self, reply: Reply, **more: object) -> Answer:
        if reply.context:
            more["additionalContext"] = reply.context
        return {"hookSpecificOutput": {"hookEventName": self.name, **more}} if more else {}

    def reduce(
        self, call: ToolCall, output: Any, limits: HostLimits, exit_code: int | None = None, *, can_replace: bool = True
    ) -> View:
        """Make the view of a result. One that cannot be replaced still counts as something that the reader has."""
        return self.engine.reduce(
            output,
            command=call.command,
            exit_code=exit_code,
            tool=call.kind,
            path=call.paths[0] if call.paths else "",
            cwd=self.workdir,
            project=Path(self.session.project),
            reader=self.reader,
            host=limits,
            profile="auto" if can_replace else "raw",
            record=False,
        )

    def send(self, view: View) -> str | None:
        """Take *view* to be what the model gets. Give its text, if that is not the original's."""
        self._sent.append(view)
        return view.shortened_text

    def let_pass(self, call: ToolCall, output: str, limits: HostLimits, exit_code: int | None = None) -> None:
        view = self.reduce(call, output, limits, exit_code, can_replace=False)
        if not view.shortened:
            self.send(view)
