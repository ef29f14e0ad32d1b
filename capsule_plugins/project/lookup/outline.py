"""The `outline` action: what files define, in as much detail as there is room for."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

from capsule_core import Caller, Engine, PayloadError, Result
from capsule_plugins.kit.formatting import counted, truncated
from capsule_plugins.kit.workspace import display_path
from capsule_plugins.project.language import TITLE_SEPARATOR, TITLED, Symbol
from capsule_plugins.project.lookup.payloads import Outline, words
from capsule_plugins.project.lookup.places import Place, own_name, places_of
from capsule_plugins.project.lookup.tree import File, Tree

_LONGEST_SIGNATURE = 160
_MOST_PARSED = 400


def outline(payload: Outline, engine: Engine, caller: Caller) -> Result:
    """Outline each target in an equal share of the room. One that cannot be found costs the others nothing."""
    tree, targets = Tree(engine, caller), words(payload.targets) or ["."]
    room = min(payload.max_chars, caller.host.max_chars or payload.max_chars)
    parts, problems = [], []
    for done, target in enumerate(targets):
        share = room // (len(targets) - done)
        try:
            found = places_of(tree, target)
        except PayloadError as error:
            problems.append(f"{error}\n")
        else:
            parts.append(of_folder(tree, found, share) if isinstance(found, Path) else of_places(found, share))
            room -= len(parts[-1])
    if not parts:
        raise PayloadError("".join(problems).rstrip())
    return Result("".join(parts + problems))


def of_places(places: list[Place], room: int) -> str:
    """Outline some places in at most *room* characters."""
    return _most_detailed(places, room) or _cut([_heading(place) for place in places], room)


def of_folder(tree: Tree, folder: Path, room: int) -> str:
    """Outline a folder's files, or list them, or count those of each subfolder."""
    paths = tree.visible(tree.below(folder))
    if not paths:
        return f"{display_path(folder, tree.root)}/ has no files, or only ignored ones.\n"
    if len(paths) <= _MOST_PARSED:
        texts = {file.path: Place.of(file) for file in tree.texts(paths)}
        others = "".join(f"== {path}\n" for path in paths if path not in texts)
        if text := _most_detailed(list(texts.values()), room - len(others)):
            return text + others
    depths = range(max(path.count("/") for path in paths), -1, -1)
    top = 0 if folder == tree.root else display_path(folder, tree.root).count("/") + 1
    listings = [list(_listing(paths, depth)) for depth in depths if depth >= top]
    return _cut(next((each for each in listings if sum(map(len, each)) <= room), listings[-1]), room)


def names_in(place: Place, *, with_members: bool) -> Iterator[str]:
    """Give `NAME FIRST-LAST` for what a place defines, with a class's members in brackets after it."""
    for symbol, members in _grouped(place):
        inner = ", ".join(f"{_short_name(each, symbol)} {_span(each)}" for each in members) if with_members else ""
        yield f"{symbol.name} {_span(symbol)}{f' ({inner})' if inner else ''}"


def _most_detailed(places: list[Place], room: int) -> str:
    def names(place: Place, *, with_members: bool) -> str:
        listed = ", ".join(names_in(place, with_members=with_members))
        return listed and f"{listed}\n"

    levels: list[Callable[[Place], str]] = [
        _signatures,
        lambda place: names(place, with_members=True),
        lambda place: names(place, with_members=False),
        lambda place: "",
    ]
    texts = ("".join(_heading(place) + level(place) for place in places) for level in levels)
    return next((text for text in texts if len(text) <= room), "")


def _heading(place: Place) -> str:
    if place.first == 1 and place.last == len(place.file.lines):
        return f"== {place.file.path} ({counted(place.last, 'line')})\n"
    return f"== {place.file.path}:{place.first}-{place.last}\n"


def _grouped(place: Place) -> list[tuple[Symbol, list[Symbol]]]:
    """Give the outermost symbols that start in a place, each with those inside it."""
    groups: list[tuple[Symbol, list[Symbol]]] = []
    for symbol in place.file.outline.symbols:
        if place.first <= symbol.first <= place.last:
            if groups and groups[-1][0].first <= symbol.first and symbol.last <= groups[-1][0].last:
                groups[-1][1].append(symbol)
            else:
                groups.append((symbol, []))
    return groups


def _signatures(place: Place) -> str:
    return "".join(
        f"{'' if each is symbol else '  '}{_span(each)} {_signature(place.file, each)}\n"
        for symbol, members in _grouped(place)
        for each in (symbol, *members)
    )


def _signature(file: File, symbol: Symbol) -> str:
    """Give the line that names a symbol, with the rest of its parameters, on one line."""
    if symbol.kind in TITLED:
        return symbol.name.rpartition(TITLE_SEPARATOR)[2]
    lines, name = file.lines[symbol.first - 1 : symbol.last], own_name(symbol.name)
    naming = (at for at, line in enumerate(lines) if name in line and not line.lstrip().startswith(("@", "#[")))
    text = ""
    for line in lines[next(naming, 0) :]:
        text += line[:1000].strip() + " "
        if text.count("(") <= text.count(")") or text.endswith("{ ") or len(text) > _LONGEST_SIGNATURE:
            break
    return truncated(re.sub(r"(?<=\() |,? (?=\))|:? $| \{ $", "", text), _LONGEST_SIGNATURE)


def _span(symbol: Symbol) -> str:
    return f"{symbol.first}-{symbol.last}" if symbol.last > symbol.first else str(symbol.first)


def _short_name(member: Symbol, owner: Symbol) -> str:
    return member.name.removeprefix(owner.name + (TITLE_SEPARATOR if owner.kind in TITLED else "."))


def _listing(paths: list[str], depth: int) -> Iterator[str]:
    """Give a line for each folder down to *depth*, with its files, and a count for each subfolder below that."""
    folders: dict[str, Counter[str]] = {}
    for path in paths:
        *above, name = path.split("/")
        entry = name if len(above) <= depth else f"{above[depth]}/"
        folders.setdefault("/".join(above[:depth]) or ".", Counter())[entry] += 1
    for folder, entries in folders.items():
        yield f"== {folder}/\n"
        yield from (
            f"{name} ({counted(n, 'file')})\n" if name[-1] == "/" else f"{name}\n" for name, n in entries.items()
        )


def _cut(lines: list[str], room: int) -> str:
    if sum(map(len, lines)) <= room:
        return "".join(lines)
    kept = 0
    while (room := room - len(lines[kept])) > len("[1,000,000 more lines; outline a part]\n"):
        kept += 1
    return f"{''.join(lines[:kept])}[{counted(len(lines) - kept, 'more line')}; outline a part]\n"
