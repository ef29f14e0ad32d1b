"""What the stress scenarios share.

Work on a store is done in forked children. They start warm, and the parent never holds a database across a fork.
"""

import contextlib
import json
import multiprocessing
import random
import subprocess
import threading
import traceback
from pathlib import Path
from typing import NamedTuple

from capsule_core import Caller, CapsuleError, Engine, Reader

FORK = multiprocessing.get_context("fork")
EDITED = [f"file{number}.txt" for number in range(6)]


class NotRunError(Exception):
    """This machine lacks what the scenario needs."""


class Trial(NamedTuple):
    folder: Path
    quick: bool
    random: random.Random

    @property
    def state(self):
        return self.folder / "state"

    @property
    def workspace(self):
        (self.folder / "workspace").mkdir(parents=True, exist_ok=True)
        return self.folder / "workspace"

    def size(self, full, quick):
        return quick if self.quick else full

    def engine(self, **cache):
        return Engine(self.state, environ={f"CAPSULE_CACHE_{name.upper()}": str(cache[name]) for name in cache})

    def errors(self):
        """What the engine answered by letting the original through."""
        log = self.state / "errors.log"
        return log.read_text().splitlines() if log.exists() else []


class Child:
    """Runs `work(tell)` in a fork. Iterating gives what it tells, until it ends."""

    def __init__(self, work):
        self._messages, sender = FORK.Pipe(duplex=False)

        def run():
            try:
                work(sender.send)
            except BaseException:
                sender.send(AssertionError(traceback.format_exc()))

        self.process = FORK.Process(target=run, daemon=True)
        self.process.start()
        sender.close()

    def receive(self):
        if isinstance(message := self._messages.recv(), AssertionError):
            raise message
        return message

    def __iter__(self):
        with contextlib.suppress(EOFError), self._messages:
            while True:
                yield self.receive()
        self.process.join()


def in_child(function, *arguments):
    (result,) = Child(lambda tell: tell(function(*arguments)))
    return result


def output_of(name):
    """A test run's output, which the name alone decides. It has bytes that are not UTF-8."""
    chance = random.Random(name)
    rows = (f"tests/test_{chance.getrandbits(96):x}.py::test_case PASSED [{n:3}%]\n" for n in range(100))
    return b"collected \xff\x00 items\r\n" + "".join(rows).encode()


def show(engine, name):
    """Give the id in the view of an output, or `None` if the original passed whole."""
    view = engine.reduce(output_of(name), command="pytest -v", exit_code=0, reader=Reader(name[:2]))
    assert view.capsule_id if view.shortened else view.original == output_of(name)
    return view.capsule_id


def check_exact(engine, shown):
    for capsule_id, name in shown.items():
        assert engine.expand(capsule_id) == output_of(name), f"{capsule_id} gave other bytes"


def edit_all(engine, trial, line):
    """Add a line to every file, and create one more. False if the edit was refused."""
    files = [{"path": path, "ops": [["e", f"{line}\n"]]} for path in [*EDITED, f"new/{line}.txt"]]
    try:
        engine.call("file", {"operation": "edit", "create": True, "files": files}, caller=Caller(cwd=trial.workspace))
    except CapsuleError:
        return False
    return True


def edits_applied(trial):
    """Give the lines that the edits added, having checked that none is half applied."""
    files = {str(path.relative_to(trial.workspace)): path for path in trial.workspace.rglob("*") if path.is_file()}
    versions = {files[name].read_text() if name in files else "" for name in EDITED}
    assert len(versions) == 1, "an edit is half applied"
    lines = versions.pop().split()
    assert set(files) - set(EDITED) == {f"new/{line}.txt" for line in lines}, "an edit left or lost a file"
    return lines


def warm_up(trial):
    engine = trial.engine()
    assert show(engine, "warm") and edit_all(engine, trial, "warm")
    engine.maintain(force=True)
    engine.call("file", EDITED[0], caller=Caller(cwd=trial.workspace))


@contextlib.contextmanager
def server(argv, **options):
    """Give a server's process and `call(tool, **arguments)`. Unlike a host, it takes no stray line on stdout."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([*argv, "mcp"], **pipes, **options) as process:

        def send(method, params, **identity):
            process.stdin.write(json.dumps({"jsonrpc": "2.0", "method": method, "params": params, **identity}).encode())
            process.stdin.write(b"\n")
            process.stdin.flush()

        def ask(method, **params):
            send(method, params, id=1)
            (watchdog := threading.Timer(90, process.kill)).start()
            line = process.stdout.readline()
            watchdog.cancel()
            assert line.startswith(b"{"), f"the server answered {line[:80]}"
            return json.loads(line)["result"]

        def call(tool, **arguments):
            result = ask("tools/call", name=tool, arguments=arguments)
            assert not result.get("isError"), result
            return result["content"][0]["text"]

        ask("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo={"name": "stress", "version": "1"})
        send("notifications/initialized", {})
        yield process, call


def tool_event(name, command, call_id, output=None):
    """A hook event as Claude Code sends it."""
    event = {"hook_event_name": name, "session_id": "s", "tool_name": "Bash", "tool_use_id": call_id}
    return {**event, "tool_input": {"command": command}, **({"tool_response": {"stdout": output}} if output else {})}


def replacement_in(answer):
    return json.loads(answer).get("hookSpecificOutput", {}).get("updatedToolOutput", {}).get("stdout")
