"""The `expand` action: any part of an original, a page at a time."""

import codecs
import json
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import attrs

from capsule_core._internal.actions.declaration import Action, Caller, Result
from capsule_core._internal.actions.lines import Line, LineReader, with_context
from capsule_core._internal.errors import PayloadError
from capsule_core._internal.options import option
from capsule_core._internal.patterns import compile_pattern
from capsule_core._internal.store.base import parse_id

if TYPE_CHECKING:
    from capsule_core._internal.engine import Engine

_MOST_RANGES = 32
_MOST_CHARS = 4_000_000
_EXCERPT_BYTES = 300


@attrs.frozen(kw_only=True)
class Expand:
    """Give exact lines or bytes of a stored original.

    Lines are one-based and inclusive, and come with their numbers.
    A page that stops early ends with the call for the next one.
    """

    capsule_id: str = option("The id at the end of a view.", positional=True, example="cap_0123456789abcdef")
    start_line: int | None = option("The first line.", default=None, minimum=1)
    end_line: int | None = option("The last line.", default=None, minimum=1)
    ranges: tuple[tuple[int, ...], ...] = option("Up to 32 pairs [start_line, end_line].", default=())
    pattern: str | None = option("Only lines that match this RE2 pattern, in any case.", default=None)
    anchor_id: str | int | None = option("The number of a line to show with its context.", default=None)
    context: int = option("Lines around each match or anchor.", default=2, minimum=0, maximum=1000)
    before: int | None = option("Lines before it, in place of context.", default=None, minimum=0, maximum=1000)
    after: int | None = option("Lines after it, in place of context.", default=None, minimum=0, maximum=1000)
    start_byte: int | None = option("The first byte, from 0: for huge lines.", default=None, minimum=0)
    end_byte: int | None = option("The byte to stop before.", default=None, minimum=1)
    max_chars: int = option("The size of a page.", default=12_000, minimum=100, maximum=_MOST_CHARS)

    def __attrs_post_init__(self) -> None:
        by_line = self.start_line or self.end_line
        by_byte = self.start_byte is not None or self.end_byte is not None
        if sum(map(bool, (by_line, self.ranges, self.anchor_id, by_byte))) > 1 or (by_byte and self.pattern):
            raise ValueError("give only one of start_line/end_line, ranges, anchor_id and start_byte/end_byte")
        if len(self.ranges) > _MOST_RANGES or any(len(pair) != 2 for pair in self.ranges):
            raise ValueError(f"ranges takes up to {_MOST_RANGES} pairs, such as [[10,20],[90,95]]")
        if self.anchor_id and not str(self.anchor_id).lstrip("Ll").isdecimal():
            raise ValueError("anchor_id is a line number; to find text, use pattern")
        for first, last in [*self.spans, (self.start_byte or 1, self.end_byte)]:
            if first < 1 or (last is not None and last < first):
                raise ValueError(f"the range {first}-{last} is empty: lines count from 1, and the end comes last")

    @property
    def margins(self) -> tuple[int, int]:
        return (
            self.context if self.before is None else self.before,
            self.context if self.after is None else self.after,
        )

    @property
    def spans(self) -> list[tuple[int, int | None]]:
        if self.anchor_id:
            line = int(str(self.anchor_id).lstrip("Ll"))
            return [(max(line - self.margins[0], 1), line + self.margins[1])]
        return sorted((pair[0], pair[1]) for pair in self.ranges) or [(self.start_line or 1, self.end_line)]


def expand(payload: Expand, engine: "Engine", caller: Caller) -> Result:
    capsule_id = parse_id(payload.capsule_id)
    # The last line of a page must not be lost to the host's own cut.
    size = min(payload.max_chars, max((caller.host.max_chars or _MOST_CHARS) - 300, 100))
    if payload.start_byte is None and payload.end_byte is None:
        text, rest = _line_page(payload, engine.chunks(capsule_id), size)
    else:
        text, rest = _byte_page(payload, engine.chunks(capsule_id), size)
    data: dict[str, Any] = {"capsule_id": capsule_id, "excerpt": text, "truncated": bool(rest)}
    if rest:
        data |= {f"next_{name}": value for name, value in rest.items()}
        call = {"action": "expand", "payload": {"capsule_id": capsule_id, **rest}}
        text += f"\n[more: {json.dumps(call, separators=(',', ':'), ensure_ascii=False)}]"
    engine.charge(
        text,
        kind="expansion",
        reason="expand",
        capsule_id=capsule_id,
        cwd=caller.cwd,
        host=caller.host.name,
        reader=caller.reader,
    )
    return Result(text, data=data, capsule_id=capsule_id)


