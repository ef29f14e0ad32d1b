"""The files that an agent has read or written. After a resume or a fold the host no longer counts them as read."""

import contextlib
from pathlib import Path

from capsule_core import Engine, Reader
from capsule_plugins.kit.hosts import sessions


def note(engine: Engine, reader: Reader, file: Path) -> None:
    with contextlib.suppress(OSError):
        mark = _mark(engine, reader, file)
        _list(engine, reader).touch(mode=0o600)
        with _list(engine, reader).open("a", encoding="ascii") as marks:
            marks.write(f"{mark}\n")


def is_unchanged(engine: Engine, reader: Reader, file: Path) -> bool:
    """Say whether *reader* has read all of *file* as it is now."""
    try:
        return _mark(engine, reader, file) in _list(engine, reader).read_text(encoding="ascii")
    except OSError:
        return False


def forget(engine: Engine, reader: Reader) -> None:
    _list(engine, reader).unlink(missing_ok=True)


def _list(engine: Engine, reader: Reader) -> Path:
    return sessions.path_of(engine, reader.session).with_suffix(".reads")


def _mark(engine: Engine, reader: Reader, file: Path) -> str:
    status = file.stat()
    return engine.state.fingerprint(reader.agent, str(file), str((status.st_mtime_ns, status.st_size)))
