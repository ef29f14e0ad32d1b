"""The two temporary files through which the hooks and the shell's relay meet.

The hook makes them, outside the sandbox. So a shell that can write to them also has a temporary
folder that the hooks can see, which is where its spool has to go.
"""

import contextlib
import os
import tempfile
from pathlib import Path

_SUFFIXES = (".out", ".status")


def prepare(folder: str | None) -> str:
    """Make the files for one call, and give the start of their names."""
    descriptor, name = tempfile.mkstemp(_SUFFIXES[0], "capsule-held-", folder or None)
    os.close(descriptor)
    held = name.removesuffix(_SUFFIXES[0])
    Path(held + _SUFFIXES[1]).touch(mode=0o600, exist_ok=False)
    return held


def view_was_sent(held: str) -> bool:
    """A view that leaves nothing out has no last line to be known by, so the relay notes it after the status."""
    try:
        return bool(held) and b"view" in Path(held + _SUFFIXES[1]).read_bytes()
    except FileNotFoundError:
        return False


def remove(held: str) -> None:
    for suffix in _SUFFIXES if held else ():
        with contextlib.suppress(FileNotFoundError):
            Path(held + suffix).unlink()
