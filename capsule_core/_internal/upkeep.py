"""When the collector runs."""

from __future__ import annotations

import contextlib
import time
from typing import TYPE_CHECKING

from capsule_core._internal.settings import CacheSettings
from capsule_core._internal.store.base import Usage

if TYPE_CHECKING:
    from capsule_core._internal.engine import Engine

_STAMP = "maintained"
_PERIOD_SECONDS = 3600
# Protected capsules can keep a store over its limit, so it must also have grown since the last pass.
_GROWTH = 1.05


def maintain(engine: Engine, *, force: bool) -> None:
    limits = engine.settings(CacheSettings)
    if not force and not _is_due(engine, limits):
        return
    with contextlib.suppress(TimeoutError), engine.state.lock("maintenance", timeout=0):
        if limits.gc or force:
            with engine.state.logging_errors("collector"):
                engine.store.collect(limits)
        for area in engine.plugins.gather("capsule_state_areas"):
            with engine.state.logging_errors(f"expiry of {area.name}"):
                if area.days is not None:
                    area.delete_files(engine.state, older_than_days=area.days)
                if area.maintain:
                    area.maintain(engine)
        _sweep_drafts(engine)
        engine.plugins.each("capsule_maintain", engine=engine)
        _stamp(engine)


def _sweep_drafts(engine: Engine) -> None:
    """Remove what was being written to the state folder when its writer was killed."""
    for path in engine.state.path.rglob(".*.tmp*"):
        with contextlib.suppress(FileNotFoundError):
            if time.time() - path.stat().st_mtime > _PERIOD_SECONDS:
                path.unlink()


def _stamp(engine: Engine) -> None:
    engine.state.write(_STAMP, "{} {}".format(*engine.store.usage()).encode())


def _is_due(engine: Engine, limits: CacheSettings) -> bool:
    stamp = engine.state.path / _STAMP
    try:
        age = time.time() - stamp.stat().st_mtime
        then = Usage(*map(int, stamp.read_bytes().split()))
    except (FileNotFoundError, ValueError, TypeError):
        if engine.store.usage().entries > 1:
            return True
        _stamp(engine)  # A new store has nothing to collect.
        return False
    if not 0 <= age < _PERIOD_SECONDS:
        return True
    now = engine.store.usage()
    return limits.gc and (
        now.entries > max(limits.max_entries, then.entries * _GROWTH)
        or now.size > max(limits.max_bytes, then.size * _GROWTH)
    )
