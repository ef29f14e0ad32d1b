"""Files, programs and mishaps that the tests of the hosts share."""

import json
import os
import re
import subprocess
import sys
import sysconfig
from pathlib import Path

from tests.plugins.hosts.driver import Shell

SOURCE = "".join(f"value_{number} = {number * 7919}\n" for number in range(1, 121))
NOISE = "".join(f"step {number} ok\n" for number in range(1, 601)) + "error: boom\n"
_SABOTEUR = """
import os, signal, sys
from capsule_core import hookimpl

@hookimpl
def capsule_view_limit(capture):
    if "kill-reducer" in capture.command and sys.argv[0].endswith(("trap.py", "wrapper.py")):
        open("reducer.killed", "w").close()
        os.kill(os.getpid(), signal.SIGKILL)
"""


def write_program(folder, name, script):
    (folder / name).write_text(f"#!/bin/sh\n{script}\n")
    (folder / name).chmod(0o755)


def write_noisy(folder):
    """`./noisy STATUS [WORD]` prints NOISE, and adds its arguments to the file `runs`."""
    (folder / "noise.txt").write_text(NOISE)
    write_program(folder, "noisy", 'echo "$*" >>runs; cat noise.txt; exit "$1"')


def expansion_as_printed(at):
    """A step that runs the call at the end of result *at*."""
    return lambda results: Shell(re.search(r"(capsule expand cap_\w+)\]", results[at].text)[1])


def capsule_in(text):
    return re.search(r"cap_[0-9a-f]{16}", text)[0]


def printed_result(cell_output):
    """The object that a code-mode cell printed."""
    return json.loads(cell_output[cell_output.index("{") :])


def disposable_python(parent):
    """An interpreter at an awkward path, with a plugin that kills the reducer of a command holding `kill-reducer`."""
    folder = parent / "Test User's tools"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    packages = next(folder.glob("lib/*/site-packages"))
    (packages / "real.pth").write_text(f"import site; site.addsitedir({sysconfig.get_path('purelib')!r})\n")
    (packages / "saboteur.py").write_text(_SABOTEUR)
    (packages / "saboteur-1.dist-info").mkdir()
    (packages / "saboteur-1.dist-info/METADATA").write_text("Name: saboteur\nVersion: 1\n")
    (packages / "saboteur-1.dist-info/entry_points.txt").write_text("[capsule]\nsaboteur = saboteur\n")
    return folder / "bin/python"


def process_with(word):
    """The id of the one process that has *word*, a path in a test's own folder, among its arguments."""
    found = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            found += [int(path.parent.name)] if os.fsencode(word) in path.read_bytes().split(b"\0") else []
        except OSError:
            continue
    [pid] = found
    return pid


def after(action, step):
    """A step that first does something on the test's side."""

    def act(_results):
        action()
        return step

    return act
