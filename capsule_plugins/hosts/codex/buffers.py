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


def instructions(held: str, command: str, *, hold_ms: int, min_bytes: int) -> str:
    """Give the line that `startup.sh` reads. By the command's length it knows the model's shell from one inside it."""
    return f"{len(command.encode(errors='replace'))} {hold_ms} {min_bytes} {held}"


def release(held: str) -> bool:
    """Remove the files, and say whether the relay sent a view.

    The relay notes that after the status, since a command's own output can look like a view.
    """
    notes = b""
    if held:
        output, status = (Path(held + suffix) for suffix in _SUFFIXES)
        output.unlink(missing_ok=True)
        with contextlib.suppress(FileNotFoundError):
            notes = status.read_bytes()
            status.unlink()
    return b"view" in notes
