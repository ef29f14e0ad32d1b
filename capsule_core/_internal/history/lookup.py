"""The `history` action: search all that was folded, and fetch parts of it."""

import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import attrs

from capsule_core._internal.actions.declaration import Action, Caller, Result
from capsule_core._internal.errors import PayloadError
from capsule_core._internal.history import archive
from capsule_core._internal.history.archive import Step
from capsule_core._internal.history.files import outdated_by
from capsule_core._internal.history.fold import History
from capsule_core._internal.options import option
from capsule_core._internal.patterns import compile_pattern
from capsule_core._internal.store.base import parse_id

if TYPE_CHECKING:
    from capsule_core._internal.engine import Engine

_PART = re.compile(r"#?(\d{1,9})(?:-#?(\d{1,9})|:(\d{1,9})-(\d{0,9})|@(\d{1,9}))?")
_MOST_PARTS = 64
_FEWEST_MATCHES = 3
_LINE_CHARS = 300
_SHORTEST_SHARE = 400


@attrs.frozen(kw_only=True)
class LookUp:
    """Search the folded history of a conversation, or fetch steps of it.

    Matches come newest first. Text that a later edit has outdated is flagged.
    """

    capsule_id: str | None = option(
        "The id in the fold's record. By default, this conversation's.", default=None, positional=True
    )
    pattern: str | None = option("Find lines by this RE2 pattern, in any case.", default=None, example="timeout")
    steps: tuple[str | int, ...] = option(
        'Steps to fetch or search: 12, the steps "12-15", or the lines "12:40-90" of one.', default=()
    )
    context: int = option("Lines around each match.", default=1, minimum=0, maximum=100)
    max_chars: int = option("The size of the answer.", default=12_000, minimum=500, maximum=4_000_000)


def look_up(payload: LookUp, engine: "Engine", caller: Caller) -> Result:
    history = History(engine, caller.reader)
    if not (capsule_id := parse_id(payload.capsule_id) if payload.capsule_id else history.capsule_id):
        raise PayloadError("Give the capsule_id that stands in the first line of the fold's record.")
    steps = archive.load(capsule_id, engine)
    parts = [part for each in payload.steps[:_MOST_PARTS] for part in _parts(str(each), len(steps))]
    size = min(payload.max_chars, max((caller.host.max_chars or payload.max_chars) - 300, 500))
    if payload.pattern:
        numbers = sorted({part.number for part in parts} or range(1, len(steps) + 1), reverse=True)
        text = _search(steps, numbers, payload, size)
    elif parts:
        text = _fetch(steps, parts, size)
    else:
        raise PayloadError(f"Give a pattern, or steps from 1 to {len(steps)}.")
    where = {"cwd": caller.cwd, "host": caller.host.name, "reader": caller.reader}
    engine.charge(text, kind="expansion", reason="history", capsule_id=capsule_id, **where)  # type: ignore[arg-type]
    with engine.state.logging_errors("fold"):
        history.count_lookup(engine.count_tokens(text))
    return Result(text, data={"capsule_id": capsule_id, "steps": len(steps)}, capsule_id=capsule_id)


@attrs.frozen
class _Part:
    number: int
    first: int = 1
    last: int | None = None
    offset: int = 0


def _parts(text: str, count: int) -> Iterator[_Part]:
    found = _PART.fullmatch(text.strip())
    if not found or not 1 <= int(found[1]) <= min(int(found[2] or count), count):
        raise PayloadError(f'{text[:40]!r} names no steps. There are 1 to {count}: give 12, "12-15" or "12:40-90".')
    for number in range(int(found[1]), min(int(found[2] or found[1]), count) + 1):
        yield _Part(number, max(int(found[3] or 1), 1), int(found[4]) if found[4] else None, int(found[5] or 0))


def _body(step: Step) -> str:
    return "\n".join(filter(None, (step.input, step.output)))