_Page = tuple[str, dict[str, Any]]
"""The text, and the payload fields that ask for the rest."""


def _line_page(payload: Expand, chunks: Iterable[bytes], size: int) -> _Page:
    pattern = compile_pattern(payload.pattern) if payload.pattern else None
    reader = LineReader(chunks, payload.spans, pattern, keep=4 * size)
    shown: list[str] = []
    unfinished: dict[str, int] = {}
    room = size
    for line in with_context(reader, *payload.margins) if pattern else reader:
        text = f"{line.number}\t{line.start.decode(errors='replace')}"
        is_whole = len(text) <= size and len(line.start) == line.size
        if shown and room < (len(text) if is_whole else _EXCERPT_BYTES if pattern else size):
            return "\n".join(shown), _rest(payload, line.number)
        if not is_whole:
            text, unfinished = _part_of(line, _EXCERPT_BYTES if pattern else size)
        shown.append(text)
        room -= len(text) + 1
    if shown:
        return "\n".join(shown), {} if pattern else unfinished
    if pattern or not reader.count:
        return ("[no line matches]" if pattern else "[empty]"), {}
    raise PayloadError(f"{payload.capsule_id} has {reader.count:,} lines. Ask for a start_line up to that.")


def _part_of(line: Line, size: int) -> tuple[str, dict[str, int]]:
    """The start of a line that no page can hold, or its match, and the byte range that reads on from there."""
    skipped, part = line.match or (0, line.start)
    part = _whole_characters(part[:size])
    left = {"start_byte": line.offset + skipped + len(part), "end_byte": line.offset + line.size}
    before = f"[{skipped:,} bytes …]" if skipped else ""
    after = f"[… line continues: {json.dumps(left)}]" if left["start_byte"] < left["end_byte"] else ""
    return f"{line.number}\t{before}{part.decode(errors='replace')}{after}", left if after else {}


def _rest(payload: Expand, number: int) -> dict[str, Any]:
    spans = [(max(first, number), last) for first, last in payload.spans if last is None or last >= number]
    rest: dict[str, Any] = {"ranges": spans} if len(spans) > 1 else {"start_line": number, "end_line": spans[0][1]}
    if payload.pattern:
        rest |= {"pattern": payload.pattern, "before": payload.margins[0], "after": payload.margins[1]}
    return {name: value for name, value in rest.items() if value is not None}


def _byte_page(payload: Expand, chunks: Iterable[bytes], size: int) -> _Page:
    first = payload.start_byte or 0
    wanted = min(size + 1, payload.end_byte - first) if payload.end_byte else size + 1
    data, offset = b"", 0
    for chunk in chunks:
        data += chunk[max(first - offset, 0) :][: wanted - len(data)]
        offset += len(chunk)
        if len(data) >= wanted and offset > first:
            break
    if first >= offset and first:
        raise PayloadError(f"{payload.capsule_id} has {offset:,} bytes. Ask for a start_byte below that.")
    if len(data) <= size:
        return data.decode(errors="backslashreplace"), {}
    data = _whole_characters(data[:size])
    rest = {"start_byte": first + len(data)} | ({"end_byte": payload.end_byte} if payload.end_byte else {})
    return data.decode(errors="backslashreplace"), rest


def _whole_characters(data: bytes) -> bytes:
    """Stop before a character that the cut has split."""
    decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
    decoder.decode(data)
    return data[: len(data) - len(decoder.getstate()[0])]


ACTION = Action("expand", Expand, expand, group="Output")
