"""The sessions in which Capsule's module has called in. The host can switch modules off without notice."""

import contextlib
import time
from pathlib import Path

from capsule_core import Engine

FOLDER = "hosts/modules"
_LIFE_SECONDS = 30 * 86_400


def note(engine: Engine, session: str) -> None:
    engine.state.folder(FOLDER)
    _mark(engine, session).touch(mode=0o600)


def is_noted(engine: Engine, session: str) -> bool:
    return _mark(engine, session).exists()


def forget(engine: Engine, session: str) -> None:
    _mark(engine, session).unlink(missing_ok=True)


def last_call(engine: Engine) -> float | None:
    return max((mark.stat().st_mtime for mark in (engine.state.path / FOLDER).glob("*")), default=None)


def sweep(engine: Engine) -> None:
    for mark in (engine.state.path / FOLDER).glob("*"):
        with contextlib.suppress(FileNotFoundError):
            if time.time() - mark.stat().st_mtime > _LIFE_SECONDS:
                mark.unlink()


def _mark(engine: Engine, session: str) -> Path:
    return engine.state.path / FOLDER / engine.state.fingerprint(session)
