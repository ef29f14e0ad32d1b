"""What the hook before a tool knows and the shell or the server does not: who will read the result.

A ticket lasts for one call. It holds a fingerprint of the command, never the command.
"""

import contextlib
import json
import os
import re
import time
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from capsule_core import Engine, Reader

FOLDER = "hosts/tickets"
_FORMAT = 2
_LIFE_SECONDS = 6 * 3600


class Ticket(NamedTuple):
    session: str
    agent: str
    cwd: str
    command: str
    limit: int
    """The size at which the host cuts the output, in characters."""
    held: str = ""
    """The start of the names of temporary files that belong to the call."""
    project: str = ""
    call_id: str = ""
    barred: Mapping[str, str] = {}
    """For a call of Capsule's tools: by the name of an effect, why the call must not have it."""
    answer: str = ""
    """The `digest` of what Capsule's tool answered."""

    @property
    def reader(self) -> Reader | None:
        return Reader(self.session, self.agent) if self.session else None


def digest(engine: Engine, answer: str) -> str:
    return engine.state.fingerprint(answer.strip())


def is_call_id(text: str) -> bool:
    return bool(re.fullmatch(r"[\w-]{1,128}", text))


def issue(engine: Engine, call_id: str, ticket: Ticket, *, for_shell: str = "") -> None:
    """Leave a ticket. *for_shell* becomes its first line, which a shell can read without starting a program."""
    if path := _path(engine, call_id):
        engine.state.folder(FOLDER)
        with open(path, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(os.fsencode(f"{for_shell}\n{json.dumps([_FORMAT, *ticket])}"))


def find(engine: Engine, call_id: str) -> Ticket | None:
    path = _path(engine, call_id)
    return _read(path) if path else None


def revoke(engine: Engine, call_id: str) -> Ticket | None:
    if (ticket := find(engine, call_id)) and (path := _path(engine, call_id)):
        path.unlink(missing_ok=True)
    return ticket


def waiting_for(engine: Engine, session: str, command: str) -> dict[str, Ticket]:
    """Give the tickets of a session's calls of *command*, by call id."""
    wanted = session, engine.state.fingerprint(command)
    found = {path.name: _read(path) for path in (engine.state.path / FOLDER).glob("*")}
    return {
        call_id: ticket for call_id, ticket in found.items() if ticket and (ticket.session, ticket.command) == wanted
    }


def sweep(engine: Engine, *, older_than: float = _LIFE_SECONDS) -> None:
    """Drop the tickets of calls that were refused, for which no later hook ran."""
    for path in (engine.state.path / FOLDER).glob("*"):
        with contextlib.suppress(FileNotFoundError):
            if time.time() - path.stat().st_mtime >= older_than:
                if (ticket := _read(path)) and (held := Path(ticket.held)).name:
                    for file in held.parent.glob(f"{held.name}.*"):
                        file.unlink()
                path.unlink()


def _path(engine: Engine, call_id: str) -> Path | None:
    return engine.state.path / FOLDER / call_id if is_call_id(call_id) else None


def _read(path: Path) -> Ticket | None:
    try:
        version, *fields = json.loads(path.read_bytes().partition(b"\n")[2])
    except (OSError, ValueError):
        return None
    return Ticket(*fields) if version == _FORMAT else None
