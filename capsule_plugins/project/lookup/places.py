"""Work out which files, symbols and lines a target means."""

import difflib
import fnmatch
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from capsule_core import PayloadError
from capsule_plugins.project.index.roles import Role
from capsule_plugins.project.language import TITLE_SEPARATOR, TITLED, Symbol
from capsule_plugins.project.lookup.tree import File, Tree

_SEPARATOR = re.compile(r"::?|#")
_LINES = re.compile(r"L?(\d{1,9})(?:(-)L?(\d{0,9})|(?::\d+)?:?)")
_SED_RANGE = re.compile(r"(\d+),(\d+)p?")
_SCOPE = re.compile(r"(?:namespace|package|mod) +([\w:.]+)")
_NEARBY_LINES = 20


class UnknownTargetError(PayloadError):
    """A target names no file and no symbol."""


class Place(NamedTuple):
    """Lines of a file, and the symbol that they are."""

    file: File
    first: int
    last: int
    symbol: Symbol | None = None
    line: int = 0
    """The line by which they were asked for, if any."""

    @classmethod
    def of(cls, file: File, symbol: Symbol | None = None) -> "Place":
        return cls(file, symbol.top, symbol.last, symbol) if symbol else cls(file, 1, len(file.lines))


def places_of(tree: Tree, target: str) -> list[Place] | Path:
    """Give the places that *target* means, or the folder. Raises `PayloadError` if it means none."""
    if (found := tree.locate(target)) and found.is_dir():
        # A folder and a function often share a name, and only the folder can be written with a slash.
        return (target.isidentifier() and definitions(tree, target)) or found
    if found:
        return [Place.of(tree.named(found))]
    path, part = split_target(tree, target)
    if not path and (defined := definitions(tree, target) or _in_any_case(tree, target)):
        return [each for each in defined if each.file.role == Role.SOURCE] or defined
    if " " in target and not (path and tree.locate(path)) and (tests := _tests_titled(tree, target)):
        return tests
    files = _files_called(tree, path or target)
    if not part:
        return [Place.of(file) for file in files]
    places, errors = [], []
    for file in files:
        try:
            places += _parts_of(file, part)
        except PayloadError as error:
            errors.append(error)
    if not places:
        raise errors[0]
    return places


def split_target(tree: Tree, target: str) -> tuple[str, str]:
    """Split `PATH:PART`. The path is empty for a bare name, also for one such as `net::dial`."""
    cuts = [(target[: each.start()], target[each.end() :]) for each in _SEPARATOR.finditer(target)]
    on_disk = (cut for cut in cuts if os.path.isfile(tree.root / os.path.expanduser(cut[0])))  # noqa: PTH111, PTH113
    path_like = (cut for cut in cuts if re.search(r"[/\\]|\.\w+$", cut[0]))
    return next(on_disk, None) or next(path_like, ("", ""))


def own_name(name: str) -> str:
    """Give a symbol's name without the classes and modules around it."""
    return _dotted(name).rpartition(".")[2]


def definitions(tree: Tree, name: str) -> list[Place]:
    """Find the symbols that are called *name*, which may carry its classes, module, package or namespace."""
    if not (word := own_name(name)) or "/" in name:
        return []
    # Parsing takes the time, and most files that spell a common name do not spell its class.
    owner = own_name(_dotted(name).removesuffix(word).removesuffix(".")).lower()
    files = [
        file
        for file in tree.containing(word)
        if file.is_code and (owner in file.text.lower() or owner in _path_words(file, tree.root.name))
    ]
    return [Place.of(file, symbol) for file in files for symbol in symbols_called(file, name, tree.root.name)]


def symbols_called(file: File, name: str, root_name: str = "") -> list[Symbol]:
    """Give the symbols of a file whose full name ends in *name*."""
    dotted = _dotted(name)

    def is_called(own: str) -> bool:
        if f".{own}".endswith(f".{dotted}") or f".{own}".replace("#", "").endswith(f".{dotted}"):
            return True
        if not dotted.endswith(f".{own}"):
            return False
        # Modules, packages and namespaces are not in a symbol's name, but in its file's path or text.
        around = _path_words(file, root_name).union(re.findall(r"\w+", " ".join(_SCOPE.findall(file.text)).lower()))
        return around.issuperset(dotted.removesuffix(f".{own}").lower().split("."))

    return [each for each in file.outline.symbols if each.kind not in TITLED and is_called(each.name)]


