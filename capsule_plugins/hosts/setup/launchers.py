"""How a host starts Capsule: by full paths, so that it does not matter what is on PATH."""

import os
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from capsule_plugins.hosts.setup.hook_table import TIMEOUT_SECONDS
from capsule_plugins.hosts.setup.plan import Plan

_LAUNCHER = '''\
"""Written by `capsule install`: runs the command, by default on the state folder of that day."""

import os
import runpy

os.environ["CAPSULE_STATE"] = os.environ.get("CAPSULE_STATE") or {state!a}
runpy.run_module("capsule_cli", run_name="__main__")
'''


class Setup(NamedTuple):
    """What an install fixes."""

    python: str
    state: str
    global_policy: bool = False
    hook_timeout: int = TIMEOUT_SECONDS
    bash_env: str = ""
    zdotdir: str = ""


def capsule_argv(folder: Path, setup: Setup) -> list[str]:
    # -E and -P keep a project's own modules from standing in for Capsule's.
    return [setup.python, "-E", "-P", str(folder / "launch.py")]


def write_launchers(plan: Plan, setup: Setup) -> None:
    plan.write(plan.folder / "launch.py", _LAUNCHER.format(state=setup.state), "starts Capsule")
    script = f'#!/bin/sh\nexec {shlex.join(capsule_argv(plan.folder, setup))} "$@"\n'
    plan.write(plan.folder / "bin/capsule", script, "lets the agent's shell run `capsule expand`", mode=0o700)


def hook_command(host: str, argv: Sequence[str], *, windows: bool = os.name == "nt") -> str:
    """Give the line for the shell in which *host* runs hooks. A missing script exits with 2, which would block."""
    words = [*argv, "hook", host]
    if windows and host == "codex":
        return "& " + " ".join("'" + word.replace("'", "''") + "'" for word in words) + "; exit 0"
    # Claude Code uses Git Bash on Windows.
    return shlex.join(word.replace("\\", "/") if windows else word for word in words) + " || exit 1"
