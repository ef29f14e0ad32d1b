"""Shorten a failing command's output from the shell's exit trap, by rewriting the file that the host will read."""

import os
import re
import shlex
import stat
import sys
from pathlib import Path
from typing import BinaryIO

from capsule_core import Engine
from capsule_core.plugin import OutputSettings
from capsule_plugins.hosts.claude import limits
from capsule_plugins.hosts.claude.config import ClaudeSettings
from capsule_plugins.kit.hosts import shims, tickets

_PATIENCE_SECONDS = 20
_EVALUATED = r"""&& eval ((?:'[^']*'|"(?:[^"\\]|\\.)*+"|\\.|[^\s'"\\])++)(?: \\?< /dev/null)? && pwd -P >"""


def script(engine: Engine) -> str:
    min_bytes = engine.settings(OutputSettings).passthrough_chars
    return shims.shell_script(
        Path(__file__).with_suffix(".sh"), python=sys.executable, state=engine.state.path, min_bytes=min_bytes
    )


def install(engine: Engine) -> None:
    """Add the trap to the file that the host runs before each command."""
    name = engine.environ.get("CLAUDE_ENV_FILE")
    if sys.platform == "win32" or not name or not engine.settings(ClaudeSettings).claude_trap:
        return
    # In the host's sandbox a command gets this folder as its TMPDIR, so its spool will be there.
    engine.watch_spool(Path(engine.environ.get("CLAUDE_CODE_TMPDIR") or "/tmp", f"claude-{os.getuid()}"))
    trap = os.fsencode(script(engine))
    with Path(name).open("a+b") as file:
        file.seek(0)
        if trap not in file.read():
            file.write(b"\n" + trap)


def command_in(execution_string: str) -> str | None:
    """Find the model's command in the script that the host gave to the shell."""
    evaluated = re.search(_EVALUATED, execution_string, re.DOTALL)
    return shlex.split(evaluated[1])[0] if evaluated else None


def ticket_for(engine: Engine, session: str, command: str) -> tickets.Ticket | None:
    """Find who waits for *command*. `None` if nobody does, as for a job that went to the background.

    The shell knows no call id. So if two agents run the same command at once, the reader is unknown.
    """
    matching = sorted(tickets.waiting_for(engine, session, command).values(), key=lambda ticket: ticket.limit)
    if len(matching) > 1:
        # A call that the user refused may have left its ticket too.
        session = session if len({ticket.agent for ticket in matching}) == 1 else ""
        return matching[0]._replace(session=session, call_id="")
    return matching[0] if matching else None


def view_of(
    engine: Engine, ticket: tickets.Ticket, command: str, output: bytes | BinaryIO, exit_code: int
) -> shims.Shortened | None:
    if not engine.settings(ClaudeSettings).claude_trap:
        return None
    return shims.shortened(engine, ticket, command, output, exit_code, limits.shell_failure(ticket.limit))


def _rewrite_stdout(engine: Engine, exit_code: int) -> None:
    if sys.platform == "win32":
        return
    import fcntl
    import signal

    signal.alarm(_PATIENCE_SECONDS)
    command = command_in(os.fsdecode(sys.stdin.buffer.read()))
    before = os.fstat(1)
    if command is None or not stat.S_ISREG(before.st_mode):
        return
    if not (ticket := ticket_for(engine, os.environ.get("CLAUDE_CODE_SESSION_ID", ""), command)):
        return
    # The descriptor is open for writing only, and only Linux opens the file anew through /dev/fd.
    get_path = getattr(fcntl, "F_GETPATH", None)
    name = fcntl.fcntl(1, get_path, bytes(1024)).partition(b"\0")[0] if get_path else b"/dev/fd/1"
    with Path(os.fsdecode(name)).open("rb") as output:
        view = view_of(engine, ticket, command, output, exit_code)
    signal.alarm(0)
    if not view or os.fstat(1).st_size != before.st_size:
        return
    # Writing comes before cutting, so that the file is never empty, whenever this process dies.
    flags = fcntl.fcntl(1, fcntl.F_GETFL)
    fcntl.fcntl(1, fcntl.F_SETFL, flags & ~os.O_APPEND)
    os.ftruncate(1, os.pwrite(1, view.text.encode(errors="replace"), 0))
    fcntl.fcntl(1, fcntl.F_SETFL, flags | os.O_APPEND)
    view.commit()


if __name__ == "__main__":
    with shims.failing_open("exit trap") as _engine:
        _rewrite_stdout(_engine, int(sys.argv[1]))
