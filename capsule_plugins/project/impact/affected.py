"""Which code uses a target, and which tests a change to it can break."""

import posixpath
import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from capsule_plugins.project.impact.likelihood import log_odds
from capsule_plugins.project.impact.names import CALLED_UNNAMED, INLINE_TESTS, SIGILS, own_name
from capsule_plugins.project.impact.targets import Target
from capsule_plugins.project.index.chunks import NO_SYMBOL, split_name
from capsule_plugins.project.index.roles import Role
from capsule_plugins.project.index.segment import Floats, Integers
from capsule_plugins.project.index.tables import Index
from capsule_plugins.project.index.words import code_words_of, spellings, terms_of, words_of
from capsule_plugins.project.language import TITLED, Symbol
from capsule_plugins.project.project import Project

_RENAMING = re.compile(r"\b(\w+) as (\w+)")
_SCRIPT = re.compile(r"\.[cm]?[jt]sx?$")
_DEFAULT_EXPORT = re.compile(rb"\n(?:module\.exports ?= ?|export default )(?:async )?(?:function\*? |class )?(\w*)")
_MOST_CHUNKS_READ = 500
_HEADER_DEPTH = 2
_SHARPNESS = 2.0
"""How much more a file's best test counts than the number of its good ones."""


class Tests(NamedTuple):
    """Test files, those most likely to fail first."""

    likely: list[int]
    """Those from which a chain of names leads to a target."""
    possible: list[int]
    """The others that import it, at any remove."""
    odds: Floats
    """For each chunk, the log odds that it fails, but for a constant."""


class Affected(NamedTuple):
    uses: list[int]
    """The chunks that spell a target's name, in files that can reach it."""
    unimported: list[int]
    """The files of those that need no import of it: they share its package, or a header."""
    mentions: list[int]
    """The files that spell the name and neither define it nor reach it. An import may have gone unresolved."""
    tests: Tests


class Reach(NamedTuple):
    """Where the targets are, and which files can use them."""

    files: list[int]
    rows: list[int]
    spelling: Integers
    """The chunks that spell the name of one of those symbols."""
    headers: list[int]
    distance: Integers
    """Of each file, by imports. It is -1 where none leads to a target."""


def affected(project: Project, targets: Sequence[Target]) -> Affected:
    """Find the code that uses the targets, and the tests that reach them."""
    index, reach = project.index, _reach(project.index, targets)
    uses = reach.spelling[reach.distance[index.file_of[reach.spelling]] >= 0]
    if all(symbol is not None and _is_private(index, symbol) for _, symbol in targets):
        uses = uses[[_spells_private(project, chunk, reach) for chunk in uses.tolist()]] if len(uses) else uses
    unimported = _unimported(index, reach.files, reach.headers, np.unique(index.file_of[uses]).tolist())
    mentions = _mentions(project, targets, reach.distance)
    return Affected(uses.tolist(), unimported, mentions, _tests(project, targets, reach))


def _is_private(index: Index, row: int) -> bool:
    """Say whether only its own class can use a symbol, as with JavaScript's `#name`."""
    symbol = index.symbol(row)
    return symbol.kind == "function" and split_name(symbol)[1].startswith("#")


def _spells_private(project: Project, chunk: int, reach: Reach) -> bool:
    file, first, last, _ = project.index.chunks[chunk].item()
    names = "|".join(re.escape(own_name(project.index, row)) for row in reach.rows)
    return file in reach.files and bool(re.search(rf"#\$*(?:{names})\b", project.text(file, first, last)))


def tests_for(project: Project, targets: Sequence[Target]) -> Tests:
    """Find the tests that reach the targets."""
    if not targets:
        return Tests([], [], np.zeros(len(project.index.chunks)))
    return _tests(project, targets, _reach(project.index, targets))


def _reach(index: Index, targets: Sequence[Target]) -> Reach:
    files = sorted({target.file for target in targets})
    rows = [row for file, symbol in targets for row in (index.symbols_in(file) if symbol is None else [symbol])]
    spelling = np.unique(index.find("spelling", spellings({own_name(index, row) for row in rows}))[1])
    headers = _headers(index, files, index.file_of[spelling])
    return Reach(files, rows, spelling, headers, _distances(index, files + headers))


def _tests(project: Project, targets: Sequence[Target], reach: Reach) -> Tests:
    index, is_test = project.index, project.index.roles == Role.TEST
    likely = _tests_naming(project, reach.rows, reach.distance) | {file for file in reach.files if is_test[file]}
    # A whole file's change reaches whatever imports it, named or not.
    wholes = [file for file, symbol in targets if symbol is None]
    likely.update(
        file for file in index.graph.importers[np.isin(index.graph.imported, wholes)].tolist() if is_test[file]
    )
    others = set(np.flatnonzero(is_test & (reach.distance >= 0)).tolist()) - likely
    odds = log_odds(project, targets, reach.distance >= 0).round(9)
    by_file = np.bincount(index.file_of, np.exp(_SHARPNESS * odds), len(index.paths))

    def likeliest_first(files: set[int]) -> list[int]:
        return sorted(files, key=lambda file: (-by_file[file], index.paths[file]))

    return Tests(likeliest_first(likely), likeliest_first(others), odds)


