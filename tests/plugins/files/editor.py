"""An editor in a process of its own, to which something happens at a chosen step of its transaction.

A negative step stands for the moment between replacing the first file and the second.
"""

import json
import os
import resource
import signal
import sys
from pathlib import Path

from capsule_core import Engine
from capsule_plugins.files import plugin

mishap, step, payloads = sys.argv[1], int(sys.argv[2]), json.loads(sys.argv[3])
steps = 0


def at_each_step(event, args):
    global steps
    if event not in ("open", "os.link", "os.rename", "os.remove", "os.chmod") or "tx_" not in str(args[:2]):
        return
    steps += 1
    half_way = event == "os.rename" and str(args[0]).endswith("-1.new")
    if steps != step and not (step < 0 and half_way):
        return
    if mishap == "rival":
        Path("b").write_text("rival")
    elif mishap == "error":
        raise OSError(5, "Input/output error")
    else:
        os.kill(os.getpid(), signal.SIGKILL)


if mishap == "power cut":
    sys.executable = "false"  # The guardian dies too.
if mishap == "full disk":
    resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000, 1_000_000))
engine = Engine(plugins=[plugin], installed_plugins=False)
sys.addaudithook(at_each_step)
for payload in payloads:
    engine.call("file", payload)
print(steps)
