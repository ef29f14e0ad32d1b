"""Reading a workspace file whole, and keeping a version of it."""

import difflib
import os
import stat
from pathlib import Path

from capsule_core import Caller, Engine, PayloadError
from capsule_plugins._support.workspace import RefusedPathError

LARGEST_FILE = 32 * 2**20


def read_file(path: Path, name: str) -> bytes | None:
    """Give the bytes, or `None` if there is no such file."""
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            kind = "a folder" if stat.S_ISDIR(status.st_mode) else "a pipe, a socket or a device"
            raise PayloadError(f"{name} is {kind}. Name a regular file.")
        if status.st_size > LARGEST_FILE:
            raise PayloadError(
                f"{name} has {status.st_size:,} bytes, and the limit is {LARGEST_FILE >> 20} MiB. "
                "Use run or execute to take the part that you need."
            )
        return path.read_bytes()
    except FileNotFoundError:
        return None
    except OSError as error:
        raise PayloadError(f"{name[-200:]} cannot be read: {error.strerror}. Check the path and its rights.") from None


def missing(path: Path, name: str) -> str:
    """Say that there is no such file, and which one may have been meant."""
    neighbours = {each.lower(): each for each in next(os.walk(path.parent), ("", [], []))[2]}
    close = difflib.get_close_matches(path.name.lower(), neighbours, n=1, cutoff=0.8)
    hint = f"Did you mean {neighbours[close[0]]}?" if close else f"It was looked for in {path.parent}."
    return f"{name} does not exist. {hint}"


def is_secret(given: str, path: Path, data: bytes, engine: Engine, caller: Caller) -> bool:
    """Say whether the file must stay out of the store. A confined caller may not see such a file at all."""
    secret = engine.never_stores(path=given) or engine.never_stores(path=path, content=data)
    if secret and caller.confined:
        raise RefusedPathError(f"{given} holds a secret of the never-store list, so this tool does not read it.")
    return secret


def series_of(path: Path, engine: Engine) -> str:
    return engine.state.fingerprint("file", str(path))


def keep_version(path: Path, data: bytes, engine: Engine) -> str:
    """Store the bytes as a file capsule, which a line edit of this path can take as its baseline."""
    return engine.store.put(data, kind="file", series=series_of(path, engine))
