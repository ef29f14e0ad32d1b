"""What only a person at a terminal gets: questions, progress and colour."""

import contextlib
import os
import re
import signal
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from capsule_core import Caller, Engine

if TYPE_CHECKING:
    from rich.progress import Progress

# An agent can give its shell a terminal, but it also marks that shell with one of these.
_AGENT_VARIABLES = (
    "AI_AGENT",
    "CLAUDECODE",
    "CLAUDE_CODE_SESSION_ID",
    "CODEX_CI",
    "CODEX_SANDBOX",
    "CODEX_THREAD_ID",
    "CODEX_TOOL_CALL_ID",
    "CURSOR_AGENT",
    "GEMINI_CLI",
    "OPENCODE",
    "PI_CODING_AGENT",
)


def in_agent_shell() -> bool:
    return any(os.environ.get(name) for name in _AGENT_VARIABLES)


def has_colour() -> bool:
    return os.isatty(1) and not os.environ.get("NO_COLOR") and not in_agent_shell()


@contextlib.contextmanager
def caller(engine: Engine) -> Iterator[Caller]:
    """Say who is calling. An agent reaches only its project, and only a person gets questions and progress."""
    if in_agent_shell():
        yield Caller(project=engine.project)
        return
    if not os.isatty(2):
        yield Caller()
        return
    with contextlib.closing(_ProgressBar()) as bar:

        def confirm(question: str) -> bool:
            bar.close()
            return click.confirm(question, err=True)

        yield Caller(confirm=confirm if os.isatty(0) else None, progress=bar.update)


@contextlib.contextmanager
def interrupted_by_signals() -> Iterator[None]:
    """Take `kill` and a closed terminal for Ctrl-C, so that a command ends the children that it has started."""
    with contextlib.ExitStack() as restoring:
        for name in ("SIGTERM", "SIGHUP"):
            if (number := getattr(signal, name, None)) and signal.getsignal(number) == signal.SIG_DFL:
                restoring.callback(signal.signal, number, signal.signal(number, signal.default_int_handler))
        yield


def colour_checks(report: str) -> str:
    """Colour the verdicts in the text of `doctor`."""
    colours = {"ok": "green", "FAIL": "red", "fix:": "yellow"}
    if not has_colour():
        return report
    return re.sub(
        r"(?m)^(?:ok|FAIL| +fix:)(?= )", lambda found: click.style(found[0], colours[found[0].strip()]), report
    )


class _ProgressBar:
    """Appears at the first report of progress, and goes when the work is done."""

    def __init__(self) -> None:
        self._shown: Progress | None = None

    def update(self, label: str, done: int, total: int | None) -> None:
        if total is not None and done >= total:
            self.close()
            return
        if self._shown is None:
            from rich import console, progress

            self._shown = progress.Progress(
                progress.TextColumn("{task.description}", markup=False),
                progress.BarColumn(),
                progress.TaskProgressColumn(),
                progress.TimeRemainingColumn(),
                console=console.Console(file=sys.stderr),
                transient=True,
                redirect_stdout=False,
            )
            self._shown.add_task(label, total=total)
            self._shown.start()
        self._shown.update(self._shown.task_ids[0], description=label, completed=done, total=total)

    def close(self) -> None:
        if self._shown:
            self._shown.stop()
        self._shown = None
