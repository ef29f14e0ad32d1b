"""What is known of a host's session, kept on disk for its hooks, the server and the agent's shell."""

import contextlib
import json
import time
from pathlib import Path
from typing import Any, NamedTuple

from capsule_core import Engine

FOLDER = "hosts/sessions"
ACTIVE_SECONDS = 86_400
_FORMAT = 1
_LIFE_SECONDS = 30 * 86_400


class Session(NamedTuple):
    project: str
    """Fixed when the session starts, so that changing folders reaches no other project's records."""
    facts: dict[str, Any]
    """Whatever the host's plugin wants to keep, as JSON values."""


def find(engine: Engine, session_id: str) -> Session | None:
    try:
        version, *fields = json.loads(path_of(engine, session_id).read_bytes())
    except (OSError, ValueError):
        return None
    return Session(*fields) if version == _FORMAT else None


def save(engine: Engine, session_id: str, session: Session) -> Session:
    """Keep *session*, unless it has no id, and give it back."""
    if not session_id:
        return session
    engine.state.folder(FOLDER)
    engine.state.write(f"{FOLDER}/{engine.state.fingerprint(session_id)}", json.dumps([_FORMAT, *session]).encode())
    return session


def path_of(engine: Engine, session_id: str) -> Path:
    return engine.state.path / FOLDER / engine.state.fingerprint(session_id)


def sweep(engine: Engine, *, older_than: float = _LIFE_SECONDS) -> None:
    for path in (engine.state.path / FOLDER).glob("*"):
        with contextlib.suppress(FileNotFoundError):
            if time.time() - path.stat().st_mtime > older_than:
                path.unlink()
