"""What happens in a conversation, in terms that belong to no host.

A host's plugin translates its hooks into these and passes them to `Engine.notify`.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Literal

import attrs

from capsule_core._internal.capture import Reader, ToolKind
from capsule_core._internal.projects import default_project

__all__ = [
    "AfterTool",
    "BeforeCompaction",
    "BeforeTool",
    "Event",
    "PlanItem",
    "Prompt",
    "Reply",
    "Start",
    "Stop",
    "ToolCall",
]


@attrs.frozen
class PlanItem:
    """One line of the agent's plan or to-do list. A host that updates items one by one names each by *key*."""

    text: str
    done: bool = False
    key: str = ""


@attrs.frozen(kw_only=True)
class ToolCall:
    """A call of one of the host's tools."""

    kind: ToolKind
    name: str = ""
    """The host's own name for the tool."""
    call_id: str = ""
    command: str = ""
    paths: tuple[str, ...] = ()
    """The files that it reads or changes."""
    written: str = ""
    """The text that an edit or a write leaves in the file, which its author therefore knows."""
    plan: tuple[PlanItem, ...] = ()
    arguments: Mapping[str, object] = attrs.Factory(dict)
    """The whole input. For Capsule's own tools, `action` and `payload`."""


@attrs.frozen(kw_only=True)
class Event:
    """What every event carries."""

    host: str
    reader: Reader | None
    cwd: Path
    project: Path = attrs.Factory(lambda event: default_project(event.cwd), takes_self=True)
    """Whose ids and records these are. By default `CAPSULE_PROJECT`, or else `project_of(cwd)`."""
    log: Path | None = None
    """The host's log of this conversation."""
    context_window: int | None = None
    """The size of the reader's context in tokens, if the host states it."""


@attrs.frozen(kw_only=True)
class Start(Event):
    """A conversation starts, or goes on after a compaction."""

    source: Literal["startup", "resume", "compact", "clear", "fork"] = "startup"


@attrs.frozen(kw_only=True)
class Prompt(Event):
    """The user has sent a message. Its text must never be stored."""

    text: str = attrs.field(repr=False)


@attrs.frozen(kw_only=True)
class BeforeTool(Event):
    """A tool is about to run."""

    call: ToolCall


@attrs.frozen(kw_only=True)
class AfterTool(Event):
    """A tool has run. *output* is the text that the host had, which may be a view already."""

    call: ToolCall
    output: str = attrs.field(default="", repr=False)
    exit_code: int | None = None
    """`None` if the host does not say. A tool that has no status and failed gives 1."""
    capsule_id: str | None = None


@attrs.frozen(kw_only=True)
class BeforeCompaction(Event):
    """The conversation is about to be replaced by a summary."""


@attrs.frozen(kw_only=True)
class Stop(Event):
    """The agent has ended its turn."""

    message: str = attrs.field(default="", repr=False)


@attrs.frozen(kw_only=True)
class Reply:
    """What Capsule has to say about an event. There is no way to allow or to change a call."""

    context: str = ""
    """Text to add to the conversation."""
    withhold: str = ""
    """For `BeforeTool`: why the call should not run, and how to go on."""