def _heading(number: int, steps: Sequence[Step], *, with_input: bool = False) -> str:
    step = steps[number - 1]
    facts = [f"#{number} {step.name or step.kind}"]
    facts += (
        [" ".join((" ".join(step.paths) or step.command or step.input)[:400].split())[:120]]
        if with_input and step.input
        else []
    )
    facts += [f"exit {step.exit_code}"] if step.exit_code else []
    facts += ["gone: not stored, as it may hold a secret"] if step.gone else []
    facts += [f"outdated: #{later} changed the file"] if (later := outdated_by(number, steps)) else []
    return f"[{'; '.join(facts)}]"


def _fetch(steps: Sequence[Step], parts: Sequence[_Part], size: int) -> str:
    shown = parts[: max(size // _SHORTEST_SHARE, 1)]
    pieces = [_piece(_body(steps[part.number - 1]), part) for part in shown]
    headings = [_heading(part.number, steps) for part in shown]
    # Short parts come whole, and the long ones share what is left.
    room, shares = size - sum(len(heading) + 40 for heading in headings), {}
    for done, index in enumerate(sorted(range(len(shown)), key=lambda index: len(pieces[index][1]))):
        shares[index] = min(len(pieces[index][1]), max(room // (len(shown) - done), 100))
        room -= shares[index]
    lines = []
    for index, (offset, text) in enumerate(pieces):
        end = shares[index]
        if end < len(text):
            end = text.rfind("\n", 0, end) + 1 or end
        lines += [headings[index], text[:end].removesuffix("\n")]
        lines += [f'[more: "{shown[index].number}@{offset + end}"]'] if end < len(text) else []
    if len(shown) < len(parts):
        lines.append(f"[{len(parts) - len(shown)} more steps did not fit, from #{parts[len(shown)].number} on]")
    return "\n".join(lines)


def _piece(body: str, part: _Part) -> tuple[int, str]:
    """Give the text that *part* names, and where in *body* it starts."""
    if part.offset:
        return part.offset, body[part.offset :]
    lines = body.split("\n")
    return sum(len(line) + 1 for line in lines[: part.first - 1]), "\n".join(lines[part.first - 1 : part.last])


def _search(steps: Sequence[Step], numbers: Sequence[int], payload: LookUp, size: int) -> str:
    pattern = compile_pattern(payload.pattern or "")
    hits: dict[int, list[tuple[int, int]]] = {}
    for number in numbers:
        lines = _body(steps[number - 1]).encode(errors="replace").split(b"\n")
        if found := [(index, match.start()) for index, line in enumerate(lines) if (match := pattern.search(line))]:
            hits[number] = found
    if not hits:
        return f"[no line of {len(numbers)} steps matches]"
    most = max(size // (len(hits) * 100 * (1 + 2 * payload.context)), _FEWEST_MATCHES)
    blocks: list[str] = []
    room, left = size - 400, list(hits)
    while left and room > 0:
        block = _matches(left[0], steps, hits[left[0]], most, payload.context)
        if blocks and len(block) > room:
            break
        blocks.append(block if len(block) <= room else f"{block[:room]}…")
        room -= len(block) + 1
        del left[0]
    if left:
        names = ", ".join(map(str, left[:50])) + (", …" if len(left) > 50 else "")
        blocks.append(f"[{len(left)} earlier steps match too: {names}]")
    return "\n".join(blocks)


def _matches(number: int, steps: Sequence[Step], hits: Sequence[tuple[int, int]], most: int, context: int) -> str:
    lines, columns = _body(steps[number - 1]).split("\n"), dict(hits[:most])
    near = {index for hit in columns for index in range(max(hit - context, 0), min(hit + context + 1, len(lines)))}
    shown = [_heading(number, steps, with_input=True)]
    for index in sorted(near):
        line = lines[index]
        if len(line) > _LINE_CHARS:
            column = len(line.encode(errors="replace")[: columns.get(index, 0)].decode(errors="ignore"))
            start = max(column - _LINE_CHARS // 3, 0)
            line = "…" * bool(start) + line[start : start + _LINE_CHARS] + "…" * (start + _LINE_CHARS < len(line))
        shown += [f"[{number}:{index + 1}-]"] if index - 1 not in near else []
        shown.append(line)
    return "\n".join([*shown, *([f"[{len(hits) - most} more matches in it]"] if len(hits) > most else [])])


ACTION = Action("history", LookUp, look_up, group="Output")
