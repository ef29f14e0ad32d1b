"""The `read` action: symbols, files and ranges, verbatim."""

import shlex
from pathlib import Path

from capsule_core import Caller, Engine, PayloadError, Result
from capsule_plugins.kit.formatting import first_few, truncated
from capsule_plugins.project.lookup import outline
from capsule_plugins.project.lookup.payloads import Read, words
from capsule_plugins.project.lookup.places import Place, UnknownTargetError, own_name, places_of, split_target
from capsule_plugins.project.lookup.references import Meaning, lines_that_spell
from capsule_plugins.project.lookup.tree import Tree
from capsule_plugins.project.lookup.uses import sections

_MOST_FILES = 6
"""A name that more files define is too common for all its bodies to be wanted."""
_ASIDE_CHARS = 3000
_LARGEST_GAP = 2


def read(payload: Read, engine: Engine, caller: Caller) -> Result:
    """Give each target whole, as far as the room goes. One that cannot be found costs the others nothing."""
    tree, targets = Tree(engine, caller), words(payload.targets)
    room = min(payload.max_chars, caller.host.max_chars or payload.max_chars)
    aside = min(_ASIDE_CHARS, room // len(targets))
    places, notes, failures = list[Place](), list[str](), 0
    for target in targets:
        try:
            found = places_of(tree, target)
        except PayloadError as error:
            failures += 1
            notes.append(f"{error}\n{_instead(tree, target, aside) if isinstance(error, UnknownTargetError) else ''}")
            continue
        if isinstance(found, Path):
            notes.append(outline.of_folder(tree, found, room // len(targets) // 2))
        elif len({place.file.path for place in found}) > _MOST_FILES:
            notes.append(f"{target} fits {len(found)} places. Add its class or path:\n{_listed(found, aside)}\n")
        else:
            places += found
    if failures == len(targets):
        raise PayloadError("".join(notes).rstrip())
    runs = _joined(places)
    shown = _within([place for place, _ in runs], [names for _, names in runs], room - sum(map(len, notes)))
    parts = zip(runs, shown, strict=True)
    spans = [[place.file.path, place.first, last] for (place, _), (_, last) in parts if last >= place.first]
    text = "".join([*(text for text, _ in shown), *notes])
    return Result(text, data={"spans": spans})


def _instead(tree: Tree, target: str, room: int) -> str:
    """Give the lines that spell a name which is no symbol, such as a field's or a local function's."""
    path, name = split_target(tree, target)
    word, found = own_name(name or target), tree.locate(path) if path else None
    if not word.lstrip("#$").isidentifier() or "/" in (name or target) or (path and not found):
        return ""
    paths = tree.files_in(found) if found else None
    if lines := lines_that_spell(tree, word, paths):
        return sections(lines, {Meaning.UNRESOLVED: f"Lines that spell {word}:\n"}, room)
    similar = tree.words_like(word, paths)
    return f"Similar: {first_few(similar, 12)}.\n" if similar else ""


def _listed(places: list[Place], room: int) -> str:
    lines = [f"{file.path}:{first}-{last} {symbol.name if symbol else ''}" for file, first, last, symbol, _ in places]
    return truncated("\n".join(lines), room)


def _joined(places: list[Place]) -> list[tuple[Place, list[str]]]:
    """Put a file's places in order and join those that touch. Each run comes with the names of its symbols."""
    order = {path: at for at, path in enumerate(dict.fromkeys(place.file.path for place in places))}
    runs: list[tuple[Place, list[str]]] = []
    for place in sorted(places, key=lambda each: (order[each.file.path], each.first, -each.last)):
        names = [place.symbol.name] if place.symbol else []
        if (
            runs
            and (before := runs[-1][0]).file.path == place.file.path
            and place.first <= before.last + 1 + _LARGEST_GAP
        ):
            runs[-1] = before._replace(last=max(before.last, place.last)), list(dict.fromkeys(runs[-1][1] + names))
        else:
            runs.append((place, names))
    return runs


def _within(places: list[Place], names: list[list[str]], room: int) -> list[tuple[str, int]]:
    """Give each place's text and its last line shown. What the short ones leave of their share goes to the long."""
    shown = [(_text(place, place.last, own), place.last) for place, own in zip(places, names, strict=True)]
    for done, at in enumerate(sorted(range(len(places)), key=lambda at: len(shown[at][0]))):
        if len(shown[at][0]) > (share := room // (len(places) - done)):
            shown[at] = _start_of(places[at], names[at], share)
        room -= len(shown[at][0])
    return shown


def _text(place: Place, last: int, names: list[str]) -> str:
    file = place.file
    if not file.lines:
        return f"== {file.path} (empty)\n"
    heading = f"== {file.path}:{place.first}-{last} {first_few(names, 4)}".rstrip()
    if file.undecoded:
        heading += " (not valid UTF-8: \ufffd stands for a byte)"
    return "\n".join([heading, *file.lines[place.first - 1 : last], ""])


def _start_of(place: Place, names: list[str], room: int) -> tuple[str, int]:
    """Give the first lines of a place, and say how to get the rest and what that defines."""
    file, last, used = place.file, place.first - 1, len(_text(place, place.first - 1, names))
    defines = len(", ".join(outline.names_in(place, with_members=True)))
    while last < place.last and (used := used + len(file.lines[last]) + 1) <= room - min(defines, room // 3) - 150:
        last += 1
    if (cut := file.symbol_at(last + 1)) and cut.kind in ("function", "test") and cut.top > (place.first + last) // 2:
        last = cut.top - 1
    rest = place._replace(first=last + 1)
    listed = (", ".join(outline.names_in(rest, with_members=members)) for members in (True, False))
    defined = next((each for each in listed if len(each) <= room // 3), "")
    way = f"capsule read {shlex.quote(f'{file.path}:{rest.first}-{rest.last}')}"
    if last < place.first:
        way += f" --max-chars {min(len(_text(rest, rest.last, names)), 1_000_000)}"
    marker = f"[not shown: {way}{f'; it defines {defined}' if defined else ''}]\n"
    return (_text(place, last, names) if last >= place.first else "") + marker, last
