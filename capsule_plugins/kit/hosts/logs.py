"""Read a host's log of JSON lines, whole or from its end, whatever state the file is in."""

import abc
import io
import json
import os
import stat
from collections.abc import Iterable, Iterator
from datetime import datetime
from pathlib import Path
from typing import IO, Any, ClassVar, Protocol

from capsule_core import Reader
from capsule_core.events import ToolCall
from capsule_core.logs import Integrity, LogFile, Record, Tail, ToolResult

Row = dict[str, Any]

LONGEST_LINE = 8 * 2**20
MOST_OPEN_CALLS = 256
_BUFFER_BYTES = 2**18
_ROWS_TO_RECOGNIZE = 20
_UNKNOWN_CALL = ToolCall(kind="other")
# What a row of the wrong shape raises on its way through a translator.
MALFORMED = (ValueError, TypeError, LookupError, AttributeError, RecursionError, OverflowError)


class Translator(Protocol):
    """Turns the rows of one file into records, in order."""

    def translate(self, row: Row) -> Iterable[Record]: ...

    def finish(self) -> Iterable[Record]:
        """Give what was held back for rows that never came."""


class OpenCalls(dict[str, ToolCall]):
    """Calls that wait for their results. A log may lack a result, so the oldest are dropped."""

    def begin(self, call: ToolCall) -> None:
        if len(self) > MOST_OPEN_CALLS:
            del self[next(iter(self))]
        self[call.call_id] = call

    def end(self, call_id: str) -> ToolCall:
        return self.pop(call_id, _UNKNOWN_CALL)


class JsonLinesLogs(abc.ABC):
    """Reads the logs under a host's folder *home*. A subclass finds them and translates their rows."""

    host: str
    tail_marks: ClassVar[tuple[bytes, ...]]
    """A row with none of these holds nothing that `tail` reports, and is not parsed."""

    def __init__(self, home: Path) -> None:
        self.home = home

    @abc.abstractmethod
    def find(self, *, archived: bool = True) -> Iterable[LogFile]: ...

    @abc.abstractmethod
    def translator(self, *, calls: bool) -> Translator:
        """Give a fresh translator. Without *calls*, it need not follow tool calls."""

    @abc.abstractmethod
    def is_own_row(self, row: Row) -> bool: ...

    def log_of(self, path: Path, reader: Reader) -> Path:
        return path

    def recognizes(self, path: Path) -> bool:
        try:
            with _open(path) as file:
                lines = (file.readline(LONGEST_LINE) for _ in range(_ROWS_TO_RECOGNIZE))
                return any(self.is_own_row(row) for row in _rows(lines))
        except _read_errors():
            return False

    def read(self, path: Path, integrity: Integrity | None = None) -> Iterator[Record]:
        from msgspec.json import decode

        integrity = integrity or Integrity()
        translator = self.translator(calls=True)
        translate = translator.translate
        for line in _lines(path, integrity):
            try:
                try:
                    row = decode(line)
                except ValueError:
                    # A host that cuts text inside an emoji logs half a surrogate pair, which only `json` takes.
                    row = json.loads(line)
                records = translate(row)
            except MALFORMED:
                integrity.damaged += 1
                integrity.damaged_tails += not line.endswith(b"\n")
            else:
                if records:
                    yield from records
        yield from translator.finish()

    def tail(self, path: Path, *, reader: Reader | None = None, after: int = 0, max_bytes: int = 2**18) -> Tail:
        try:
            with _open_regular(self.log_of(path, reader) if reader else path, buffering=0) as file:
                size = file.seek(0, os.SEEK_END)
                start = file.seek(max(after if after <= size else 0, size - max_bytes))
                data = file.read(size - start)
        except (OSError, ValueError):
            return Tail([], after)
        # The host may be in the middle of its last line, so the next look starts there again.
        lines = data.split(b"\n")
        translator = self.translator(calls=False)
        records: list[Record] = []
        for row in _rows(line for line in lines if any(mark in line for mark in self.tail_marks)):
            try:
                records += translator.translate(row)
            except MALFORMED:
                continue
        records += translator.finish()
        return Tail(
            [record for record in records if not isinstance(record, ToolResult)],
            start + len(data) - len(lines[-1]),
        )


def files_under(folder: Path, suffixes: tuple[str, ...]) -> Iterator[LogFile]:
    for parent, _, names in os.walk(folder):
        for name in names:
            if name.endswith(suffixes):
                path = Path(parent, name)
                try:
                    status = path.stat()
                except OSError:
                    continue
                if stat.S_ISREG(status.st_mode):
                    yield LogFile(path, status.st_size, status.st_mtime)


def last_rows(path: Path, max_bytes: int) -> Iterator[Row]:
    with _open_regular(path, buffering=_BUFFER_BYTES) as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - max_bytes))
        yield from _rows(file)


def time_of(row: Row) -> float:
    try:
        return datetime.fromisoformat(row["timestamp"]).timestamp()
    except (KeyError, TypeError, ValueError):
        return 0.0


def count(counters: Row, name: str) -> int:
    value = counters.get(name) or 0
    return value if type(value) is int and value >= 0 else max(int(value), 0)


def text_of(content: Any) -> str:
    """Join the text in a message's content, which is a string or a list of blocks."""
    if type(content) is str:
        return content
    return "\n".join([block["text"] for block in content or () if "text" in block])


def _rows(lines: Iterable[bytes]) -> Iterator[Row]:
    for line in lines:
        try:
            row = json.loads(line)
        except MALFORMED:
            continue
        if isinstance(row, dict):
            yield row


def _lines(path: Path, integrity: Integrity) -> Iterator[bytes]:
    try:
        with _open(path) as file:
            readline = file.readline
            while line := readline(LONGEST_LINE):
                integrity.size += (size := len(line))
                if line.isspace():
                    continue
                integrity.lines += 1
                if size < LONGEST_LINE:
                    yield line
                    continue
                integrity.oversized += 1
                while line and not line.endswith(b"\n"):
                    line = readline(_BUFFER_BYTES)
                    integrity.size += len(line)
    except _read_errors():
        integrity.unreadable_files += 1


def _open(path: Path) -> IO[bytes]:
    file = _open_regular(path, buffering=_BUFFER_BYTES)
    if path.suffix != ".zst":
        return file
    import zstandard

    stream: Any = zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True)
    return io.BufferedReader(stream, _BUFFER_BYTES)


def _open_regular(path: Path, *, buffering: int) -> IO[bytes]:
    # Opening a named pipe would wait for a writer.
    if not path.is_file():
        raise FileNotFoundError(path)
    return path.open("rb", buffering=buffering)


def _read_errors() -> tuple[type[Exception], ...]:
    import zstandard

    return (OSError, ValueError, zstandard.ZstdError)
