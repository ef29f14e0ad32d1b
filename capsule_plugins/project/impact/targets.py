"""Find the files and symbols that a `target` means in the index."""

import difflib
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from capsule_core import PayloadError
from capsule_plugins.project.impact.names import SIGILS
from capsule_plugins.project.index.chunks import NO_SYMBOL
from capsule_plugins.project.index.words import spellings
from capsule_plugins.project.lookup.places import UnknownTargetError, places_of
from capsule_plugins.project.lookup.tree import Tree
from capsule_plugins.project.project import Project

_MOST_TARGETS = 64
_LONGEST_TARGET = 4096


class Target(NamedTuple):
    """A file, or one symbol in it, by its row in the index."""

    file: int
    symbol: int | None = None


def targets_of(project: Project, text: str) -> list[Target]:
    """Resolve *text* to files and symbols. Raises `PayloadError` if any part of it names nothing."""
    tree, text = Tree(project.engine, project.caller, str(project.root)), text.strip()
    parts = [part.strip() for part in re.split(r"[,\n]", text) if part.strip()] or [text]
    found: list[Target] = []
    # A path or a test's title can hold commas.
    if len(parts) > 1 and (whole := _one(project, tree, text)):
        return whole
    if len(parts) > _MOST_TARGETS:
        raise PayloadError(f"target has {len(parts)} parts. Give at most {_MOST_TARGETS}, or name their folder.")
    for part in parts:
        if not (more := _one(project, tree, part)):
            raise PayloadError(_unknown(project, part))
        found += more
    return list(dict.fromkeys(found))


def spelling_any(project: Project, names: Iterable[str]) -> list[Target]:
    """Give the symbols, or failing those the files, whose code spells one of *names*."""
    index = project.index
    chunks = index.chunks[index.find("spelling", spellings(sorted(name.strip(SIGILS) for name in names)))[1]]
    found = (Target(file, None if row == NO_SYMBOL else row) for file, _, _, row in chunks.tolist())
    return [each for each in dict.fromkeys(found) if project.visible(index.paths[each.file])]


def _one(project: Project, tree: Tree, text: str) -> list[Target]:
    """Give the rows of what `read` would show for *text*, as far as it is indexed."""
    index = project.index
    try:
        found = places_of(tree, text) if len(text) <= _LONGEST_TARGET and text.isprintable() else []
    except UnknownTargetError:
        return []
    if isinstance(found, Path):
        paths = sorted(tree.visible(tree.files_in(found)))
        return [Target(index.row_of[path]) for path in paths if path in index.row_of]
    targets = []
    for place in sorted(found, key=lambda each: each.file.path):
        if (file := index.row_of.get(place.file.path)) is not None:
            symbol = place.symbol or place.file.symbol_at(place.line)
            targets.append(
                Target(file, next((row for row in index.symbols_in(file) if index.symbol(row) == symbol), None))
            )
    return targets


def _unknown(project: Project, text: str) -> str:
    index, record = project.index, project.index.contents.records.get(text)
    if record and not record.segment and record.note != "secret" and project.visible(text):
        return f"{text} is not indexed: it is {record.note}. Use the file action to read it."
    word = re.split(r":|(?<=\w)#", text)[-1].rpartition("/")[2][:80]
    files = dict(zip(index.names, index.symbols["file"].tolist(), strict=True))
    files |= {path.rpartition("/")[2]: row for path, row in index.row_of.items()}
    alike = [name for name in files if name[:2].lower() == word[:2].lower() and index.live[files[name]]]
    close = [name for name in difflib.get_close_matches(word, alike) if project.visible(index.paths[files[name]])]
    way_out = f"Close to it: {', '.join(close)}." if close else "Find its name with operation query."
    if spelling_any(project, [word]):
        way_out = f"Code spells it, perhaps as a field or a variable: `capsule uses` gives those lines. {way_out}"
    return f"No indexed file or symbol in {project.root} is called {text[:200]!r}. {way_out}"
