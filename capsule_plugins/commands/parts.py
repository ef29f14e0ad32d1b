"""Run and store the parts of a batch or a flow, and show them under one budget."""

import contextlib
import io
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, Literal, NamedTuple

import attrs

from capsule_core import Caller, CapsuleError, Engine, Result, View
from capsule_core.plugin import StoreError, redact
from capsule_plugins.commands.run import Run, check_profile, launch, report, working_folder
from capsule_plugins.kit.formatting import truncated
from capsule_plugins.kit.processes import Finished

if TYPE_CHECKING:
    from concurrent.futures import ThreadPoolExecutor

MOST_PARTS = 32
_LABEL_CHARS = 60
_SCAN_BYTES = 4 << 20
_SCAN_OVERLAP = 512


class Ran(NamedTuple):
    """A command that has run, with its output."""

    payload: Run
    cwd: Path
    finished: Finished

    def trial_view(self, engine: Engine) -> View:
        """Give the view that it would have by itself. Nobody is sent it, so it is not counted."""
        return engine.reduce(
            self.finished.output,
            command=self.payload.line,
            exit_code=self.finished.exit_code,
            cwd=self.cwd,
            query=self.payload.query,
            profile=self.payload.profile,
            max_chars=self.payload.max_chars,
            record=False,
        )


@attrs.frozen
class Part:
    """One command or step. It has a process's output, another action's text, or a reason why it has neither."""

    label: str
    exit_code: int | None = None
    capsule_id: str | None = None
    ran: Ran | None = None
    text: str = ""
    route: str = ""
    error: str = ""
    reason: str = ""
    """Why it was skipped or stopped."""

    @property
    def status(self) -> Literal["ok", "failed", "skipped"]:
        return "skipped" if self.exit_code is None else "failed" if self.exit_code else "ok"

    @property
    def heading(self) -> str:
        return f"## {truncated(' '.join(self.label.split()), _LABEL_CHARS)}"

    @classmethod
    def failure(cls, label: str, error: Exception, engine: Engine) -> "Part":
        if not isinstance(error, CapsuleError):
            engine.state.log_error("part", error)
        message = str(error) if isinstance(error, CapsuleError) else f"{type(error).__name__}: {error}"
        return cls(label, 1, error=message)


@contextlib.contextmanager
def workers(count: int, caller: Caller) -> Iterator["ThreadPoolExecutor"]:
    """Give a thread pool whose child processes end if the waiting thread is interrupted."""
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(count) as pool:
        try:
            yield pool
        except BaseException:
            caller.cancelled.set()
            raise


def run_part(label: str, payload: Run, engine: Engine, caller: Caller) -> Part:
    """Run one command and store its output. Never raises, so that it cannot cost the others their results."""
    if caller.cancelled.is_set():
        return Part(label, reason="cancelled")
    try:
        check_profile(payload.profile, engine)
        cwd = working_folder(payload.cwd, caller)
        finished = launch(payload, caller)
    except Exception as error:
        return Part.failure(label, error, engine)
    capsule_id = keep(finished.output, engine, command=payload.line, cwd=cwd)
    return Part(label, finished.exit_code, capsule_id, Ran(payload, cwd, finished), reason=finished.stopped or "")


def text_part(label: str, result: Result, engine: Engine, caller: Caller) -> Part:
    """Store what another action gave."""
    capsule_id = None
    if not result.data.get("never_stored"):
        text = io.BytesIO(result.text.encode(errors="replace"))
        capsule_id = keep(text, engine, cwd=caller.cwd, references=[result.capsule_id] if result.capsule_id else [])
    return Part(label, result.exit_code, capsule_id, text=result.text, route=str(result.data.get("route", "")))


def keep(
    output: IO[bytes], engine: Engine, *, cwd: Path, command: str = "", references: Sequence[str] = ()
) -> str | None:
    """Store output however small it is, unless it must not or cannot be stored."""
    try:
        if not engine.applies(cwd=cwd, command=command) or engine.never_stores(command=command):
            return None
        for start in range(0, output.seek(0, io.SEEK_END), _SCAN_BYTES):
            output.seek(start)
            if engine.never_stores(content=output.read(_SCAN_BYTES + _SCAN_OVERLAP)):
                return None
        series = engine.state.fingerprint("part", str(cwd), command) if command else ""
        return engine.store.put(output, series=series, references=references)
    except (CapsuleError, OSError) as error:
        engine.state.log_error("part", error)
        return None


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
    """Give the first part's share of *room*: an equal one, plus what the smaller *needs* leave over."""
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
    """Give the size of a part's view when only known noise is left out."""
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
    return _marked_if_failed(part.text.removesuffix("\n"), part)


def _marked_if_failed(text: str, part: Part) -> str:
    return f"{text}\n[failed]" if part.exit_code else text


def _clip(part: Part, share: int) -> str:
    """Keep whole lines from both ends of an action's text. What has no capsule is never cut."""
    text = _plain(part)
    if len(text) <= max(share, _STATUS_CHARS) or not part.capsule_id:
        return text
    lines, room = part.text.removesuffix("\n").split("\n"), max(0, share - _STATUS_CHARS)
    tail = _fitting(lines[::-1], room // 4)
    head = _fitting(lines, room - sum(len(line) + 1 for line in lines[len(lines) - tail :]))
    gap = f"[lines {head + 1}-{len(lines) - tail} omitted; capsule expand {part.capsule_id}]"
    return _marked_if_failed("\n".join([*lines[:head], gap, *lines[len(lines) - tail :]]), part)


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
