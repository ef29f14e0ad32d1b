"""Run the collector and expire old state, when that is due."""

from __future__ import annotations

import contextlib
import time
from typing import TYPE_CHECKING

from capsule_core._internal.settings import CacheSettings

if TYPE_CHECKING:
    from capsule_core._internal.engine import Engine
    from capsule_core._internal.store.base import Store

_STAMP = "upkeep-1"
_PERIOD_SECONDS = 3600
# Protected capsules can keep a store over its limit, so it must also have grown since the last pass.
_GROWTH = 1.05


def maintain(engine: Engine, *, force: bool) -> None:
    """Do one pass, unless it is not due or another process is at it. One step's error does not stop the next."""
    limits, state, store = engine.settings(CacheSettings), engine.state, engine.store
    if not force and not _is_due(engine, store, limits):
        return
    with contextlib.suppress(TimeoutError), state.lock("maintenance", timeout=0):
        if limits.gc or force:
            with state.logging_errors("collector"):
                store.collect(limits)
        if not state.in_memory:
            _expire_files(engine)
        _stamp(engine, store)


def _expire_files(engine: Engine) -> None:
    for area in engine.plugins.gather("capsule_state_areas"):
        with engine.state.logging_errors(f"expiry of {area.name}"):
            if area.days is not None:
                area.delete_files(engine.state, older_than_days=area.days)
            if area.maintain:
                area.maintain(engine)
    engine.plugins.each("capsule_maintain", engine=engine)
    # What was being written when its writer was killed.
    for draft in engine.state.path.rglob(".*.tmp*"):
        with contextlib.suppress(FileNotFoundError):
            if time.time() - draft.stat().st_mtime > _PERIOD_SECONDS:
                draft.unlink()


def _stamp(engine: Engine, store: Store) -> None:
    entries, size = store.usage()
    engine.state.write(_STAMP, f"{int(engine.clock())} {entries} {size}".encode(), transient=True)


def _is_due(engine: Engine, store: Store, limits: CacheSettings) -> bool:
    now = store.usage()
    try:
        then, entries, size = map(int, (engine.state.read(_STAMP) or b"").split())
    except ValueError:
        if now.entries <= 1:
            _stamp(engine, store)  # A new store has nothing to collect.
        return now.entries > 1
    if not 0 <= engine.clock() - then < _PERIOD_SECONDS:
        return True
    has_grown = now.entries > max(limits.max_entries, entries * _GROWTH)
    return limits.gc and (has_grown or now.size > max(limits.max_bytes, size * _GROWTH))
