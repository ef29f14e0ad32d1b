"""A second process for actions that compute or run commands.

It keeps the server's interpreter free for hooks. It also outlives a server that is killed,
just long enough to end the commands that it started. The two exchange JSON lines.
"""

import contextlib
import functools
import itertools
import json
import os
import subprocess
import sys
import threading
from concurrent.futures import Future, wait
from typing import IO, Any

from capsule_core import Engine
from capsule_mcp.running import Running
from capsule_mcp.tools import Answer, Call, answer

# Enough to kill a stubborn command, and less than the two seconds after which clients kill the server.
_EXIT_SECONDS = 1.5
_DIED = Answer("Capsule's worker died during this call, which may have been partly done. Check, then call again.", True)


class Worker:
    """The server's side. The process starts with the first call, and again after it has died."""

    def __init__(self, engine: Engine) -> None:
        # Where the server ignores a project's PYTHONPATH, so must the worker.
        flags = ["-E", "-P"] if sys.flags.ignore_environment else ["-P"]
        self._command = [sys.executable, *flags, "-m", __name__, str(engine.state.path)]
        self._lock = threading.Lock()
        self._numbers = itertools.count()
        self._link: _Link | None = None

    def answer(self, call: Call, cancelled: threading.Event) -> Answer:
        with self._lock:
            if self._link is None or not self._link.alive:
                self._link = _Link(self._command)
            link, number = self._link, next(self._numbers)
        future = link.ask(number, call)
        while link.alive and not wait([future], 0.1).done:
            if cancelled.is_set():
                link.send({"cancel": number})
                wait([future], 3)
                break
        return future.result() if future.done() else _DIED

    def close(self) -> None:
        if self._link:
            self._link.close()


class _Link:
    def __init__(self, command: list[str]) -> None:
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True)
        assert self._process.stdin
        self._input = self._process.stdin
        self._lock = threading.Lock()
        self._waiting: dict[int, Future[Answer]] = {}
        self.alive = True
        threading.Thread(target=self._listen, args=(self._process.stdout,), daemon=True).start()

    def ask(self, number: int, call: Call) -> Future[Answer]:
        future = self._waiting[number] = Future()
        self.send({"number": number, "call": call})
        return future

    def send(self, message: dict[str, Any]) -> None:
        with self._lock:
            _write(self._input, message)

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self._input.close()
        try:
            self._process.wait(_EXIT_SECONDS)
        except subprocess.TimeoutExpired:
            self._process.kill()

    def _listen(self, output: IO[bytes]) -> None:
        with output, contextlib.suppress(ValueError):
            for line in output:
                number, *result = json.loads(line)
                self._waiting.pop(number).set_result(Answer(*result))
        self.alive = False
        self.close()


def _write(pipe: IO[bytes], message: object) -> None:
    with contextlib.suppress(OSError, ValueError):  # The other side has gone, which its reader will notice.
        pipe.write(json.dumps(message).encode() + b"\n")
        pipe.flush()


def _serve(state_dir: str) -> None:
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    engine, running, lock = Engine(state_dir), Running(), threading.Lock()
    stops: dict[int, threading.Event] = {}

    def reply(number: int, future: Future[Answer]) -> None:
        del stops[number]
        if not future.cancelled():
            with lock:
                _write(replies, [number, *future.result()])

    try:
        for message in map(json.loads, requests):
            if "cancel" in message:
                stops.get(message["cancel"], threading.Event()).set()
            else:
                stop = stops[message["number"]] = threading.Event()
                future = running.start(functools.partial(answer, Call(*message["call"]), engine), stop)
                future.add_done_callback(functools.partial(reply, message["number"]))
    finally:
        running.stop_all()
        os._exit(0)


if __name__ == "__main__":
    _serve(sys.argv[1])
