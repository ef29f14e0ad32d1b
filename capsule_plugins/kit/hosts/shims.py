"""Help for shims: scripts in the agent's shell that start a Capsule process to shorten a command's output."""

import contextlib
import re
import shlex
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

from capsule_core import Engine, HostLimits, project_of
from capsule_core.events import ToolCall, ToolOutput
from capsule_plugins.kit.hosts.tickets import Ticket


class Shortened(NamedTuple):
    text: str
    commit: Callable[[], None]
    """Call it once the host has the text."""


def shell_script(template: Path, **values: object) -> str:
    """Give a script with each `@NAME@` in it replaced by a quoted value."""
    text = template.read_text(encoding="utf-8")
    return re.sub(r"@([A-Z_]+)@", lambda hole: shlex.quote(str(values[hole[1].lower()])), text)


@contextlib.contextmanager
def failing_open(name: str) -> Iterator[Engine]:
    """Neither an error nor a plugin's print may reach the command's output."""
    sys.stdout = sys.stderr
    engine = Engine()
    try:
        yield engine
    except Exception as error:
        engine.state.log_error(name, error)


def shortened(
    engine: Engine,
    ticket: Ticket,
    command: str,
    output: bytes | BinaryIO,
    exit_code: int,
    limits: HostLimits,
    *,
    fits: Callable[[str], bool] | None = None,
) -> Shortened | None:
    """Give the view of a command's output, if there is one that *fits*. Else the next hook counts the original."""
    cwd = Path(ticket.cwd)
    event = ToolOutput(
        host=limits.name,
        reader=ticket.reader,
        cwd=cwd,
        project=Path(ticket.project) if ticket.project else project_of(cwd),
        call=ToolCall(kind="shell", command=command, call_id=ticket.call_id),
        output=output,
        exit_code=exit_code,
        limits=limits,
        can_replace=fits or True,
    )
    outcome = engine.handle(event)
    return Shortened(outcome.view.text, outcome.commit) if outcome.view and outcome.view.shortened else None
