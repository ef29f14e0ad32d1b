"""Store the versions of a workspace file."""

from pathlib import Path

from capsule_core import Engine


def series_of(path: Path, engine: Engine) -> str:
    """Give the key that links the stored versions of one path."""
    return engine.state.fingerprint("file", str(path))


def keep_version(path: Path, data: bytes, engine: Engine) -> str:
    """Store bytes that are no secret as a file capsule, which a line edit of this path can take as its baseline."""
    return engine.store.put_checked(data, kind="file", series=series_of(path, engine))