def _mentions(project: Project, targets: Sequence[Target], distance: Integers) -> list[int]:
    """List the files that spell a target's name and neither define nor reach it."""
    index = project.index
    names = {own_name(index, symbol) for _, symbol in targets if symbol is not None}
    public = {own_name(index, symbol) for _, symbol in targets if symbol is not None and not _is_private(index, symbol)}
    spelling = index.file_of[index.find("spelling", spellings(public))[1]]
    defining = index.file_of[index.find("defines", spellings(map(str.lower, names)))[1]]
    files = {*np.setdiff1d(spelling[distance[spelling] < 0], defining).tolist()}
    # Only code is indexed by spelling. Documents and data are found by stem, and then read.
    words = {name.encode(errors="replace") for name in names}
    stems = np.array([term for word in words for term in terms_of(word)[-1:]], np.uint32)
    for file in set(index.file_of[index.find("body", stems)[1]].tolist()) - {target.file for target in targets}:
        language = index.languages.of(index.paths[file])
        is_code = language and not language.is_prose
        if not is_code and (source := project.source(file)) and not words.isdisjoint(words_of(source.text)):
            files.add(file)
    return sorted(files, key=lambda file: (index.roles[file], index.paths[file]))


def _tests_naming(project: Project, rows: list[int], distance: Integers) -> set[int]:
    """Follow names outwards from the symbols in *rows*. Give each test file that is met."""
    index, is_test, met = project.index, project.index.roles == Role.TEST, set[int]()
    known: set[str] = set()
    taken_whole: set[int] = set()
    names = {name for row in rows for name in _names_for(index, row, is_target=True)}
    while (names := names - known) or rows:
        known |= names
        chunks = np.unique(index.find("spelling", spellings(names))[1])
        chunks = chunks[distance[index.file_of[chunks]] >= 0]
        spelled, names, users = {name.encode() for name in names}, set(), list[int]()
        for file in _importers_of_defaults(project, rows, taken_whole):
            if is_test[file]:
                met.add(file)
            else:
                users += index.symbols_in(file)
        for chunk, (file, first, last, row) in zip(chunks.tolist(), index.chunks[chunks].tolist(), strict=True):
            if is_test[file] or (row != NO_SYMBOL and index.names[row].startswith(INLINE_TESTS)):
                met.add(file)
            if not is_test[file] or index.graph.is_imported[file]:
                users += _symbols_using(project, chunk, spelled, carefully=len(chunks) <= _MOST_CHUNKS_READ)
                if row == NO_SYMBOL and len(chunks) <= _MOST_CHUNKS_READ:
                    renamed = _RENAMING.findall(project.text(file, first, last))
                    names.update(new for old, new in renamed if old in known)
        rows = users
        names.update(name for row in rows for name in _names_for(index, row, is_target=False))
    return met


def _importers_of_defaults(project: Project, rows: list[int], seen: set[int]) -> Iterator[int]:
    """List the files that import a default export among *rows*, under any name and at any remove.

    The files whose importers have been given are added to *seen*.
    """
    index, pending = project.index, []
    for file, name in {(int(index.symbols["file"][row]), index.names[row]) for row in rows}:
        exported = None if file in seen else _default_export(project, file)
        if exported is not None and name.partition(".")[0] in (exported, "default", "module"):
            pending.append(file)
    while pending:
        if (file := pending.pop()) not in seen:
            seen.add(file)
            importers = index.graph.importers[index.graph.imported == file].tolist()
            pending += [each for each in importers if _default_export(project, each) is not None]
            yield from importers


def _default_export(project: Project, file: int) -> str | None:
    """Give its name, which is empty if it has none."""
    source = project.source(file) if _SCRIPT.search(project.index.paths[file]) else None
    found = _DEFAULT_EXPORT.search(b"\n" + source.text) if source else None
    return found[1].decode() if found else None


def _headers(index: Index, files: list[int], spelling: Integers) -> list[int]:
    """Give the files that declare a target: its own file includes them, and they spell its name."""
    declared = [file for file in files if (language := index.languages.of(index.paths[file])) and language.has_headers]
    included = index.graph.distances(declared, to_importers=False, depth=_HEADER_DEPTH) > 0
    return sorted(set(spelling[included[spelling]].tolist()))


def _unimported(index: Index, files: list[int], headers: list[int], using: list[int]) -> list[int]:
    paths = [index.paths[file] for file in files]
    packages = {
        posixpath.dirname(path) for path in paths if (each := index.languages.of(path)) and each.folder_is_package
    }
    through_header = index.graph.distances(headers, to_importers=True) > 0
    return [
        file
        for file in using
        if file not in files and (through_header[file] or posixpath.dirname(index.paths[file]) in packages)
    ]


def _names_for(index: Index, row: int, *, is_target: bool) -> Iterator[str]:
    """List the names that lead to a symbol. Its class is one, since whoever has an instance may call any method."""
    owner, name = split_name(index.symbol(row))
    if index.symbol(row).kind in TITLED:
        return
    if owner:
        yield owner.rpartition(".")[2]
    if not CALLED_UNNAMED.fullmatch(name) and (is_target or not owner):
        yield name.strip(SIGILS)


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
    """Give each file's distance from *files* by imports, counting also the uses that need no import."""
    by_folder: dict[str, list[int]] = {}
    for path, row in index.row_of.items():
        by_folder.setdefault(path.rpartition("/")[0], []).append(row)
    folders = sorted(f"{folder}/" for folder in by_folder)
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
                # In order, the folders under `a/` end before `a0`.
                below = (
                    folders[bisect_left(folders, f"{folder}/") : bisect_left(folders, f"{folder}0")]
                    if folder
                    else folders
                )
                inside = below if is_above else [f"{folder}/"]
                added.update(row for each in inside for row in by_folder[each[:-1]] if distance[row] < 0)
    return distance
