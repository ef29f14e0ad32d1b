"""Make Capsule's commands work as printed in a host that lets nobody add to its shell's PATH."""

import re
import shutil
import sys
from pathlib import Path

from capsule_plugins.kit.hosts import Host


def launcher_word(host: Host) -> str:
    """Give the word that starts Capsule in the agent's shell by its full path."""
    # With backslashes, since a host's rules may not match a word that is quoted in pieces.
    return re.sub(r"[^\w@%+=:,./-]", r"\\\g<0>", str(host.own_folder / "bin/capsule"))


def shell_word(host: Host) -> str:
    """Give the shortest word that starts Capsule in the agent's shell. PowerShell could not run the launcher."""
    if shutil.which("capsule", path=host.engine.environ.get("PATH", "")):
        return "capsule"
    if sys.platform == "win32":
        import sysconfig

        return Path(sysconfig.get_path("scripts"), "capsule.exe").as_posix()
    return "capsule" if host.extends_path else launcher_word(host)


def with_working_call(view: str, host: Host) -> str:
    """Name the launcher in the view's call, unless `capsule` is on PATH. On Windows only the bare word is approved."""
    if sys.platform == "win32":
        return view
    return re.sub(r"capsule(?= expand cap_\w+\]\s*\Z)", lambda _: shell_word(host), view)
