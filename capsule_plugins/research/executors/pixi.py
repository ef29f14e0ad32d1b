"""A capsule's pixi environment: its template, and the lock that must be there before the code is hashed."""

import platform
import re
import shutil
import sys
import threading
from pathlib import Path
from typing import Any

import tomlkit

from capsule_plugins._support.processes import run_process
from capsule_plugins.research.documents import Toml
from capsule_plugins.research.errors import ResearchError
from capsule_plugins.research.settings import PixiSettings

_LOCK_SECONDS = 600


def manifest(name: str, title: str, settings: PixiSettings) -> str:
    dependencies = {}
    for package in settings.default_packages:
        found = re.fullmatch(r"\s*([\w.-]*)\s*(.*)", package, re.DOTALL)
        dependency, version = found.groups() if found else (package, "")
        # pixi reads a bare 3.12 as exactly 3.12.0.
        dependencies[dependency] = re.sub(r"^=([\d.]+)$", r"\1.*", version) or "*"
    workspace = {"name": name, "description": title, "channels": list(settings.channels)}
    workspace["platforms"] = list(settings.platforms) or [_this_platform()]
    return tomlkit.dumps({"workspace": workspace, "dependencies": dependencies, "tasks": {"run": "python run.py"}})


def _this_platform() -> str:
    system = {"darwin": "osx", "win32": "win"}.get(sys.platform, "linux")
    machine = platform.machine().lower()
    return f"{system}-{'64' if machine in ('x86_64', 'amd64') else machine}"


def prepare(folder: Path, *, use: bool, cancelled: threading.Event) -> dict[str, Any]:
    """Bring pixi.lock up to date, and give the worker's part of the job."""
    installed, why = shutil.which("pixi"), ""
    if not (folder / "pixi.toml").is_file():
        why = "the capsule has no pixi.toml"
    elif not use:
        why = "pixi was switched off"
    elif not installed and not (folder / "pixi.lock").is_file():
        why = "pixi is not installed"
    elif installed:
        command = ["pixi", "lock", "--manifest-path", str(folder / "pixi.toml")]
        with run_process(command, cwd=folder, timeout=_LOCK_SECONDS, cancelled=cancelled) as pixi:
            if pixi.exit_code:
                raise ResearchError(
                    f"pixi cannot lock {folder / 'pixi.toml'}: {' '.join(pixi.text.split())[-400:]}\n"
                    "Nothing was run. Mend it, or pass --no-pixi to use the current interpreter."
                )
    task = not why and "run" in Toml.read(folder / "pixi.toml").data.get("tasks", {})
    return {"pixi": not why, "no_pixi_because": why, "task": task}
