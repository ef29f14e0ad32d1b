"""Ask the host before a call reads or changes the files of a research capsule."""

import os
from collections.abc import Iterable
from pathlib import Path

from capsule_core import Caller, Effect
from capsule_plugins.research.record import files

_WRITTEN = (files.MANIFEST, files.LEDGER, files.PREREG, files.REPORT)


def require_paths(caller: Caller, effect: Effect, paths: Iterable[Path]) -> None:
    """Raise unless the host allows *effect* on each path, both as it is spelled and where its links lead."""
    names = (name for path in paths for name in (os.path.normpath(path), os.path.realpath(path)))
    caller.require(effect, *dict.fromkeys(names))


def require_change(caller: Caller, folder: Path) -> None:
    """Raise unless the host lets the caller read and write the record of the capsule in *folder*."""
    for effect in (Effect.READ, Effect.WRITE):
        require_paths(caller, effect, [folder / name for name in _WRITTEN])
