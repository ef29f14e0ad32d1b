"""The parts of a batch or a flow: each runs and is stored by itself."""

import contextlib
import io
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, TYPE_CHECKING, Literal, NamedTuple

import attrs

from capsule_core import Caller, CapsuleError, Engine, Result, View
from capsule_plugins._support.processes import Finished
from capsule_plugins.commands.run import Run, launch, working_folder
from capsule_plugins.commands.showing import check_profile

if TYPE_CHECKING:
    from concurrent.futures import ThreadPoolExecutor

MOST_PARTS = 32
_LABEL_CHARS = 60
_SCAN_BYTES = 4 << 20
_SCAN_OVERLAP = 512


class Ran(NamedTuple):
    payload: Run
    cwd: Path
    finished: Finished

    def trial_view(self, engine: Engine) -> View:
        """Give the view that it would have by itself. Nobody is sent it, so it is not booked."""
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
        label = " ".join(self.label.split())
        return f"## {label[:_LABEL_CHARS]}{'…' * (len(label) > _LABEL_CHARS)}"

    @classmethod
    def failure(cls, label: str, error: Exception, engine: Engine) -> "Part":
        if not isinstance(error, CapsuleError):
            engine.state.log_error("part", error)
        message = str(error) if isinstance(error, CapsuleError) else f"{type(error).__name__}: {error}"
        return cls(label, 1, error=message)


@contextlib.contextmanager
def workers(count: int, caller: Caller) -> Iterator["ThreadPoolExecutor"]:
    """A pool whose children end if the thread that waits for them is interrupted."""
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
