"""Shorten a command's output for the relay in Codex's shell, which holds it in the file on stdin."""

import io
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from capsule_core import Engine
from capsule_plugins.hosts.codex import limits
from capsule_plugins.kit.hosts import shims, tickets

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

_END_OF_VIEW = b"\xff"
"""No UTF-8 holds this byte, so the relay can tell a whole view from the part that a dying process wrote."""


def view_of(
    engine: Engine, ticket: tickets.Ticket, command: str, output: bytes | BinaryIO, exit_code: int
) -> shims.Shortened | None:
    if ticket.command != engine.state.fingerprint(command):
        return None  # Not the model's command but a shell inside it, whose output may go to a pipe.

    def fits(view: str) -> bool:
        return len(view.encode(errors="replace")) <= ticket.limit

    return shims.shortened(engine, ticket, command, output, exit_code, limits.output_limits(ticket.limit), fits=fits)


class _StdinInPlace(io.RawIOBase):
    """Reads stdin without moving its offset, from which the relay or the shell will read if this process dies."""

    position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self.position = offset + {os.SEEK_SET: 0, os.SEEK_CUR: self.position, os.SEEK_END: os.fstat(0).st_size}[whence]
        return self.position

    def readinto(self, buffer: "WriteableBuffer") -> int:
        if sys.platform == "win32":
            raise io.UnsupportedOperation
        room = memoryview(buffer)
        data = os.pread(0, len(room), self.position)
        room[: len(data)] = data
        self.position += len(data)
        return len(data)


def _answer(engine: Engine, exit_code: int, command: str) -> None:
    ticket = tickets.find(engine, os.environ.get("CODEX_TOOL_CALL_ID", ""))
    # The call may name another folder than the conversation's.
    ticket = ticket and ticket._replace(cwd=str(Path.cwd()))
    if ticket and (view := view_of(engine, ticket, command, io.BufferedReader(_StdinInPlace()), exit_code)):
        with open(1, "wb", closefd=False) as relay:
            relay.write(view.text.encode(errors="replace") + _END_OF_VIEW)
        view.commit()


if __name__ == "__main__":
    with shims.failing_open("shell wrapper") as _engine:
        _answer(_engine, int(sys.argv[1]), sys.argv[2])
    # The relay waits for this process, and the interpreter takes longer to shut down than the work took.
    os._exit(0)
