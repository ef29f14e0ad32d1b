"""Turn the changes in the git working tree into targets."""

import codecs
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from capsule_plugins.project.impact.git import Repository, is_blob
from capsule_plugins.project.impact.targets import Target, spelling_any
from capsule_plugins.project.index.chunks import split_name
from capsule_plugins.project.index.sources import LARGEST_FILE
from capsule_plugins.project.language import TITLED, Symbol
from capsule_plugins.project.project import Project

_OUTSIDE = ""
"""Stands for the lines of a file that are in no symbol."""


class Changes(NamedTuple):
    targets: list[Target]
    users: list[Target]
    """Code that spells a name which is no symbol, such as one that the changes removed."""
    unindexed: list[str]
    """Paths of changed files that are deleted, or of a kind that is not indexed, and names of no symbol."""


def changes_in(project: Project) -> Changes:
    """Compare the working tree with the last commit: staged, unstaged and new files alike."""
    index, repository = project.index, Repository(project.root)
    blobs = {path: blob for path, blob in sorted(repository.changed().items()) if _counts(project, path, blob)}
    texts = repository.texts([blob for path, blob in blobs.items() if path in index.row_of or index.languages.of(path)])
    changes, removed = Changes([], [], []), set[str]()
    for path, blob in blobs.items():
        file, old = index.row_of.get(path), texts.get(blob, b"")
        before = _outline(project, path, old)
        if file is None:
            changes.unindexed.append(path)
        elif blob in texts and _lines(old) == project.lines(file):
            continue
        elif before:
            changes.targets.extend(_changed_symbols(project, file, _by_symbol(before, _lines(old))))
        else:
            changes.targets.append(Target(file))
        kept = {index.names[row] for row in index.symbols_in(file)} if file is not None else set()
        removed |= {split_name(each)[1] for each in before if each.name not in kept and each.kind not in TITLED}
    changes.users.extend(spelling_any(project, (name for name in removed if not index.defined_as(name))))
    return changes


def _counts(project: Project, path: str, blob: str) -> bool:
    """Say whether a file that git lists is one to name. Git also lists what was only touched."""
    record, file = project.index.contents.records.get(path), project.root / path
    if not project.visible(path) or project.engine.never_stores(path=file):
        return False
    return not is_blob(file, blob) if record else bool(blob) and not file.exists()


def _lines(text: bytes) -> list[bytes]:
    """Split a text as `Project.lines` does, so that git's conversion of line endings makes no difference."""
    return text.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n").removesuffix(b"\n").split(b"\n")


def _outline(project: Project, path: str, text: bytes) -> Sequence[Symbol]:
    """Give the symbols of a file's old text, if it is code."""
    language = project.languages.of(path)
    if not language or language.is_prose or len(text) > LARGEST_FILE:
        return []
    return project.languages.outline(path, text.removeprefix(codecs.BOM_UTF8)).symbols


def _by_symbol(symbols: Sequence[Symbol], lines: list[bytes]) -> dict[str, list[bytes]]:
    """Give each name the lines that are its own and not a member's, but for the blank ones between symbols."""
    owners: list[Symbol | None] = [None] * len(lines)
    for symbol in symbols:
        owners[symbol.top - 1 : symbol.last] = [symbol] * (symbol.last - symbol.top + 1)
    found = defaultdict(list)
    for owner, line in zip(owners, lines, strict=False):
        if line.strip() or (owner and owner.kind not in ("class", "suite")):
            found[owner.name if owner else _OUTSIDE].append(line)
    return found


def _changed_symbols(project: Project, file: int, before: dict[str, list[bytes]]) -> list[Target]:
    """Give the symbols that differ, and the whole file if anything else does, such as its imports."""
    index, rows = project.index, project.index.symbols_in(file)
    now = _by_symbol([index.symbol(row) for row in rows], project.lines(file))
    differing = {name for name in now.keys() | before.keys() if now.get(name) != before.get(name)}
    targets = [Target(file, row) for row in rows if index.names[row] in differing]
    return targets if targets and differing <= now.keys() - {_OUTSIDE} else [*targets, Target(file)]
