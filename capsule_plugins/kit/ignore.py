"""Walk a folder's files, leaving out those that git or an ignore file excludes."""

import contextlib
import os
import re
import stat
import subprocess
import unicodedata
from collections import Counter
from collections.abc import Container, Iterator
from pathlib import Path
from typing import NamedTuple

import re2
from pathspec import GitIgnoreSpec

from capsule_plugins.kit.roots import repository_root

_IGNORE_FILES = (".gitignore", ".ignore", ".capsuleignore")
"""Within one folder, a later file overrules an earlier one."""
_NEVER_ENTERED = frozenset({".git", ".hg", ".svn", ".jj"})
_INSTALLED = frozenset({"node_modules", "__pycache__"})
_INSTALLED_MARKS = ("pyvenv.cfg", "CACHEDIR.TAG")
_LARGEST_IGNORE_FILE = 1 << 20


class Entry(NamedTuple):
    """A regular file that `walk` found."""

    path: str
    """Relative to the root, with forward slashes."""
    status: os.stat_result


class _Rules(NamedTuple):
    """What is ignored below one folder. All paths are absolute, and a folder's ends in a slash."""

    by_git: frozenset[str] | None = None
    """What git lists as ignored, or `None` where git does not answer and `.gitignore` files are read here."""
    files: tuple[tuple[str, GitIgnoreSpec], ...] = ()
    """Each ignore file's folder and patterns, the one that overrules the others first."""

    def with_files_of(self, folder: str, present: Container[str] = _IGNORE_FILES) -> "_Rules":
        names = _IGNORE_FILES if self.by_git is None else _IGNORE_FILES[1:]
        found = [(folder, _read_patterns(Path(folder, name))) for name in reversed(names) if name in present]
        return self._replace(files=(*(each for each in found if each[1].patterns), *self.files))

    def ignores(self, path: str) -> bool:
        for folder, patterns in self.files:
            name = path.removeprefix(folder).encode(errors="replace").decode()
            if (verdict := patterns.check_file(name).include) is not None:
                return verdict
        return unicodedata.normalize("NFC", path) in self.by_git if self.by_git else False


def _read_patterns(file: Path) -> GitIgnoreSpec:
    lines: list[str] = []
    with contextlib.suppress(OSError):
        if file.is_file():
            with file.open(encoding="utf-8-sig", errors="replace") as stream:
                lines = stream.read(_LARGEST_IGNORE_FILE).split("\n")
    # RE2 takes linear time, so no project's pattern can hang a call.
    return GitIgnoreSpec.from_lines(filter(_is_valid, lines), backend="re2")


def _is_valid(pattern: str) -> bool:
    """Say whether a pattern compiles. As in git, one that does not matches nothing."""
    try:
        GitIgnoreSpec.from_lines([pattern], backend="re2")
    except (ValueError, re.error, re2.error):
        return False
    return True


def _ignored_by_git(folder: str) -> frozenset[str] | None:
    """Ask git what is ignored and untracked below *folder*. Gives `None` if it cannot say, or ignores the folder."""
    if repository_root(Path(folder).resolve()) is None:
        return None
    # A repository's own config can name any program as its file monitor.
    command = ["git", "-c", "core.fsmonitor=", "-C", folder, "ls-files", "-z"]
    command += ["--others", "--ignored", "--exclude-standard", "--directory"]
    try:
        listed = subprocess.run(command, capture_output=True, stdin=subprocess.DEVNULL, timeout=60, check=True).stdout
    except (OSError, subprocess.SubprocessError):
        return None
    names = os.fsdecode(listed).split("\0")[:-1]
    # On macOS git composes accents, whichever way the disk has them.
    return None if "./" in names else frozenset(unicodedata.normalize("NFC", folder + name) for name in names)


def _rules_above(root: Path) -> _Rules:
    """Give the rules that hold at *root*, but for its own ignore files."""
    rules, top = _Rules(_ignored_by_git(_as_prefix(root))), repository_root(root)
    for folder in reversed(root.parents):
        if top and folder.is_relative_to(top):
            rules = rules.with_files_of(_as_prefix(folder))
    files = [(folder, _sparing(_as_prefix(root).removeprefix(folder), patterns)) for folder, patterns in rules.files]
    return rules._replace(files=tuple(files))


def _sparing(folder: str, patterns: GitIgnoreSpec) -> GitIgnoreSpec:
    """Drop the patterns by which *folder* is ignored, as they would also ignore all that it holds."""
    if not patterns.match_file(folder):
        return patterns
    return GitIgnoreSpec([each for each in patterns.patterns if not each.match_file(folder)], backend="re2")


def _as_prefix(folder: Path) -> str:
    return folder.as_posix().removesuffix("/") + "/"


def walk(
    root: Path,
    *,
    respect_ignore: bool = True,
    follow_symlinks: bool = False,
    max_depth: int | None = None,
    skipped: Counter[str] | None = None,
) -> Iterator[Entry]:
    """Give the regular files under the folder *root*: each folder's by name, then its subfolders'.

    Version-control folders are never entered. With *respect_ignore*, neither are installed packages,
    virtual environments and tagged caches, and the ignore files hold; git's own spare the files that it tracks.
    The root itself is never ignored.
    *max_depth* 0 gives the root's own files. Followed links may lead out of *root*: the caller confines them.
    What is passed over is counted in *skipped*, under `ignored`, `link`, `link loop`, `too deep`,
    `special` (pipes, sockets, devices) or `unreadable`. A folder counts once.
    """
    skipped = Counter() if skipped is None else skipped
    root = root.resolve()
    entered: set[tuple[int, int]] = set()
    pending = [("", _rules_above(root) if respect_ignore else _Rules())]
    while pending:
        prefix, rules = pending.pop()
        folder = _as_prefix(root) + prefix
        try:
            if follow_symlinks:
                status = os.stat(folder)  # noqa: PTH116
                if (status.st_dev, status.st_ino) in entered:
                    skipped["link loop"] += 1
                    continue
                entered.add((status.st_dev, status.st_ino))
            with os.scandir(folder) as listing:
                children = {child.name: child for child in listing}
        except OSError:
            skipped["unreadable"] += 1
            continue
        if respect_ignore:
            if prefix and not children.keys().isdisjoint(_INSTALLED_MARKS):
                skipped["ignored"] += 1
                continue
            # Git looks neither into another repository nor through a link.
            if prefix and (".git" in children or (follow_symlinks and Path(folder).is_symlink())):
                rules = rules._replace(by_git=_ignored_by_git(folder))
            rules = rules.with_files_of(folder, children)
        subfolders = []
        for name in sorted(children.keys() - _NEVER_ENTERED):
            child, path = children[name], prefix + name
            try:
                if not follow_symlinks and child.is_symlink():
                    skipped["link"] += 1
                elif child.is_dir():
                    if (respect_ignore and name in _INSTALLED) or rules.ignores(f"{folder}{name}/"):
                        skipped["ignored"] += 1
                    elif max_depth is not None and prefix.count("/") >= max_depth:
                        skipped["too deep"] += 1
                    else:
                        subfolders.append((f"{path}/", rules))
                elif rules.ignores(folder + name):
                    skipped["ignored"] += 1
                elif stat.S_ISREG((status := child.stat()).st_mode):
                    yield Entry(path, status)
                else:
                    skipped["special"] += 1
            except OSError:
                skipped["unreadable"] += 1
        pending += reversed(subfolders)
