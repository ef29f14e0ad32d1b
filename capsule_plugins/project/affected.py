"""Which code uses a target, and which tests a change to it can break."""

import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from capsule_plugins.project.chunks import NO_SYMBOL, split_name
from capsule_plugins.project.index import Index
from capsule_plugins.project.language import Symbol
from capsule_plugins.project.project import Project
from capsule_plugins.project.roles import Role
from capsule_plugins.project.segment import Integers
from capsule_plugins.project.targets import Target
from capsule_plugins.project.words import code_words_of, spellings

_CALLED_UNNAMED = re.compile(r"__\w+__|constructor|default|main")
_RENAMING = re.compile(r"\b(\w+) as (\w+)")
_MOST_CHUNKS_READ = 500
_INLINE_TESTS = ("tests.", "test.")


class Affected(NamedTuple):
    uses: list[int]
    """The chunks that spell a target's name, in files that can reach it."""
    tests: list[int]
    """Test files from which a chain of names leads to a target, the shortest chains first."""
    possible_tests: list[int]
    """The other test files that import it, at any remove."""


def affected(project: Project, targets: Sequence[Target]) -> Affected:
    index = project.index
    files = sorted({target.file for target in targets})
    distance = _distances(index, files)
    rows = [row for file, symbol in targets for row in (index.symbols_in(file) if symbol is None else [symbol])]

    def users(names: Iterable[str]) -> Integers:
        chunks = np.unique(index.find("spelling", spellings(names))[1])
        return chunks[distance[index.file_of[chunks]] >= 0]

    is_test = index.roles == Role.TEST
    steps = dict.fromkeys([file for file in files if is_test[file]], 0)
    known: set[str] = set()
    names = {name for row in rows for name in _names_for(index, row, is_target=True)}
    step = 0
    while names := names - known:
        known |= names
        chunks, spelled, names, step = users(names), {name.encode() for name in names}, set(), step + 1
        for chunk, (file, first, last, row) in zip(chunks.tolist(), index.chunks[chunks].tolist(), strict=True):
            if is_test[file] or (row != NO_SYMBOL and index.names[row].startswith(_INLINE_TESTS)):
                steps.setdefault(file, step)
            if not is_test[file] or index.graph.is_imported[file]:
                for user in _symbols_using(project, chunk, spelled, carefully=len(chunks) <= _MOST_CHUNKS_READ):
                    names.update(_names_for(index, user, is_target=False))
                if row == NO_SYMBOL and len(chunks) <= _MOST_CHUNKS_READ:
                    renamed = _RENAMING.findall(project.text(file, first, last))
                    names.update(new for old, new in renamed if old in known)
    for file, symbol in targets:
        if symbol is None:  # A whole file's change reaches whatever imports it, named or not.
            for importer in index.graph.importers[index.graph.imported == file].tolist():
                if is_test[importer]:
                    steps.setdefault(importer, 1)

    stems = {posixpath.basename(index.paths[file]).partition(".")[0].strip("_").lower() for file in files}

    def nearest_first(file: int) -> tuple[int, bool, int, str]:
        path = index.paths[file]
        return steps.get(file, 0), not any(stem in path.lower() for stem in stems), distance[file], path

    others = set(np.flatnonzero(is_test & (distance >= 0)).tolist()) - steps.keys()
    own_names = {_searchable(index, row) for row in rows}
    return Affected(users(own_names).tolist(), sorted(steps, key=nearest_first), sorted(others, key=nearest_first))


def _searchable(index: Index, row: int) -> str:
    """The name by which other code spells a symbol. A constructor or an operator goes by its class's."""
    owner, name = split_name(index.symbol(row))
    return owner.rpartition(".")[2] if owner and _CALLED_UNNAMED.fullmatch(name) else name


def _names_for(index: Index, row: int, *, is_target: bool) -> Iterator[str]:
    """Whoever has an instance may call any method, also through a base class that never names it."""
    owner, name = split_name(index.symbol(row))
    if owner:
        yield owner.rpartition(".")[2]
    if name == "default":
        yield posixpath.basename(index.paths[index.symbols["file"][row]]).partition(".")[0]
    if not _CALLED_UNNAMED.fullmatch(name) and (is_target or not owner):
        yield name


def _symbols_using(project: Project, chunk: int, names: set[bytes], *, carefully: bool) -> list[int]:
    """Give the symbols in a chunk that use one of *names*. Read *carefully*, a mention in a comment is no use."""
    index = project.index
    file, first, last, row = index.chunks[chunk].item()
    # Short assignments, such as aliases and instances, share their chunk with other top-level lines.
    rows = (
        [row] if row != NO_SYMBOL else [n for n in index.symbols_in(file) if first <= index.symbols["first"][n] <= last]
    )
    if not carefully or not (lines := project.lines(file)):
        return rows

    def uses(symbol: Symbol) -> bool:
        text = b"\n".join(lines[max(first, symbol.first) - 1 : min(last, symbol.last)])
        return not names.isdisjoint(code_words_of(text))

    return [row for row in rows if uses(index.symbol(row))]


def _distances(index: Index, files: list[int]) -> Integers:
    """As the graph's distances to importers, with the uses that need no import."""
    by_folder: dict[str, list[int]] = {}
    for path, row in index.row_of.items():
        by_folder.setdefault(path.rpartition("/")[0], []).append(row)
    distance, added, seen = np.full(len(index.paths), -1), set(files), set[tuple[str, bool]]()
    while added:
        more = index.graph.distances(added, to_importers=True)
        new = np.flatnonzero((more >= 0) & (distance < 0))
        distance[new] = more[new] + distance.max() + 1
        added = set()
        for path in (index.paths[file] for file in new):
            folder, _, name = path.rpartition("/")
            language = index.languages.of(path)
            # Python runs these two for everything under their folder.
            is_above = name in ("conftest.py", "__init__.py")
            if (is_above or (language and language.folder_is_package)) and (folder, is_above) not in seen:
                seen.add((folder, is_above))
                below = [each for each in by_folder if is_above and f"{each}/".startswith(f"{folder}/".lstrip("/"))]
                added.update(row for each in below or [folder] for row in by_folder[each] if distance[row] < 0)
    return distance
