"""How a host starts Capsule: by full paths, so that it does not matter what is on PATH."""

import os
import re
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from capsule_core import SettingsError
from capsule_plugins.hosts.setup.hook_table import TIMEOUT_SECONDS
from capsule_plugins.hosts.setup.plan import Plan

_LAUNCHER = '''\
"""Written by `capsule install`: runs the command, by default on the state folder of that day."""

import os
import runpy

os.environ["CAPSULE_STATE"] = os.environ.get("CAPSULE_STATE") or {state!a}
runpy.run_module("capsule_cli", run_name="__main__")
'''
_RUN_SCRIPT = "import sys; exec(open(sys.argv.pop(1), 'rb').read())"
_UNWRITABLE = re.compile(r"\$\{|[\x00-\x1f\ud800-\udfff]")
"""A host reads `${` as the start of a variable, and its files hold only UTF-8."""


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
    for path in (str(plan.folder), setup.python):
        if found := _UNWRITABLE.search(path):
            raise SettingsError(f"A host's settings cannot name {path!a}, which holds {found[0]!a}. Rename the folder.")
    if os.pathsep in str(plan.folder):
        raise SettingsError(f"{plan.folder} cannot go on PATH, since it holds {os.pathsep!a}. Rename the folder.")
    plan.write(plan.folder / "launch.py", _LAUNCHER.format(state=setup.state), "starts Capsule")
    script = f'#!/bin/sh\nexec {shlex.join(capsule_argv(plan.folder, setup))} "$@"\n'
    plan.write(plan.folder / "bin/capsule", script, "lets the agent's shell run `capsule expand`", mode=0o700)


def cold_hook(host: str, argv: Sequence[str], *, windows: bool = os.name == "nt") -> dict[str, Any]:
    """Give the fields of a hook that starts Capsule by *argv*.

    Python exits with 2 if a script is missing, as after an uninstall, and with that status a hook blocks the host.
    """
    words = [*argv, "hook", host]
    if host == "claude":
        # With `args`, Claude Code starts the program itself and needs no shell.
        if argv[-1].endswith(".py"):
            words[len(argv) - 1 : len(argv) - 1] = ["-c", _RUN_SCRIPT]
        return {"command": words[0], "args": words[1:]}
    # Codex takes only a line for the session's shell, which on Windows is PowerShell. There a curly quote is a quote.
    if windows:
        quoted = ("'" + re.sub("['\u2018-\u201b]", r"\g<0>\g<0>", word) + "'" for word in words)
        return {"command": f"& {' '.join(quoted)}; exit 0"}
    return {"command": f"{shlex.join(words)} || exit 1"}
