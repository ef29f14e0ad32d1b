"""Small files through which the hooks tell the output pipeline about a reader.

The pipeline may run in a sandboxed shell wrapper, which can read a plain file but cannot open the database.
"""

import time
from typing import Literal

from capsule_core import Engine, Reader
from capsule_core.plugin import StateArea

_FOLDER = "advisor/signals"
_FORMAT = "1"
AREA = StateArea(name="the marks of polls and raw output", scopes=("hooks",), files=f"{_FOLDER}/*", days=7)

Topic = Literal["raw", "poll"]
"""`raw` is set while the user wants output in full. `poll` holds the fingerprint of the latest poll."""


def read(topic: Topic, reader: Reader, engine: Engine) -> str:
    """Give a signal's value, or nothing if there is none or it has expired."""
    try:
        version, until, value = (engine.state.read(_name(topic, reader, engine)) or b"").decode().split()
        return value if version == _FORMAT and time.time() < float(until) else ""
    except (OSError, ValueError):
        return ""


def write(topic: Topic, reader: Reader, value: str, engine: Engine, *, seconds: float) -> None:
    """Set a signal for some *seconds*."""
    signal = f"{_FORMAT} {time.time() + seconds:.0f} {value}"
    engine.state.write(_name(topic, reader, engine), signal.encode(), transient=True)


def clear(topic: Topic, reader: Reader, engine: Engine) -> None:
    engine.state.delete(_name(topic, reader, engine))


def _name(topic: Topic, reader: Reader, engine: Engine) -> str:
    return f"{_FOLDER}/{engine.state.fingerprint(topic, *reader)}"
