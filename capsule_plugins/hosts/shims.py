"""What the exit trap and the shell wrapper share. Each is a process that a shell starts after the command."""

import contextlib
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from capsule_core import Engine, HostLimits, View
from capsule_plugins.hosts.tickets import Ticket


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
    engine: Engine, ticket: Ticket, command: str, output: bytes | BinaryIO, exit_code: int, host: HostLimits
) -> View | None:
    """Give the view, to be booked once it is sent. An original that passes is left for the next hook to book."""
    view = engine.reduce(
        output,
        command=command,
        exit_code=exit_code,
        cwd=ticket.cwd,
        project=Path(ticket.project) if ticket.project else None,
        reader=ticket.reader,
        host=host,
        record=False,
    )
    return view if view.shortened else None
