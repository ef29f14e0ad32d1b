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


def name_for(root: Path, state: State) -> str:
    """Give the name, in the state folder, of the index of *root*."""
    return f"{FOLDER}/{state.fingerprint('project', str(root))}.sqlite"


def lock(name: str, state: State, *, timeout: float) -> contextlib.AbstractContextManager[None]:
    """Lock an index against other processes."""
    # Lock files cannot be deleted safely, so indexes share a fixed number of them.
    return state.lock(f"project-{Path(name).name[:2]}", timeout=timeout)


def mark_used(name: str, engine: Engine) -> None:
    """Note that the engine's project has just used this index."""
    os.utime(engine.state.path / name)
    _owner_mark(name, engine).touch(mode=0o600)


def stored(state: State) -> list[Stored]:
    """List the indexes of all projects, the most recently used first."""
    found = []
    for file in (state.path / FOLDER).glob("*.sqlite"):
        with contextlib.suppress(FileNotFoundError):
            status, journal = file.stat(), file.with_name(f"{file.name}-wal")
            size = status.st_size + (journal.stat().st_size if journal.exists() else 0)
            found.append(Stored(status.st_mtime, f"{FOLDER}/{file.name}", size))
    return sorted(found, reverse=True)


def reachable(engine: Engine) -> list[Stored]:
    """List the indexes that the engine may count and remove: if it is restricted, those that its project has used."""
    return [each for each in stored(engine.state) if not engine.restricted or _owner_mark(each.name, engine).exists()]


def collect(indexes: list[Stored], state: State, limits: ProjectSettings, *, keep: str = "") -> list[Stored]:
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
                _remove(index.name, state, timeout=0)
                remaining.remove(index)
                removed.append(index)
    return removed


def _purge(engine: Engine) -> int:
    indexes = reachable(engine)
    for index in indexes:
        _remove(index.name, engine.state, timeout=60)
    return len(indexes)


def _owner_mark(name: str, engine: Engine) -> Path:
    return engine.state.path / f"{name}.used-by-{engine.state.fingerprint('project', str(engine.project))}"


def _remove(name: str, state: State, *, timeout: float) -> None:
    with lock(name, state, timeout=timeout):
        state.remove_database(name)
        for mark in state.path.glob(f"{name}.used-by-*"):
            mark.unlink()


def size_text(indexes: list[Stored]) -> str:
    return f"{sum(index.size for index in indexes) / 2**20:.1f} MiB"


def _maintain(engine: Engine) -> None:
    collect(stored(engine.state), engine.state, engine.settings(ProjectSettings))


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
