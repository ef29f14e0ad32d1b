"""A third-party plugin that raises, exits, hangs or prints, wherever a tool's output meets Capsule."""

import itertools
import json
import os
import shlex
import site
import subprocess
import sysconfig
import venv
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from capsule_core import Engine, recovery_id
from capsule_plugins.hosts.codex.install import startup_script
from capsule_plugins.kit.hosts.install.launchers import Setup
from scenarios.support import output_of, replacement_in, server, tool_event

PLUGIN = """
import os, pathlib, sys, time
from capsule_core import Profile, hookimpl

def misbehave(moment):
    fault, when = os.environ.get("UNRULY", " ").split(" ")
    if when not in (moment, "everywhere"):
        return
    pathlib.Path("misbehaved").touch()
    if fault == "prints":
        print("NOISE", flush=True)
        os.system("echo NOISE")
    elif fault == "hangs":
        time.sleep(600)
    else:
        raise {"raises": ValueError, "exits": SystemExit}[fault](2)

misbehave("import")

@hookimpl
def capsule_profiles():
    return [Profile("unruly", lambda capture: misbehave("profile"), 1000)]

for name in "actions commands event filter host_caller maintain receipt settings store view_limit".split():
    globals()[f"capsule_{name}"] = hookimpl(lambda: misbehave("hooks"))
"""
OUTPUT = output_of("unruly").decode(errors="ignore").replace("\0", "").replace("\r", "")
COMMAND = "./pytest -v"


def install(folder):
    """An environment with Capsule and the plugin. The wrappers' interpreter would ignore `PYTHONPATH`."""
    venv.create(folder, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": folder}))
    (packages / "ours.pth").write_text(
        "".join(f"import site; site.addsitedir({each!r})\n" for each in site.getsitepackages())
    )
    (packages / "unruly-1.dist-info").mkdir()
    (packages / "unruly-1.dist-info/entry_points.txt").write_text("[capsule]\nunruly = unruly\n")
    (packages / "unruly.py").write_text(PLUGIN)
    return str(folder / "bin/python")


class Scene:
    """One fault at one way in. Each way gives the text that the model would get."""

    def __init__(self, folder, python, fault):
        self.folder, self.python, self.fault = folder, python, fault
        self.capsule = [python, "-m", "capsule_cli"]
        self.variables = os.environ | {"CAPSULE_STATE": str(folder / "state"), "UNRULY": fault}
        folder.mkdir()
        (folder / "output").write_text(OUTPUT)
        (folder / "pytest").write_text("#!/bin/sh\necho ran >>runs; cat output; exit 3\n")
        (folder / "pytest").chmod(0o755)

    def run(self, argv, variables=None, *, status=0, text="", **streams):
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, **streams}
        env = self.variables | (variables or {})
        done = subprocess.run(argv, cwd=self.folder, env=env, input=text, text=True, timeout=90, **streams)
        assert done.returncode == status, f"the status was {done.returncode}"
        assert not status or (self.folder / "runs").read_text() == "ran\n", "the command did not run exactly once"
        return done.stdout

    def announce(self, host, event, **variables):
        self.run([*self.capsule, "hook", host], {"UNRULY": " ", **variables}, text=json.dumps(event))

    def cold_hook(self):
        event = tool_event("PostToolUse", COMMAND, "call_1", OUTPUT)
        return replacement_in(self.run([*self.capsule, "hook", "claude"], text=json.dumps(event))) or OUTPUT

    def capsule_run(self):
        return self.run([*self.capsule, "run", "--", *COMMAND.split()], status=3)

    def shell_wrapper(self):
        self.announce("codex", tool_event("PreToolUse", COMMAND, "call_1"))
        startup = self.folder / "startup"
        startup.write_text(startup_script(self.folder, Setup(self.python, str(self.folder / "state"))))
        variables = {"BASH_ENV": str(startup), "SHLVL": "1", "CODEX_TOOL_CALL_ID": "call_1"}
        return self.run(["bash", "-c", COMMAND], variables, status=3, stderr=subprocess.STDOUT)

    def exit_trap(self):
        trap, result = self.folder / "trap", self.folder / "result"
        self.announce("claude", {"hook_event_name": "SessionStart", "session_id": "s"}, CLAUDE_ENV_FILE=str(trap))
        self.announce("claude", tool_event("PreToolUse", COMMAND, "call_1"))
        script = f"{trap.read_text()}\n: && eval {shlex.quote(COMMAND)} < /dev/null && pwd -P >| cwd"
        with result.open("ab") as file:
            self.run(["bash", "-c", script], {"CLAUDE_CODE_SESSION_ID": "s"}, status=3, stdout=file, stderr=file)
        return result.read_text()

    def mcp_server(self):
        """More hooks than the server has threads: a plugin that hangs must not use them up."""
        with server(self.capsule, cwd=self.folder, env=self.variables) as (_, call):
            for number in range(40):
                event = tool_event("PostToolUse", COMMAND, f"call_{number}", OUTPUT) | {"session_id": f"s{number}"}
                answer = call("hook", host="claude", timeout_seconds=75, **event)
            assert "expand" in call("capsule_read", action="discover")
        return replacement_in(answer) or OUTPUT

    def check(self, way):
        try:
            text = way(self)
            assert (self.folder / "misbehaved").exists(), "the plugin was never reached"
            assert "NOISE" not in text, "the plugin's print reached the model"
            if capsule_id := recovery_id(text):
                assert Engine(self.folder / "state").expand(capsule_id) == OUTPUT.encode()
            else:
                assert text == OUTPUT, "the output is neither a view nor the original"
                assert not self.fault.startswith("prints") and not self.fault.endswith("import"), "it was not shortened"
        except (AssertionError, ValueError, subprocess.TimeoutExpired) as error:
            return f"{self.fault}, {way.__name__}: {error}"
        return None


WAYS = (Scene.cold_hook, Scene.capsule_run, Scene.shell_wrapper, Scene.exit_trap, Scene.mcp_server)


def unruly_plugins(trial):
    python = install(trial.folder / "environment")
    every = map(" ".join, itertools.product(("hangs", "raises", "exits", "prints"), ("import", "hooks", "profile")))
    faults = trial.size(list(every), ["hangs import", "hangs profile", "raises hooks", "prints everywhere"])

    def check(number, fault, way):
        return Scene(trial.folder / str(number), python, fault).check(way)

    cases = [(number, *case) for number, case in enumerate(itertools.product(faults, WAYS))]
    with ThreadPoolExecutor(5) as threads:
        broken = list(filter(None, threads.map(check, *zip(*cases, strict=True))))
    assert not broken, "\n".join(broken)
    return f"{len(faults)} faults at each of {len(WAYS)} ways in; the model got the original or a true view every time"
