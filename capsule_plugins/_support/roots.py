"""Find the repository that a folder belongs to."""

import os
from pathlib import Path


def repository_root(folder: Path) -> Path | None:
    """Give the nearest folder, from *folder* upwards, that is the top of a git work tree."""
    return next((each for each in (folder, *folder.parents) if _is_top(each)), None)


def _is_top(folder: Path) -> bool:
    # A sandbox can leave an empty `.git` in the temporary folder, to mount over it.
    marker = folder / ".git"
    try:
        return os.access(marker / "HEAD", os.F_OK) or (marker.is_file() and marker.stat().st_size > 0)
    except OSError:
        return False
