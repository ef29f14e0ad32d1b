"""What happens in a conversation, in terms that belong to no host.

A host's plugin translates its hooks into these and passes them to `Engine.handle`.
"""

import functools
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Literal

import attrs

from capsule_core._internal.capture import Capture, Reader, ToolKind
from capsule_core._internal.projects import default_project
from capsule_core._internal.store.base import Content
from capsule_core._internal.view import HostLimits, View

__all__ = [
    "AfterTool",
    "BeforeCompaction",
    "BeforeTool",
    "Event",
    "Original",
    "Outcome",
    "PlanItem",
    "Prompt",
    "Reply",
    "Start",
    "Stop",
    "ToolCall",
    "ToolOutput",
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
    first_line: int = 0
    """For a `read` tool that does not number its lines: the number of the first."""
    written: str = ""
    """The text that an edit or a write leaves in the file, which its author therefore knows."""
    plan: tuple[PlanItem, ...] = ()
    arguments: Mapping[str, object] = attrs.Factory(dict)
    """The whole input. For Capsule's own tools, `action` and `payload`."""


@attrs.frozen(kw_only=True, eq=False)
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


@attrs.frozen(kw_only=True, eq=False)
class Start(Event):
    """A conversation starts, or goes on after a compaction."""

    source: Literal["startup", "resume", "compact", "clear", "fork"] = "startup"


@attrs.frozen(kw_only=True, eq=False)
class Prompt(Event):
    """The user has sent a message. Its text must never be stored."""

    text: str = attrs.field(repr=False)


@attrs.frozen(kw_only=True, eq=False)
class BeforeTool(Event):
    """A tool is about to run."""

    call: ToolCall


@attrs.frozen(kw_only=True, eq=False)
class ToolOutput(Event):
    """A tool's output on its way to the host, as a shell shim sees it. It is shortened, and no plugin is told."""

    call: ToolCall
    output: str | Content = attrs.field(default="", repr=False)
    """Text, bytes or a seekable binary file."""
    exit_code: int | None = None
    """`None` if the host does not say. A tool that has no status and failed gives 1."""
    workdir: Path | None = None
    """Where the call began, if that is not `cwd`."""
    limits: HostLimits | None = None
    """What the host does with this output. `None` if a shim has dealt with it, or the model may get other text:
    then it is neither shortened nor remembered."""
    can_replace: bool | Callable[[str], bool] = True
    """Whether the host can show a view in its place, or a function that says so of a view's text."""


class Original:
    """The output behind an `AfterTool`, as it was before any view. It is parsed once, and only if a plugin asks."""

    def __init__(self, load: Callable[[], tuple[Capture, str | None]], judge: Callable[[Capture], str | None]) -> None:
        self._load, self._judge = functools.cache(load), judge

    @property
    def capture(self) -> Capture:
        """Its lines. Of a giant output, some of them, with the last ones."""
        return self._load()[0]

    @property
    def text(self) -> str | None:
        """All of it, or `None` if it is giant or no longer stored."""
        return self._load()[1]

    @functools.cached_property
    def verdict(self) -> str | None:
        """The verdict line, if it is the output of a test run."""
        return self._judge(self.capture) if self.capture.lines else None


@attrs.frozen(kw_only=True, eq=False)
class AfterTool(ToolOutput):
    """A tool has run. Plugins get *output* as the text that the host had, which may be a view already."""

    capsule_id: str | None = None
    """The id of the original, if it was stored. The engine fills it in."""
    original: Original | None = attrs.field(default=None, repr=False)
    """The engine fills it in for plugins."""


@attrs.frozen(kw_only=True, eq=False)
class BeforeCompaction(Event):
    """The conversation is about to be replaced by a summary."""


@attrs.frozen(kw_only=True, eq=False)
class Stop(Event):
    """The agent has ended its turn."""

    message: str = attrs.field(default="", repr=False)


@attrs.frozen(kw_only=True)
class Reply:
    """What a plugin has to say about an event. There is no way to allow or to change a call."""

    context: str = ""
    """Text to add to the conversation."""
    withhold: str = ""
    """For `BeforeTool`: why the call should not run, and how to go on."""


@attrs.frozen(kw_only=True, eq=False)
class Outcome:
    """All that Capsule makes of an event: the plugins' joint reply, and the view of a tool's output."""

    context: str = ""
    """Text to add to the conversation."""
    withhold: str = ""
    """For `BeforeTool`: why the call should not run, and how to go on."""
    view: View | None = None
    """Set for an output that came with `limits`. Send its text in place of the output if it is `shortened`."""
    _on_commit: Callable[[], None] = attrs.field(repr=False)

    def commit(self) -> None:
        """Say, once, that the host has the outcome. Only then is it counted, and may later views refer to it."""
        self._on_commit()


def join_replies(answers: Iterable[object], event: Event) -> Reply:
    """Join the plugins' replies. Only a call that has not run yet can be withheld."""
    replies = [answer for answer in answers if isinstance(answer, Reply)]
    return Reply(
        context="\n".join(each.context for each in replies if each.context),
        withhold="\n".join(each.withhold for each in replies if each.withhold and isinstance(event, BeforeTool)),
    )
