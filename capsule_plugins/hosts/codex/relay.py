"""Hold a command's output until it ends, then send on its view or the output itself.

`startup.sh` runs this for every command, with `python -I -S`, so it imports next to nothing.
Output is let go unchanged if the command runs long, leaves a child behind, or cannot be shortened.
"""

import os
import select
import sys
import time

assert sys.platform != "win32"

_HELD, _HELD_TO_READ, _STATUS, _STATUS_TO_READ = 5, 6, 7, 8
_END_OF_VIEW = b"\xff"
_CHUNK = 1 << 20
_POLL_SECONDS = 0.05
_PATIENCE_SECONDS = 20


def _send(data: bytes, descriptor: int = 1) -> None:
    while data:
        data = data[os.write(descriptor, data) :]


def _let_go() -> None:
    # The shell's fallback reads on from the same offset, so nothing is sent twice.
    while chunk := os.read(_HELD_TO_READ, 1 << 16):
        _send(chunk)


def _exit_code() -> str:
    return os.pread(_STATUS_TO_READ, 8, 0).decode().strip()


def _has_ended() -> bool:
    return b"\n" in os.pread(_STATUS_TO_READ, 8, 0)


def _has_no_writer() -> bool:
    pipe = select.poll()
    pipe.register(0, select.POLLHUP)
    return bool(pipe.poll(0))


def _hold(deadline: float) -> bool:
    """Keep the output in the file. True if all of it has come."""
    while time.monotonic() < deadline or _has_no_writer():
        if _has_ended():
            deadline = min(deadline, time.monotonic() + 4 * _POLL_SECONDS)
        if select.select([0], [], [], _POLL_SECONDS)[0]:
            if not (chunk := os.read(0, _CHUNK)):
                return True
            try:
                while chunk:
                    chunk = chunk[os.write(_HELD, chunk) :]
            except OSError:
                _let_go()
                _send(chunk)
                return False
    return False


def _stream() -> None:
    """Pass output on as it comes. When the shell has ended, go on in the background for the children it left."""
    is_awaited = True
    while True:
        has_ended = is_awaited and _has_ended()
        if select.select([0], [], [], _POLL_SECONDS if is_awaited else None)[0]:
            if not (chunk := os.read(0, _CHUNK)):
                return
            _send(chunk)
        if has_ended:
            if os.fork():
                return
            is_awaited = False


def _send_view(command: str) -> bool:
    """The reducer is a process of its own, so that whatever becomes of it, the output is still here."""
    reading, writing = os.pipe()
    reducer = os.posix_spawn(
        sys.executable,
        [sys.executable, "-E", "-P", "-m", "capsule_plugins.hosts.codex.wrapper", _exit_code(), command],
        os.environ,
        file_actions=[(os.POSIX_SPAWN_DUP2, _HELD_TO_READ, 0), (os.POSIX_SPAWN_DUP2, writing, 1)],
    )
    os.close(writing)
    answer = b""
    while not answer.endswith(_END_OF_VIEW) and select.select([reading], [], [], _PATIENCE_SECONDS)[0]:
        if not (chunk := os.read(reading, _CHUNK)):
            break
        answer += chunk
    if is_whole := answer.endswith(_END_OF_VIEW):
        _send(b"view\n", _STATUS)
        _send(answer[:-1])
        os.lseek(_HELD_TO_READ, 0, os.SEEK_END)
        select.select([reading], [], [], _PATIENCE_SECONDS)  # It books the view, and then its pipe closes.
    os.kill(reducer, 9)
    os.waitpid(reducer, 0)
    return is_whole


def main(held: str, hold_ms: str, min_bytes: str, command: str) -> None:
    os.unlink(f"{held}.out")  # noqa: PTH108
    if not _hold(time.monotonic() + int(hold_ms) / 1000):
        _let_go()
        _stream()
    elif os.fstat(_HELD).st_size < int(min_bytes) or not _exit_code() or not _send_view(command):
        _let_go()


if __name__ == "__main__":
    main(*sys.argv[1:])
