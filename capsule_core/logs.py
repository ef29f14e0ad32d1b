"""What a host's log of a conversation holds, in terms that belong to no host.

A host's plugin gives a `LogFormat` through the hook `capsule_log_formats`. Logs are only ever read.
Records hold transcript text, which must reach neither Capsule's state nor a model.
"""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal, NamedTuple, Protocol

import attrs

from capsule_core._internal.capture import Reader
from capsule_core.events import ToolCall

__all__ = [
    "Compaction",
    "Integrity",
    "LogFile",
    "LogFormat",
    "Message",
    "Note",
    "Record",
    "Request",
    "Tail",
    "ToolResult",
]


class Request(NamedTuple):
    """The counters of one request to the model. Each record's *time* is in Unix seconds, or 0 if unknown."""

    time: float
    input_tokens: int
    """The whole context, cached or not."""
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    output_tokens: int = 0
    """Reasoning included."""
    reasoning_tokens: int = 0
    window: int = 0
    """The size of the model's context, or 0 if the log does not say."""
    model: str = ""
    key: str = ""
    """Tells it from its neighbours, as two tails of a growing log may both report it."""
    long_cache: bool = False
    """The provider was asked to keep its cache for an hour."""


class ToolResult(NamedTuple):
    """A finished call. *output* is what the model was sent, less the host's own header."""

    time: float
    call: ToolCall
    output: str
    exit_code: int | None = None
    cwd: str = ""


class Message(NamedTuple):
    """Something that the user typed or the agent said."""

    time: float
    role: Literal["user", "agent"]
    text: str


class Note(NamedTuple):
    """Text that the host added to the conversation. `skills` is its listing of them, a line `- NAME: ...` each."""

    time: float
    kind: Literal["instruction", "skills", "other"]
    text: str


class Compaction(NamedTuple):
    """The conversation so far was replaced by a summary."""

    time: float


Record = Request | ToolResult | Message | Note | Compaction


class LogFile(NamedTuple):
    """One reader's log."""

    path: Path
    size: int
    modified: float
    archived: bool = False
    subagent: bool = False
    """Known only where the file's place says so."""


class Tail(NamedTuple):
    """The records at the end of a log, and the offset at which the next look should start."""

    records: list[Record]
    end: int


@attrs.define
class Integrity:
    """A running count of what reading has met. One instance may serve many files."""

    size: int = 0
    """Bytes, after any decompression."""
    lines: int = 0
    """Blank lines do not count."""
    damaged: int = 0
    """Lines skipped because they are no JSON object, or have a known type with the wrong fields."""
    damaged_tails: int = 0
    """Those of the damaged lines that were cut off by the end of their file."""
    oversized: int = 0
    """Lines skipped because they are too long to hold."""
    unreadable_files: int = 0


class LogFormat(Protocol):
    """Finds and reads one host's logs. No method raises for a missing, damaged or foreign file."""

    @property
    def host(self) -> str:
        """The name in `Event.host`."""

    def find(self, *, archived: bool = True) -> Iterable[LogFile]:
        """List this user's logs, those of subagents too, in no set order."""

    def recognizes(self, path: Path) -> bool:
        """Say whether the first rows of *path* are in this format."""

    def read(self, path: Path, integrity: Integrity | None = None) -> Iterator[Record]:
        """Stream a whole log in bounded memory. Each request comes once, before its reply and its results."""

    def tail(self, path: Path, *, reader: Reader | None = None, after: int = 0, max_bytes: int = 2**18) -> Tail:
        """Give the requests, compactions and agent's messages past offset *after*, from the last *max_bytes*.

        *path* is `Event.log`. With a *reader* that is a subagent, its own log is the one read.
        """
