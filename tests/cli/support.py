"""Helpers for tests that start real processes."""

import contextlib
import os
import pty
import subprocess
import sys
import time
from pathlib import Path

CAPSULE = str(Path(sys.executable).with_name("capsule"))
PAD = "".join(f"step {number} ok\n" for number in range(1, 401))
PRINT_PAD = "seq -f 'step %g ok' 400"


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never came about"
        time.sleep(0.02)
    return found


def timed_out_once_begun(run):
    """Call `run(timeout_ms)` with ever longer limits, until its command has had the time to make the file `begun`."""
    for timeout_ms in (300, 1_500, 7_500, 40_000):
        result = run(timeout_ms)
        if Path("begun").exists():
            return result
    raise AssertionError("the command never began")


def written_pid(path):
    return int(wait_until(lambda: path.exists() and path.read_text().strip()))


def is_gone(pid):
    """A zombie counts as gone: in a container nobody may collect it."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "Z"
    except (FileNotFoundError, ProcessLookupError):
        return True


def install_plugin(folder, monkeypatch, source):
    """Make *source* an installed plugin for every process started from now on."""
    (folder / "extra-1.dist-info").mkdir(parents=True)
    (folder / "extra-1.dist-info/METADATA").write_text("Name: extra\nVersion: 1\n")
    (folder / "extra-1.dist-info/entry_points.txt").write_text("[capsule]\nextra = extra_plugin\n")
    (folder / "extra_plugin.py").write_text(source)
    monkeypatch.setenv("PYTHONPATH", str(folder))


def at_terminal(*args, answers=(), env=None):
    """Run `capsule` on a terminal, typing each answer once its prompt shows. Gives the status and the screen."""
    ours, theirs = pty.openpty()
    names = ("HOME", "PATH", "TMPDIR", "CAPSULE_STATE", "PYTHONPATH")
    variables = {name: os.environ[name] for name in names if name in os.environ}
    process = subprocess.Popen(
        ["setsid", "--ctty", CAPSULE, *map(str, args)],
        stdin=theirs,
        stdout=theirs,
        stderr=theirs,
        env={**variables, "TERM": "xterm", "LANG": "C.UTF-8", "COLUMNS": "120", **(env or {})},
    )
    os.close(theirs)
    screen, answers = b"", list(answers)
    with contextlib.suppress(OSError):
        while data := os.read(ours, 65536):
            screen += data
            if answers and answers[0][0].encode() in screen:
                os.write(ours, answers.pop(0)[1].encode())
    os.close(ours)
    return process.wait(), screen.decode()
