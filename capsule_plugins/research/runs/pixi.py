"""Write the pixi.toml of a new capsule."""

import platform
import re
import sys

import tomlkit

from capsule_plugins.research.settings import PixiSettings


def manifest(name: str, title: str, settings: PixiSettings) -> str:
    """Give the text of a pixi.toml with the packages that the settings name."""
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
