"""The folder of indexes: their names, their locks, and which of them stay."""

import contextlib
import os
import time
from pathlib import Path
from typing import NamedTuple

from capsule_core import Engine
from capsule_core.plugin import Check, State, StateArea
from capsule_plugins.project.settings import ProjectSettings

FOLDER = "projects"


class Stored(NamedTuple):
    """One index on disk."""

    used: float
    name: str
    size: int
    state: State
    """The state folder, or a spool."""


def name_for(root: Path, state: State) -> str:
    """Give the name, in the state folder, of the index of *root*."""
    return f"{FOLDER}/{state.fingerprint('project', str(root))}.sqlite"


def lock(name: str, state: State, *, timeout: float) -> contextlib.AbstractContextManager[None]:
    """Lock an index against other processes."""
    # Lock files cannot be deleted safely, so indexes share a fixed number of them.
    return state.lock(f"project-{Path(name).name[:2]}", timeout=timeout)


def seed(root: Path, spool: State, state: State) -> None:
    """Start a spool's index of *root* from the one in the state folder, unless that is being written."""
    copy = spool.path / name_for(root, spool)
    if not copy.exists():
        with contextlib.suppress(OSError):
            # SQLite cannot open a database in a read-only folder, so the file is copied as it lies.
            original = state.path / name_for(root, state)
            before, data = _at_rest(original), original.read_bytes()
            if before and before == _at_rest(original):
                spool.remove_database(name_for(root, spool))
                spool.write(name_for(root, spool), data)


def _at_rest(database: Path) -> tuple[int, int] | None:
    """Give a database's size and time, if its file holds all of it."""
    status = database.stat()
    return None if _journal_size(database) else (status.st_size, status.st_mtime_ns)


def _journal_size(database: Path) -> int:
    with contextlib.suppress(FileNotFoundError):
        return database.with_name(f"{database.name}-wal").stat().st_size
    return 0


def mark_used(name: str, state: State, engine: Engine) -> None:
    """Note that the engine's project has just used this index."""
    os.utime(state.path / name)
    _owner_mark(name, state, engine).touch(mode=0o600)


def stored(*states: State) -> list[Stored]:
    """List the indexes of all projects, the most recently used first."""
    found = []
    for state in states:
        for file in (state.path / FOLDER).glob("*.sqlite"):
            with contextlib.suppress(FileNotFoundError):
                status = file.stat()
                found.append(
                    Stored(status.st_mtime, f"{FOLDER}/{file.name}", status.st_size + _journal_size(file), state)
                )
    return sorted(found, key=lambda each: each[:3], reverse=True)


def reachable(engine: Engine) -> list[Stored]:
    """List the indexes that the engine may count and remove: if it is restricted, those that its project has used."""
    indexes = stored(engine.state, *engine.spool_states())
    return [each for each in indexes if not engine.restricted or _owner_mark(each.name, each.state, engine).exists()]


def collect(indexes: list[Stored], limits: ProjectSettings, *, keep: str = "") -> list[Stored]:
    """Remove the expired *indexes*, then the least recently used, and list them. One that is being built stays."""
    remaining, removed = list(indexes), []
    for index in reversed(indexes):
        is_due = (
            time.time() - index.used > limits.cache_ttl_days * 86_400
            or len(remaining) > limits.cache_max_projects
            or sum(each.size for each in remaining) > limits.cache_max_bytes
        )
        if is_due and index.name != keep:
            with contextlib.suppress(TimeoutError):
                _remove(index, timeout=0)
                remaining.remove(index)
                removed.append(index)
    return removed


def _purge(engine: Engine) -> int:
    indexes = reachable(engine)
    for index in indexes:
        _remove(index, timeout=60)
    return len(indexes)


def _owner_mark(name: str, state: State, engine: Engine) -> Path:
    return state.path / f"{name}.used-by-{state.fingerprint('project', str(engine.project))}"


def _remove(index: Stored, *, timeout: float) -> None:
    name, state = index.name, index.state
    with lock(name, state, timeout=timeout):
        state.remove_database(name)
        for mark in state.path.glob(f"{name}.used-by-*"):
            mark.unlink()


def size_text(indexes: list[Stored]) -> str:
    return f"{sum(index.size for index in indexes) / 2**20:.1f} MiB"


def _maintain(engine: Engine) -> None:
    for state in (engine.state, *engine.spool_states()):
        collect(stored(state), engine.settings(ProjectSettings))


def _check(engine: Engine, repair: bool) -> list[Check]:
    indexes = reachable(engine)
    return [Check("project indexes", f"{len(indexes)}, in {size_text(indexes)}")]


AREA = StateArea(
    name="the project indexes",
    scopes=("projects", "cache"),
    maintain=_maintain,
    check=_check,
    purge=_purge,
    purge_project=_purge,
)
