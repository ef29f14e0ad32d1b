"""The folder of indexes: their names, their locks, and which of them stay."""

import contextlib
import os
import time
from pathlib import Path
from typing import NamedTuple

from capsule_core import State
from capsule_plugins.project.settings import ProjectSettings

FOLDER = "projects"


class Stored(NamedTuple):
    used: float
    name: str
    size: int


def name_for(root: Path, state: State) -> str:
    return f"{FOLDER}/{state.fingerprint('project', str(root))}.sqlite"


def lock(name: str, state: State, *, timeout: float) -> contextlib.AbstractContextManager[None]:
    # Lock files cannot be deleted safely, so indexes share a fixed number of them.
    return state.lock(f"project-{Path(name).name[:2]}", timeout=timeout)


def mark_used(name: str, state: State) -> None:
    os.utime(state.path / name)


def stored(state: State) -> list[Stored]:
    """List the indexes, the most recently used first."""
    found = []
    for file in (state.path / FOLDER).glob("*.sqlite"):
        with contextlib.suppress(FileNotFoundError):
            status, journal = file.stat(), file.with_name(f"{file.name}-wal")
            size = status.st_size + (journal.stat().st_size if journal.exists() else 0)
            found.append(Stored(status.st_mtime, f"{FOLDER}/{file.name}", size))
    return sorted(found, reverse=True)


def collect(state: State, limits: ProjectSettings, *, keep: str = "") -> list[Stored]:
    """Remove expired indexes, then the least recently used, and list them. One that is being built stays."""
    remaining, removed = stored(state), []
    for index in remaining[::-1]:
        is_due = (
            time.time() - index.used > limits.cache_ttl_days * 86_400
            or len(remaining) > limits.cache_max_projects
            or sum(each.size for each in remaining) > limits.cache_max_bytes
        )
        if is_due and index.name != keep:
            with contextlib.suppress(TimeoutError), lock(index.name, state, timeout=0):
                state.remove_database(index.name)
                remaining.remove(index)
                removed.append(index)
    return removed


def purge(state: State) -> int:
    indexes = stored(state)
    for index in indexes:
        with lock(index.name, state, timeout=60):
            state.remove_database(index.name)
    return len(indexes)


def size_text(indexes: list[Stored]) -> str:
    return f"{sum(index.size for index in indexes) / 2**20:.1f} MiB"
