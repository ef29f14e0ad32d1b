"""A part of the state folder, declared once for `purge`, expiry and `doctor`."""

from __future__ import annotations

import contextlib
import time
from typing import TYPE_CHECKING

import attrs

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable

    from capsule_core._internal.actions.declaration import Check
    from capsule_core._internal.engine import Engine
    from capsule_core._internal.state import State

_DATABASE_SUFFIXES = (".db", ".sqlite")


@attrs.frozen(kw_only=True, eq=False)
class StateArea:
    """Some state that a plugin keeps. List it in the hook `capsule_state_areas`."""

    name: str
    """What `purge` says that it deleted, such as `the background jobs`."""
    scopes: tuple[str, ...]
    """The scopes of `purge` that delete it, besides `all`. A scope can be a new one."""
    files: str = ""
    """A glob of its files in the state folder. Those named `.db` or `.sqlite` are databases."""
    days: float | None = None
    """How long a file stays after its last change. `None` is for ever."""
    maintain: Callable[[Engine], object] | None = None
    """Drops what else has expired. Called about hourly."""
    check: Callable[[Engine, bool], Iterable[Check]] | None = None
    """Gives findings for `doctor`. Its second argument asks it to repair first."""
    purge: Callable[[Engine], object] | None = None
    """Deletes all of it, where deleting `files` would not do. Gives a true value if there was anything."""
    purge_project: Callable[[Engine], object] | None = None
    """As `purge`, but only what belongs to `engine.project`. Without it, only a person can purge this area."""

    def delete_files(self, state: State, *, older_than_days: float | None = None) -> int:
        """Delete the area's files, or only its old ones, and give their number."""
        count = 0
        for path in sorted(state.path.glob(self.files)) if self.files else ():
            with contextlib.suppress(FileNotFoundError):
                is_due = older_than_days is None or time.time() - path.stat().st_mtime >= older_than_days * 86_400
                # A journal goes with its database. By itself, Windows would not delete one that is open.
                if not is_due or path.is_dir() or path.name.endswith(("-wal", "-shm")):
                    continue
                if path.suffix in _DATABASE_SUFFIXES:
                    state.remove_database(path.relative_to(state.path).as_posix())
                else:
                    path.unlink()
                count += 1
        return count
