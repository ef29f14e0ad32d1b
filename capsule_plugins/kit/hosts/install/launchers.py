"""How a host starts Capsule: by full paths, so that it does not matter what is on PATH."""

import os
import re
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from capsule_core.plugin import SettingsError
from capsule_plugins.kit.hosts.install.plan import Plan

_LAUNCHER = '''\
"""Written by `capsule install`: runs the command, by default on the state folder of that day."""

import os
import runpy

os.environ["CAPSULE_STATE"] = os.environ.get("CAPSULE_STATE") or {state!a}
runpy.run_module("capsule_cli", run_name="__main__")
'''
LAUNCHERS = ("launch.py", "bin/capsule")
TIMEOUT_SECONDS = 10
_UNWRITABLE = re.compile(r"\$\{|[\x00-\x1f\ud800-\udfff]")
"""A host reads `${` as the start of a variable, and its files hold only UTF-8."""


class Setup(NamedTuple):
    """What an install fixes."""

    python: str
    state: str
    global_policy: bool = False
    hook_timeout: int = TIMEOUT_SECONDS
    options: Mapping[str, Any] = {}
    """The host's own flags and findings."""

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> "Setup":
        common = {name: value for name, value in record.items() if name in cls._fields}
        return cls(**common, options={name: value for name, value in record.items() if name not in common})

    def as_record(self) -> dict[str, Any]:
        return {name: value for name, value in self._asdict().items() if name != "options"} | dict(self.options)


def capsule_argv(folder: Path, setup: Setup) -> list[str]:
    """Give the words that start the `capsule` command from the launcher in *folder*."""
    # -E and -P keep a project's own modules from standing in for Capsule's.
    return [setup.python, "-E", "-P", str(folder / "launch.py")]


def hook_lines(argv: list[str], host: str) -> tuple[str, str]:
    """Give the lines for sh and for PowerShell that run a host's hook. They succeed even if Capsule is gone."""
    if found := next((word for word in argv if "$" in word), None):
        raise SettingsError(f"This host would read the $ in {found!a} as a variable. Rename the folder.")
    quoted = " ".join("'{}'".format(re.sub("['\u2018-\u201b]", r"\g<0>\g<0>", word)) for word in argv)
    powershell = f"try {{ & {quoted} hook {host} }} catch {{}}; exit 0"
    return f"{shlex.join(argv)} hook {host} 2>/dev/null || true", powershell


def write_launchers(plan: Plan, setup: Setup) -> None:
    for path in (str(plan.folder), setup.python):
        if found := _UNWRITABLE.search(path):
            raise SettingsError(f"A host's settings cannot name {path!a}, which holds {found[0]!a}. Rename the folder.")
    if os.pathsep in str(plan.folder):
        raise SettingsError(f"{plan.folder} cannot go on PATH, since it holds {os.pathsep!a}. Rename the folder.")
    plan.write(plan.folder / "launch.py", _LAUNCHER.format(state=setup.state), "starts Capsule")
    script = f'#!/bin/sh\nexec {shlex.join(capsule_argv(plan.folder, setup))} "$@"\n'
    plan.write(plan.folder / "bin/capsule", script, "lets the agent's shell run `capsule`", mode=0o700)
