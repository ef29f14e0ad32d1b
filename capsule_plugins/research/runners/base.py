"""What a runner is: a command line, and a reader of the JSON lines that it prints."""

import contextlib
import json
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


class Transcript:
    """The facts of one phase, gathered as its events arrive. A runner overrides `take`."""

    def __init__(self) -> None:
        self.tokens = 0
        self.cost: float | None = None
        self.provider: str | None = None
        self.model: str | None = None
        self.thinking: str | None = None
        self.reply = ""
        self.error: str | None = "the agent ended before its work was done"
        self.steps: list[str] = []
        """One short line for each tool call."""
        self.commands = 0
        self._partial = bytearray()

    def feed(self, data: bytes) -> None:
        self._partial += data
        if b"\n" not in data:
            return
        *lines, self._partial = self._partial.split(b"\n")
        for line in lines:
            # Warnings and events of other shapes stay in events.jsonl, and say nothing here.
            with contextlib.suppress(ValueError, LookupError, TypeError, AttributeError):
                self.take(json.loads(line))

    def take(self, event: dict[str, Any]) -> None:
        raise NotImplementedError

    def note_call(self, tool: str, arguments: dict[str, Any], *, shell: bool) -> None:
        subject = arguments.get("command") or arguments.get("path") or arguments.get("file_path") or ""
        self.steps.append(" ".join(f"{tool} {subject}".split())[:100])
        self.commands += shell


class Runner(Protocol):
    program: str
    """It must answer `--version`."""

    def arguments(self, request: Request) -> list[str]:
        """Give what follows the program's name. The prompt arrives on standard input."""

    def transcript(self) -> Transcript: ...
