"""Make a view's last line work as printed in a host that lets nobody add to its shell's PATH."""

import re
import shutil
import sys

from capsule_plugins.kit.hosts import Host


def launcher_word(host: Host) -> str:
    """Give the word that starts Capsule in the agent's shell by its full path."""
    # With backslashes, since a host's rules may not match a word that is quoted in pieces.
    return re.sub(r"[^\w@%+=:,./-]", r"\\\g<0>", str(host.own_folder / "bin/capsule"))


def with_working_call(view: str, host: Host) -> str:
    """Name the launcher in the view's call, unless `capsule` is on PATH. PowerShell could not run the launcher."""
    if sys.platform == "win32" or shutil.which("capsule", path=host.engine.environ.get("PATH", "")):
        return view
    return re.sub(r"capsule(?= expand cap_\w+\]\s*\Z)", lambda _: launcher_word(host), view)
