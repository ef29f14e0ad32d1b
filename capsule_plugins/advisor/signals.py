"""Small files through which the hooks tell the output pipeline about a reader.

The pipeline may run in a sandboxed shell wrapper, which can read a plain file but cannot open the database.
"""

import contextlib
import time
from typing import Literal

from capsule_core import Engine, Reader, ViewLimit

FOLDER = "advisor/signals"
_FORMAT = "1"

Topic = Literal["raw", "view-size", "poll"]


def read(topic: Topic, reader: Reader, engine: Engine) -> str:
    """Give a signal's value, or nothing if there is none or it has expired."""
    try:
        version, until, value = (engine.state.path / _name(topic, reader, engine)).read_text("ascii").split()
        return value if version == _FORMAT and time.time() < float(until) else ""
    except (OSError, ValueError):
        return ""


def write(topic: Topic, reader: Reader, value: str, engine: Engine, *, seconds: float = 0) -> None:
    """Set a signal for some *seconds*. An empty *value* takes it away."""
    name = _name(topic, reader, engine)
    if value:
        engine.state.write(name, f"{_FORMAT} {time.time() + seconds:.0f} {value}".encode())
    else:
        with contextlib.suppress(FileNotFoundError):
            (engine.state.path / name).unlink()


def view_limit(reader: Reader, engine: Engine) -> ViewLimit | None:
    if not (engine.state.path / FOLDER).is_dir():
        return None
    # The user's wish for raw output holds for the task's subagents too.
    if read("raw", Reader(reader.session), engine):
        return ViewLimit(raw=True)
    size = read("view-size", reader, engine)
    return ViewLimit(max_chars=int(size)) if size.isdigit() else None


def _name(topic: Topic, reader: Reader, engine: Engine) -> str:
    return f"{FOLDER}/{engine.state.fingerprint(topic, *reader)}"
