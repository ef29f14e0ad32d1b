"""Which project a folder belongs to. Ids, notes and statistics are kept apart by project."""

import os
from collections.abc import Mapping
from pathlib import Path

_LONGEST_POINTER = 4096


def project_of(folder: Path) -> Path:
    """Give the main checkout of the git repository that holds *folder*, or else the canonical folder itself.

    A repository's subfolders and worktrees all give the same answer.
    A home folder that is kept in git does not make one project of all the folders in it.
    """
    checkout = checkout_of(folder)
    return _main_checkout(checkout) if checkout else Path(os.path.realpath(folder))


def checkout_of(folder: Path) -> Path | None:
    """Give the top of the git checkout or worktree that holds *folder*, if one does."""
    folder = Path(os.path.realpath(folder))
    home = Path(os.path.realpath(os.path.expanduser("~")))  # noqa: PTH111 - Path.home raises where there is none.
    return next((each for each in (folder, *folder.parents) if each != home and _is_checkout(each)), None)


def folders_up(folder: Path) -> list[Path]:
    """List *folder* and those above it, as far as the top of its checkout if it is in one."""
    folder, top = Path(os.path.realpath(folder)), checkout_of(folder)
    return [each for each in (folder, *folder.parents) if top is None or each.is_relative_to(top)]


def default_project(cwd: str | os.PathLike[str] | None, environ: Mapping[str, str] = os.environ) -> Path:
    """Give the project that `CAPSULE_PROJECT` names, or else that of *cwd* or of the current folder."""
    return project_of(Path(environ.get("CAPSULE_PROJECT") or cwd or current_folder()))


def current_folder() -> Path:
    """Give the working folder, even after an agent has deleted it."""
    try:
        return Path.cwd()
    except FileNotFoundError:
        return Path(os.environ.get("PWD") or os.devnull)


def _is_checkout(folder: Path) -> bool:
    # Codex's sandbox leaves an empty `.git` in each writable folder, the temporary one too, to mount over it.
    return os.path.lexists(folder / ".git/HEAD") or _read_pointer(folder / ".git") not in (None, folder)


def _main_checkout(checkout: Path) -> Path:
    # Anyone can write a `.git` file, so it counts only if the repository lists this worktree in turn.
    entry = _read_pointer(checkout / ".git", prefix="gitdir:")
    if entry is None or entry.parent.name != "worktrees":
        return checkout
    back = _read_pointer(entry / "gitdir")
    if back is None or back.parent != checkout:
        return checkout
    repository = entry.parent.parent
    return repository.parent if repository.name == ".git" else repository


def _read_pointer(file: Path, *, prefix: str = "") -> Path | None:
    """Give the path that one of git's one-line files names."""
    try:
        if not file.is_file():
            return None
        with file.open("rb") as opened:
            target = os.fsdecode(opened.read(_LONGEST_POINTER)).removeprefix(prefix).strip()
        return Path(os.path.realpath(file.parent / target))
    except (OSError, ValueError):
        return None
