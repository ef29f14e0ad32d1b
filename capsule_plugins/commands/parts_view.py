"""Show the parts of a batch or a flow under one budget."""

import io
from collections.abc import Sequence
from typing import Any

import attrs

from capsule_core import Caller, Engine, Result, StoreError, redact
from capsule_plugins.commands.parts import Part
from capsule_plugins.commands.run import report

_STATUS_CHARS = 90
"""Room for a status line that has a reason and an id."""
_SMALLEST_VIEW = 240


def present(
    parts: Sequence[Part], max_chars: int, engine: Engine, caller: Caller, *, appendix: Part | None = None
) -> Result:
    """Show the parts in order. What a short one leaves of its share goes to the long ones."""
    manifest_id = _store_manifest(parts, engine)
    counts = [(sum(part.status == status for part in parts), status) for status in ("ok", "failed", "skipped")]
    tally = ", ".join(f"{count} {status}" for count, status in counts if count)
    footer = f"[{tally}; capsule expand {manifest_id}]" if manifest_id else f"[{tally}]"
    sections = [*parts, appendix] if appendix else parts
    room = min(max_chars, caller.host.max_chars or max_chars) - len(footer)
    room -= sum(len(part.heading) + 2 for part in sections)
    needs = [_upper_bound(part) for part in sections]
    if sum(needs) > room:
        needs = [_measured(part, engine) for part in sections]
    shown: list[Result] = []
    for at, part in enumerate(sections):
        share = max(0, _share(room, needs[at:]))
        shown.append(_show(part, share, needs[at], engine, caller))
        # Raw and unstored output is never cut, and must not take the others' room.
        used = len(shown[-1].text)
        room -= used if used <= share + _STATUS_CHARS else share
    text = "".join(f"{part.heading}\n{result.text}\n" for part, result in zip(sections, shown, strict=True))
    return Result(
        text + footer,
        data={
            "results": [_facts(part, result) for part, result in zip(parts, shown, strict=False)],
            "never_stored": any(part.capsule_id is None and (part.ran or part.text) for part in parts),
        },
        exit_code=next((part.exit_code for part in parts if part.exit_code), int(caller.cancelled.is_set())),
        capsule_id=manifest_id,
    )


def _share(room: int, needs: Sequence[int]) -> int:
    """The level up to which every need can be met."""
    for count, need in zip(range(len(needs), 1, -1), sorted(needs[1:]), strict=True):
        if need * count > room:
            return room // count
        room -= need
    return room


def _upper_bound(part: Part) -> int:
    if part.ran is None:
        return len(_plain(part))
    return part.ran.finished.output.seek(0, io.SEEK_END) + _STATUS_CHARS


def _measured(part: Part, engine: Engine) -> int:
    """The size of its view when only known noise is left out."""
    if part.ran is None or _upper_bound(part) < _SMALLEST_VIEW:
        return _upper_bound(part)
    return len(part.ran.trial_view(engine).text) + _STATUS_CHARS


def _show(part: Part, share: int, need: int, engine: Engine, caller: Caller) -> Result:
    if part.ran is None:
        return Result(_clip(part, share), data={"route": part.route})
    payload, cwd, finished = part.ran
    with finished:
        status = "; ".join(filter(None, [f"exit {part.exit_code}", part.reason]))
        pointer = f"[{status}; no room; capsule expand {part.capsule_id}]"
        whole = finished.output.seek(0, io.SEEK_END) + len(f"\n[{status}]")
        if part.capsule_id and min(need, whole) > max(share, len(pointer)):
            if share < _SMALLEST_VIEW + _STATUS_CHARS:
                return Result(pointer, data={"route": "compressed"})
            payload = attrs.evolve(payload, max_chars=share - _STATUS_CHARS)
        return report(finished, payload, engine, caller, command=payload.line, cwd=cwd)


def _plain(part: Part) -> str:
    if part.error:
        return f"[error: {part.error}]"
    if part.exit_code is None:
        return f"[skipped: {part.reason}]"
    return part.text.removesuffix("\n") + "\n[failed]" * bool(part.exit_code)


def _clip(part: Part, share: int) -> str:
    """Keep whole lines from both ends of an action's text. What has no capsule is never cut."""
    text = _plain(part)
    if len(text) <= max(share, _STATUS_CHARS) or not part.capsule_id:
        return text
    lines, room = part.text.removesuffix("\n").split("\n"), max(0, share - _STATUS_CHARS)
    tail = _fitting(lines[::-1], room // 4)
    head = _fitting(lines, room - sum(len(line) + 1 for line in lines[len(lines) - tail :]))
    gap = f"[lines {head + 1}-{len(lines) - tail} omitted; capsule expand {part.capsule_id}]"
    return "\n".join([*lines[:head], gap, *lines[len(lines) - tail :], *["[failed]"] * bool(part.exit_code)])


def _fitting(lines: Sequence[str], room: int) -> int:
    for count, line in enumerate(lines):
        if (room := room - len(line) - 1) < 0:
            return count
    return len(lines)


def _facts(part: Part, shown: Result) -> dict[str, Any]:
    return {
        "label": part.label,
        "status": part.status,
        "exit_code": part.exit_code,
        "capsule_id": part.capsule_id,
        "output": shown.data.get("output", shown.text),
        "route": shown.data["route"],
        "error": part.error,
        "reason": part.reason,
    }


def _store_manifest(parts: Sequence[Part], engine: Engine) -> str | None:
    """List every part's id, and keep the parts from the collector as long as the list is kept."""
    if not (stored := [part.capsule_id for part in parts if part.capsule_id]):
        return None
    lines = [
        f"{part.capsule_id or '-'}\t{'skipped' if part.exit_code is None else f'exit {part.exit_code}'}\t"
        f"{redact(' '.join(part.label.split()))[:200]}\n"
        for part in parts
    ]
    try:
        return engine.store.put("".join(lines).encode(errors="replace"), kind="manifest", references=stored)
    except StoreError as error:
        engine.state.log_error("part", error)
        return None
