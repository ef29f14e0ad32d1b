"""Find the home folder, a folder's repository, a repository's worktrees, and a path's true spelling."""

import contextlib
import os
from collections.abc import Mapping
from pathlib import Path

from capsule_core import project_of


def home_folder(environ: Mapping[str, str]) -> Path:
    """Give the user's folder. On Windows, Git Bash and others set `HOME`, but programs do not go by it."""
    return Path(environ.get("USERPROFILE" if os.name == "nt" else "HOME") or Path.home())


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


def worktrees_of(project: Path) -> list[Path]:
    """List the linked worktrees of the repository at *project*, which may be bare."""
    found = []
    for pointer in (*project.glob(".git/worktrees/*/gitdir"), *project.glob("worktrees/*/gitdir")):
        with contextlib.suppress(OSError, ValueError):
            top = Path(os.path.realpath(pointer.parent / os.fsdecode(pointer.read_bytes()).strip())).parent
            if top != project and project_of(top) == project:
                found.append(top)
    return found


def spelled_as_on_disk(path: Path) -> Path:
    """Give the absolute *path* in the letter case that its folders list, so that one file has one name.

    `realpath` does so on Windows, but not on macOS, whose volumes ignore case too.
    """
    spelled = Path(path.anchor)
    for name in path.parts[1:]:
        if os.path.lexists(spelled / name.swapcase()) and os.path.lexists(spelled / name):
            with contextlib.suppress(OSError):
                listed = os.listdir(spelled)  # noqa: PTH208
                if name not in listed:
                    name = next((each for each in listed if each.casefold() == name.casefold()), name)
        spelled /= name
    return spelled
