"""Ask git about the repository that a capsule lies in."""

import os
import shutil
import subprocess
from pathlib import Path

from capsule_plugins.kit.roots import repository_root
from capsule_plugins.research.errors import ResearchError

_TIMEOUT_SECONDS = 300


def run_git(folder: Path, *arguments: str, stdin: str = "", accept: tuple[int, ...] = (0,)) -> str:
    """Run git and give its output, or raise `ResearchError` with its complaint."""
    try:
        done = subprocess.run(
            ["git", "-c", "core.fsmonitor=false", *arguments],
            cwd=folder,
            input=os.fsencode(stdin),
            capture_output=True,
            timeout=_TIMEOUT_SECONDS,
            check=False,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise ResearchError(f"git cannot be run: {error}") from None
    if done.returncode not in accept:
        raise ResearchError(done.stderr.decode(errors="replace").strip())
    return os.fsdecode(done.stdout)


def _answer(folder: Path, *arguments: str) -> str:
    """Give git's output, or nothing where there is no repository, no git or no answer."""
    try:
        return run_git(folder, *arguments) if repository_root(folder) and shutil.which("git") else ""
    except ResearchError:
        return ""


def head_commit(folder: Path) -> str | None:
    """Give the hash of the commit that is checked out."""
    return _answer(folder, "rev-parse", "HEAD").strip() or None


def committed_text(file: Path) -> str:
    """Give a file's text in the commit that is checked out, or nothing if it is not in there."""
    return _answer(file.parent, "cat-file", "blob", f"HEAD:./{file.name}")


def tracked_files(folder: Path) -> set[str]:
    """List the files under *folder* that are in git's index."""
    return set(_answer(folder, "ls-files", "-z").split("\0")) - {""}


def ignored_paths(folder: Path, names: list[str]) -> set[str]:
    """Give those of *names*, under *folder*, that git ignores. Raises `ResearchError` if git cannot say."""
    if not (names and repository_root(folder)):
        return set()
    asked = "".join(f"./{name}\0" for name in names)
    answer = run_git(folder, "check-ignore", "--stdin", "-z", stdin=asked, accept=(0, 1))
    return {name.removeprefix("./") for name in answer.split("\0") if name}


def files_on_branches(folder: Path, name: str) -> set[str]:
    """List the files of this *name* under *folder* that commits outside the one checked out have touched."""
    query = ("log", "--all", "--not", "HEAD", "--format=", "--name-only", "-z", "--relative")
    return set(_answer(folder, *query, "--", f":(glob)**/{name}").split("\0")) - {""}


def private_folder(folder: Path) -> Path | None:
    """Give the work tree's `.git` folder, whose files no checkout changes. This starts no process."""
    top = repository_root(folder)
    if top is None:
        return None
    if (top / ".git").is_dir():
        return top / ".git"
    linked = top / os.fsdecode((top / ".git").read_bytes()).removeprefix("gitdir:").strip()
    return linked if linked.is_dir() else None