def _in_any_case(tree: Tree, name: str) -> list[Place]:
    word, ending = own_name(name).lower(), f".{_dotted(name).lower()}"
    spellings = [each for each in tree.words_like(word) if each.lower() == word] if word.isidentifier() else []
    found = (place for each in spellings for place in definitions(tree, each))
    return [place for place in found if place.symbol and f".{place.symbol.name.lower()}".endswith(ending)]


def _path_words(file: File, root_name: str) -> set[str]:
    return set(re.findall(r"\w+", f"crate/{root_name}/{file.path}".replace("-", "_").lower()))


def _tests_titled(tree: Tree, title: str) -> list[Place]:
    files = tree.containing(title.rpartition(TITLE_SEPARATOR)[2])
    return [Place.of(file, each) for file in files for each in _titled(file, title)]


def _titled(file: File, title: str) -> list[Symbol]:
    """Give the tests with this title, with or without those of the suites around them."""
    return [each for each in file.outline.symbols if (TITLE_SEPARATOR + each.name).endswith(TITLE_SEPARATOR + title)]


def _dotted(name: str) -> str:
    return re.sub(r"::|(?<=\w)#|->", ".", name.removesuffix("()"))


def _files_called(tree: Tree, given: str) -> list[File]:
    """Find a file by its path, or else those whose paths end so, in any letter case, or as a dotted module."""
    if found := tree.locate(given):
        return [tree.named(found)]
    path, module = os.path.normpath(given.replace("\\", "/")).replace("\\", "/"), given.replace(".", "/")

    def attempts() -> Iterator[list[str]]:
        for ending in (path, f"{module}.py", f"{module}/__init__.py"):
            for spell in (str, str.lower):
                yield tree.visible([each for each in tree.paths if spell(f"/{each}").endswith(spell(f"/{ending}"))])

    if files := tree.texts(next(filter(None, attempts()), [])):
        return files
    by_name = {each.rpartition("/")[2]: each for each in reversed(tree.paths)}
    close = difflib.get_close_matches(path.rpartition("/")[2][:200], by_name, cutoff=0.75)
    what = "file" if "/" in path else "file or definition"
    raise UnknownTargetError(f"No {what} is called {given[:200]}.{_hint(tree.visible([by_name[n] for n in close]))}")


def _parts_of(file: File, part: str) -> list[Place]:
    """Give the places that follow a path: lines and names, with commas between."""
    if sed := _SED_RANGE.fullmatch(part):
        part = f"{sed[1]}-{sed[2]}"
    # A test's title can hold commas.
    if "," in part and not _symbols_like(file, part):
        return [place for each in part.split(",") if each.strip() for place in _parts_of(file, each.strip())]
    if lines := _LINES.fullmatch(part):
        return [_lines_of(file, int(lines[1]), int(lines[3] or 10**9) if lines[2] else None)]
    if symbols := _symbols_like(file, part):
        return [Place.of(file, symbol) for symbol in symbols]
    by_name = {own_name(symbol.name): symbol.name for symbol in file.outline.symbols}
    close = [by_name[name] for name in difflib.get_close_matches(own_name(part)[:200], by_name)]
    raise UnknownTargetError(f"{file.path} defines no {part[:200]}.{_hint(close)}")


def _symbols_like(file: File, name: str) -> list[Symbol]:
    symbols, pattern = file.outline.symbols, name.lower().replace("::", ".")

    def fits(symbol: Symbol) -> bool:
        return any(fnmatch.fnmatchcase(symbol.name.lower(), each + pattern) for each in ("", "*.", "* > "))

    return (
        [symbol for symbol in symbols if symbol.name == name]
        or symbols_called(file, name)
        or _titled(file, name)
        or symbols_called(file, name.partition("[")[0])  # The id of a test with parameters.
        or list(filter(fits, symbols))
    )


def _lines_of(file: File, first: int, last: int | None) -> Place:
    count = len(file.lines)
    if first > count:
        raise PayloadError(f"{file.path} has {count:,} lines, so there is no line {first}.")
    if last is not None and last < max(first, 1):
        raise PayloadError(f"In {file.path}:{first}-{last}, the last line comes before the first.")
    if last is not None:
        return Place(file, max(first, 1), min(last, count), line=first)
    if (symbol := file.symbol_at(first)) and symbol.kind not in ("class", "suite"):
        return Place.of(file, symbol)
    return Place(file, max(first - _NEARBY_LINES, 1), min(first + _NEARBY_LINES, count), line=first)


def _hint(close: list[str]) -> str:
    return f" Close to it: {', '.join(close)}." if close else ""
