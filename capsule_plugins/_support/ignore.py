"""Walk a tree as git would see it, without being caught in a loop of links."""

import os
import re
import stat
import subprocess
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import re2
from pathspec import GitIgnoreSpec

from capsule_plugins._support.roots import repository_root

IGNORE_FILES = (".gitignore", ".ignore", ".capsuleignore")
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


class _Rules:
    """One ignore file, whose patterns are relative to a folder at or above the path in question."""

    def __init__(self, file: Path, *, below: str = "", above: str = "") -> None:
        self._skip, self._above = len(below), above
        self._ignores: list[bool] = []
        options = re2.Options()
        options.log_errors = False
        self._patterns = re2.Set.SearchSet(options)
        for line in _lines_of(file):
            try:
                for pattern in GitIgnoreSpec.from_lines([line], backend="simple").patterns:
                    if pattern.regex is not None:
                        self._patterns.Add(_entry_itself(pattern.regex.pattern, line))
                        self._ignores.append(bool(pattern.include))
            except (ValueError, re.error, re2.error):
                continue  # As in git, a malformed pattern matches nothing.
        self._patterns.Compile()

    def __bool__(self) -> bool:
        return bool(self._ignores)

    def verdict(self, path: str) -> bool | None:
        matches = self._patterns.Match((self._above + path[self._skip :]).encode(errors="replace"))
        return self._ignores[max(matches)] if matches else None


def _entry_itself(regex: str, line: str) -> str:
    """pathspec also matches what lies under a match, so that `!docs/` would bring back `docs/x.log`."""
    if line.rstrip().endswith("/**/") and regex != "(?P<ps_d>/)":
        return regex.replace("(?P<ps_d>/)", "/.+/$")
    return regex + "." if regex.endswith("/") else regex.replace("(?P<ps_d>/)", "/$")


def _lines_of(file: Path) -> list[str]:
    try:
        if not file.is_file():
            return []
        with file.open(encoding="utf-8-sig", errors="replace") as stream:
            return stream.read(_LARGEST_IGNORE_FILE).split("\n")
    except OSError:
        return []


def _is_ignored(path: str, rules: list[_Rules]) -> bool:
    for each in reversed(rules):
        if (verdict := each.verdict(path)) is not None:
            return verdict
    return False


def _git_answer(top: Path, *args: str) -> str:
    try:
        done = subprocess.run(
            ["git", "-C", top, *args], capture_output=True, stdin=subprocess.DEVNULL, timeout=10, check=False
        )
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return os.fsdecode(done.stdout).strip()


def _inherited_rules(root: Path) -> list[_Rules]:
    """The rules that the repository around *root* brings: the user's, its own, and its upper folders'."""
    top = repository_root(root)
    if top is None:
        return []
    configuration = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    users = _git_answer(top, "config", "--path", "core.excludesFile") or configuration / "git/ignore"
    own = ".git/info/exclude"
    if not (top / ".git").is_dir():
        own = _git_answer(top, "rev-parse", "--git-path", "info/exclude") or own
    files = [(top / users, top), (top / own, top)]
    files += [
        (folder / name, folder)
        for folder in reversed(root.parents)
        if folder.is_relative_to(top)
        for name in IGNORE_FILES
    ]
    rules = [
        _Rules(file, above="".join(f"{part}/" for part in root.relative_to(folder).parts)) for file, folder in files
    ]
    return [each for each in rules if each]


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
    virtual environments and tagged caches, and the ignore files hold. The root itself is never ignored.
    *max_depth* 0 gives the root's own files. Followed links may lead out of *root*: the caller confines them.
    What is passed over is counted in *skipped*, under `ignored`, `link`, `link loop`, `too deep`,
    `special` (pipes, sockets, devices) or `unreadable`. A folder counts once.
    """
    skipped = Counter() if skipped is None else skipped
    root = root.resolve()
    entered: set[tuple[int, int]] = set()
    pending = [("", _inherited_rules(root) if respect_ignore else [])]
    while pending:
        prefix, rules = pending.pop()
        folder = f"{root}/{prefix}"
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
            for name in IGNORE_FILES:
                if name in children and (found := _Rules(Path(folder, name), below=prefix)):
                    rules = [*rules, found]
        subfolders = []
        for name in sorted(children.keys() - _NEVER_ENTERED):
            child, path = children[name], prefix + name
            try:
                if not follow_symlinks and child.is_symlink():
                    skipped["link"] += 1
                elif child.is_dir():
                    if (respect_ignore and name in _INSTALLED) or _is_ignored(f"{path}/", rules):
                        skipped["ignored"] += 1
                    elif max_depth is not None and prefix.count("/") >= max_depth:
                        skipped["too deep"] += 1
                    else:
                        subfolders.append((f"{path}/", rules))
                elif rules and _is_ignored(path, rules):
                    skipped["ignored"] += 1
                elif stat.S_ISREG((status := child.stat()).st_mode):
                    yield Entry(path, status)
                else:
                    skipped["special"] += 1
            except OSError:
                skipped["unreadable"] += 1
        pending += reversed(subfolders)
