"""Work out which files and symbols a `target` means."""

import difflib
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from capsule_core import PayloadError
from capsule_plugins.project.impact.names import SIGILS
from capsule_plugins.project.index.chunks import NO_SYMBOL
from capsule_plugins.project.index.roles import Role
from capsule_plugins.project.index.words import spellings, words_of
from capsule_plugins.project.project import Project

_MOST_TARGETS = 64
_LONGEST_TARGET = 4096
_SCOPE = re.compile(rb"(?:namespace|package) +([\w:.]+)")
_PLACE = re.compile(r"(.+?)(?:(?:::?|#)L?(\d{1,9})(?:[-:]\d+)?|(?:::?|#)([^/\\]+))")


class Target(NamedTuple):
    """A file, or one symbol in it, by its row in the index."""

    file: int
    symbol: int | None = None


def targets_of(project: Project, text: str) -> list[Target]:
    """Resolve *text* to files and symbols. Raises `PayloadError` if any part of it names nothing."""
    text = text.strip()
    if found := _one(project, text):
        return found
    parts = [part.strip() for part in re.split(r"[,\n]", text) if part.strip()] or [text]
    if len(parts) > _MOST_TARGETS:
        raise PayloadError(f"target has {len(parts)} parts. Give at most {_MOST_TARGETS}, or name their folder.")
    for part in parts:
        if not (more := _one(project, part)):
            raise PayloadError(_unknown(project, part))
        found += more
    return list(dict.fromkeys(found))


def spelling_any(project: Project, names: Iterable[str]) -> list[Target]:
    """Give the symbols, or failing those the files, whose code spells one of *names*."""
    index = project.index
    chunks = index.chunks[index.find("spelling", spellings(sorted(name.strip(SIGILS) for name in names)))[1]]
    found = (Target(file, None if row == NO_SYMBOL else row) for file, _, _, row in chunks.tolist())
    return [each for each in dict.fromkeys(found) if project.visible(index.paths[each.file])]


def _one(project: Project, text: str) -> list[Target]:
    index = project.index
    if len(text) > _LONGEST_TARGET:
        return []
    if files := _files(project, text):
        return [Target(file) for file in files]
    if (place := _PLACE.fullmatch(text)) and (files := _files(project, place[1])):
        if place[3]:
            return _symbols(project, place[3], files)
        return [_at_line(project, file, int(place[2])) for file in files]
    path, _, title = text.partition(":")
    if title and (files := _files(project, path)):
        return _symbols(project, title, files)
    found = _symbols(project, text, None)
    # A test's or an example's namesake is seldom what is meant.
    found = [each for each in found if index.roles[each.file] == Role.SOURCE] or found
    module = text.replace(".", "/")
    return found or [Target(file) for end in (".py", "/__init__.py") for file in _files(project, module + end)]


def _files(project: Project, text: str) -> list[int]:
    """Match a path, a folder, or failing those the end of a path, or any of them in another case."""
    path = os.path.normpath(text.replace("\\", "/")).replace("\\", "/")
    if Path(path).is_absolute() and "\0" not in path:
        path = Path(os.path.realpath(path)).as_posix().removeprefix(f"{project.root.as_posix()}/")
    row_of = project.index.row_of

    def attempts() -> Iterator[list[str]]:
        for spell in (str, str.lower):
            wanted = spell(path)
            yield [each for each in row_of if spell(each) == wanted]
            if "/" in text or "\\" in text or not project.index.defined_as(text):
                yield [each for each in row_of if spell(each).startswith(f"{wanted}/")]
            yield [each for each in row_of if spell(each).endswith(f"/{wanted}")]

    visible = (sorted(filter(project.visible, found)) for found in attempts())
    return [row_of[each] for each in next(filter(None, visible), [])]


def _symbols(project: Project, text: str, files: list[int] | None) -> list[Target]:
    index, name = project.index, re.sub(r"::|(?<=\w)#", ".", text).removesuffix("()")
    rows = dict.fromkeys(index.defined_as(name.rpartition(".")[2]) + index.defined_as(name))
    namesakes = [Target(int(index.symbols["file"][row]), row) for row in rows]
    namesakes = [
        each for each in namesakes if (not files or each.file in files) and project.visible(index.paths[each.file])
    ]
    for spell in (str, str.lower):
        if found := [
            each for each in namesakes if spell(f".{index.names[each.symbol or 0]}").endswith(spell(f".{name}"))
        ]:
            found = [each for each in found if files and index.names[each.symbol or 0] == name] or found
            return sorted(found, key=lambda each: (index.paths[each.file], each.symbol))
    if found := [each for each in namesakes if _is_qualified_as(project, each, name)]:
        return found
    # A shell takes a bare `#name` for a comment, so a private name may come without its sign.
    owner, dot, own = name.rpartition(".")
    private = _symbols(project, f"{owner}{dot}#{own}", files) if index.defined_as(f"#{own}") else []
    return private or _titled(project, text, files)


def _titled(project: Project, title: str, files: list[int] | None) -> list[Target]:
    index = project.index
    found = [Target(int(index.symbols["file"][row]), row) for row in index.titled(title)]
    return [each for each in found if (not files or each.file in files) and project.visible(index.paths[each.file])]


def _is_qualified_as(project: Project, target: Target, name: str) -> bool:
    """Modules, packages and namespaces are not in a symbol's name, but in its file's path or text."""
    own = f".{project.index.names[target.symbol or 0]}"
    if not name.endswith(own) or not (source := project.source(target.file)):
        return False
    path = f"{project.root.name}/{project.index.paths[target.file]}".replace("-", "_")
    around = {b"crate", *words_of(path.encode(errors="replace")), *words_of(b" ".join(_SCOPE.findall(source.text)))}
    return around.issuperset(words_of(name.removesuffix(own).encode(errors="replace")))


def _at_line(project: Project, file: int, line: int) -> Target:
    index = project.index
    if (count := len(project.lines(file))) and not 1 <= line <= count:
        raise PayloadError(f"{index.paths[file]} has {count} lines, so there is no line {line}.")
    around = [row for row in index.symbols_in(file) if (symbol := index.symbol(row)).top <= line <= symbol.last]
    return Target(file, around[-1] if around else None)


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
