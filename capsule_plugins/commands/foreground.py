"""Run a command as the user's shell would, except that its output is kept."""

import contextlib
import io
import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, BinaryIO, cast

from capsule_plugins.commands.stdio import OutputBuffer
from capsule_plugins.kit import processes
from capsule_plugins.kit.processes import Finished, Pipes, Stop

_FORWARDED = ("SIGINT", "SIGQUIT", "SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2")
_QUIET_SECONDS = 0.4


@contextlib.contextmanager
def run_in_foreground(
    argv: Sequence[str], stdout: BinaryIO, *, cwd: Path | None = None, timeout: float | None = None
) -> Iterator[Finished]:
    """Run *argv* with this process's input, variables, open files and signals.

    It stays in this process group, so that whatever stops or ends Capsule does the same to it.
    Only a *timeout*, which has to end all that it started, gives it a group of its own.
    """
    began, own_group = time.monotonic(), timeout is not None
    with _Signals(own_group=own_group) as signals:
        try:
            process = processes.start_process(
                argv, cwd=cwd, own_group=own_group, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, close_fds=False
            )
        except OSError as error:
            message, status = processes.explain_failed_start(argv, error)
            yield Finished(io.BytesIO(message), status)
            return
        signals.forward_to(process)
        buffer, status_line = OutputBuffer(stdout), _StatusLine()

        def take(data: bytes) -> None:
            status_line.note(data)
            buffer.append(data)

        def reason_to_stop() -> Stop | None:
            status_line.draw()
            return "timeout" if timeout is not None and time.monotonic() - began > timeout else None

        pipes = Pipes({process.stdout: take})
        stopped = processes.follow(process, pipes, reason_to_stop)
        status_line.erase()
    status = processes.TIMED_OUT if stopped else processes.shell_status(process.returncode)
    with buffer.spool, contextlib.closing(pipes):
        yield Finished(cast("IO[bytes]", buffer.spool), status, round((time.monotonic() - began) * 1000), stopped)
        stdout.flush()
        if pipes.open and os.name == "posix":
            # Background children would die of a closed pipe. Their later output goes on as it is.
            subprocess.Popen(["/bin/cat"], stdin=process.stdout, stdout=stdout, stderr=subprocess.DEVNULL)


class _Signals(contextlib.ExitStack):
    """Passes signals on to the command, so that Capsule outlives it and can show what it printed."""

    def __init__(self, *, own_group: bool) -> None:
        super().__init__()
        self._own_group = own_group
        self._process: subprocess.Popen[bytes] | None = None
        self._early: list[int] = []
        for name in _FORWARDED:
            # One that is ignored, as under nohup, has to stay ignored for the command.
            if (number := getattr(signal, name, None)) and signal.getsignal(number) != signal.SIG_IGN:
                self.callback(signal.signal, number, signal.signal(number, self._receive))

    def forward_to(self, process: "subprocess.Popen[bytes]") -> None:
        self._process = process
        for number in self._early:
            process.send_signal(number)

    def _receive(self, number: int, _: object) -> None:
        if self._process is None:
            self._early.append(number)
        elif sys.platform != "win32":
            with contextlib.suppress(ProcessLookupError):
                if self._own_group:
                    os.killpg(self._process.pid, number)
                elif number not in (signal.SIGINT, signal.SIGQUIT) or not _keys_reach_this_group():
                    self._process.send_signal(number)


def _keys_reach_this_group() -> bool:
    """Say whether Ctrl-C at the terminal already reaches the command. A second one makes many programs quit at once."""
    if sys.platform != "win32":
        with contextlib.suppress(OSError), open("/dev/tty", "rb", buffering=0) as terminal:  # noqa: PTH123
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False


class _StatusLine:
    """The command's latest line, drawn at a terminal so that progress and prompts can be seen."""

    def __init__(self) -> None:
        self._wanted = os.isatty(2)
        self._latest = b""
        self._drawn = b""
        self._due = time.monotonic() + _QUIET_SECONDS

    def note(self, data: bytes) -> None:
        self._latest = (self._latest + data[-400:])[-400:]

    def draw(self) -> None:
        if self._wanted and self._latest != self._drawn and time.monotonic() > self._due:
            from capsule_core.plugin import terminal_lines

            lines = [line for line in terminal_lines(self._latest.decode(errors="replace")) if line.strip()]
            line = "".join(filter(str.isprintable, lines[-1] if lines else ""))
            width = (os.get_terminal_size(2).columns or 80) - 1
            os.write(2, f"\r\x1b[K{line[-width:]}".encode())
            self._drawn, self._due = self._latest, time.monotonic() + _QUIET_SECONDS / 4

    def erase(self) -> None:
        if self._drawn:
            with contextlib.suppress(OSError):
                os.write(2, b"\r\x1b[K")
