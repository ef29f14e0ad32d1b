"""Answer one hook of a host that has `PreToolUse` and `PostToolUse` events."""

import abc
import contextlib
import functools
import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from capsule_core import Reader
from capsule_core.events import AfterTool, BeforeCompaction, BeforeTool, Event, Outcome, Prompt, Start, Stop, ToolCall
from capsule_plugins.kit.hosts import Answer, Host, sessions, tickets
from capsule_plugins.kit.hosts.fields import Fields, text
from capsule_plugins.kit.hosts.other_hooks import Hook, first_hook
from capsule_plugins.kit.hosts.settings import HostSettings

if TYPE_CHECKING:
    from capsule_core.history import History

Json = dict[str, Any]
_SOURCES = ("startup", "resume", "compact", "clear", "fork")


class Exchange(abc.ABC):
    """One hook's event and its answer. A subclass handles its host's tools."""

    def __init__(self, host: Host, fields: Fields) -> None:
        self.host, self.fields, self.engine = host, fields, host.engine
        self.name = text(fields, "hook_event_name")
        self.session_id = text(fields, "session_id")
        self.call_id = text(fields, "tool_use_id")
        self.cwd = Path(text(fields, "cwd") or Path.cwd())
        self.reader = Reader(self.session_id, text(fields, "agent_id")) if self.session_id else None
        self._commits: list[Callable[[], None]] = []

    def answer(self) -> Answer:
        def commit() -> None:
            for work in self._commits:
                work()

        return Answer(self.reply(), commit)

    def reply(self) -> Json | None:
        """Handle the event, and give the JSON for the host."""
        match self.name:
            case "SessionStart":
                return self.start()
            case "UserPromptSubmit":
                with contextlib.suppress(FileNotFoundError):
                    os.utime(sessions.path_of(self.engine, self.session_id))
                return self.say(self.handle(Prompt, text=text(self.fields, "prompt")))
            case "PreToolUse":
                return self.before_tool()
            case "PostToolUse":
                return self.after_tool()
            case "PreCompact":
                self.handle(BeforeCompaction)
            case "Stop" | "SubagentStop":
                self.handle(Stop, message=text(self.fields, "last_assistant_message"))
        return {}

    def start(self) -> Json:
        source = text(self.fields, "source")
        if source != "compact":
            facts = {"launch_hooks": list(self.launch_hooks()), "log": text(self.fields, "transcript_path")}
            self.session = self.host.start_session(self.session_id, self.first_folder(), **facts)
        return self.say(self.handle(Start, source=source if source in _SOURCES else "startup"))

    def before_tool(self) -> Json:
        call = self.tool_call()
        outcome = self.handle(BeforeTool, call=call)
        if outcome.withhold:
            return self.say(outcome, permissionDecision="deny", permissionDecisionReason=outcome.withhold)
        if call.kind in ("shell", "capsule"):
            self.issue_ticket(call, applies=self.engine.applies(cwd=self.cwd, command=call.command))
        return self.say(outcome)

    # What a host supplies

    @abc.abstractmethod
    def tool_call(self) -> ToolCall:
        """Translate the event's call."""

    @abc.abstractmethod
    def issue_ticket(self, call: ToolCall, *, applies: bool) -> None:
        """Leave a ticket for the shell or the server, if the call's route needs one."""

    @abc.abstractmethod
    def after_tool(self) -> Json:
        """Handle a tool's result."""

    @abc.abstractmethod
    def launch_hooks(self) -> Iterable[Hook]:
        """List the other hooks that come from how the host was started. Called at the start of a session."""

    @abc.abstractmethod
    def other_hooks(self) -> Iterable[Hook]:
        """List all hooks on tool calls that are not Capsule's."""

    def first_folder(self) -> Path:
        """Give the folder in which the session began."""
        return self.cwd

    def context_window(self) -> int | None:
        """Give the size of the reader's context, if the host states it."""
        return None

    # Help for a subclass

    @property
    def settings(self) -> HostSettings:
        return self.engine.settings(HostSettings)

    @functools.cached_property
    def session(self) -> sessions.Session:
        return self.host.session(self.session_id, self.first_folder())

    @functools.cached_property
    def log(self) -> Path | None:
        """The host's log of this conversation. Not every event names it."""
        name = text(self.fields, "transcript_path") or text(self.session.facts, "log")
        return Path(name) if name else None

    def handle(self, kind: type[Event], **details: Any) -> Outcome:
        """Pass the event to the engine. Its outcome is committed with the answer."""
        where = {"cwd": self.cwd, "project": Path(self.session.project), "log": self.log, **details}
        event = kind(host=self.host.name, reader=self.reader, context_window=self.context_window(), **where)
        outcome = self.engine.handle(event)
        self.on_commit(outcome.commit)
        return outcome

    def on_commit(self, work: Callable[[], None]) -> None:
        """Do *work* once the host has the answer."""
        self._commits.append(work)

    @functools.cached_property
    def history(self) -> "History":
        """Folds this reader's conversation."""
        from capsule_core.history import History

        return History(self.engine.within(Path(self.session.project)), self.reader, host=self.host.name, cwd=self.cwd)

    def handle_result(self, call: ToolCall, ticket: tickets.Ticket | None, **details: Any) -> Outcome:
        """Handle an `AfterTool`, whose paths are read from the folder in which the call began."""
        return self.handle(AfterTool, call=call, **{"workdir": ticket and Path(ticket.cwd), **details})

    def say(self, outcome: Outcome, **more: object) -> Json:
        """Give the JSON that adds the outcome's context, and the *more* fields of this event."""
        if outcome.context:
            more["additionalContext"] = outcome.context
        return {"hookSpecificOutput": {"hookEventName": self.name, **more}} if more else {}

    def note(self, **facts: object) -> None:
        """Add to the session's record."""
        session = self.session._replace(facts=self.session.facts | facts)
        self.session = sessions.save(self.engine, self.session_id, session)

    def ticket(self, call: ToolCall, *, limit: int, personal: bool = True) -> tickets.Ticket:
        """Make a ticket for *call*. Unless it is *personal*, it names no reader."""
        session, agent = self.reader if self.reader and personal else ("", "")
        command = self.engine.state.fingerprint(call.command)
        return tickets.Ticket(session, agent, str(self.cwd), command, limit, "", self.session.project, self.call_id)

    def hook_on(self, events: Sequence[str], *tools: str) -> Hook | None:
        """Find another hook that runs at one of *events* for one of *tools*."""
        hooks = self._other_hooks
        return first_hook(hooks, events, tools, self.settings.harmless_hooks) if hooks else None

    @functools.cached_property
    def _other_hooks(self) -> list[Hook]:
        return list(self.other_hooks())
