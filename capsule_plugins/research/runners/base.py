"""What a plugin implements to add an agent: a command line, and a reader of the JSON lines that it prints."""

import abc
from typing import Any, Protocol

import attrs


@attrs.frozen(kw_only=True)
class Request:
    provider: str | None = None
    model: str | None = None
    thinking: str | None = None
    offline: bool = False
    tools: bool = True
    """False for the judge, which must get no tool, no instruction file and no extension."""


@attrs.define(kw_only=True)
class Transcript(abc.ABC):
    """The facts of one phase, which `take` fills in as its events arrive."""

    finished: bool = False
    """Whether the agent reported the end of its work. Without that the phase has failed."""
    error: str | None = None
    reply: str = ""
    """The text of its last message."""
    calls: list[str] = attrs.Factory(list)
    """Each tool call, as the tool's name and its subject."""
    commands: int = 0
    """How many of the calls ran a shell command."""
    tokens: int = 0
    cost: float | None = None
    """In US dollars."""
    provider: str | None = None
    model: str | None = None
    thinking: str | None = None

    @abc.abstractmethod
    def take(self, event: dict[str, Any]) -> None:
        """Take one line of output. An event that lacks a key which this reads is skipped."""


class Runner(Protocol):
    program: str
    """It must answer `--version`."""

    def arguments(self, request: Request) -> list[str]:
        """Give what follows the program's name. The prompt arrives on standard input."""

    def transcript(self) -> Transcript: ...
