"""Find every line that spells a name, and tell from imports and receivers which definition it means.

There are no types to go by, so a line is resolved only on plain evidence.
"""

import enum
import itertools
import posixpath
import re
from collections.abc import Iterator
from typing import NamedTuple

from tree_sitter import Node

from capsule_plugins.project.languages.syntax import parse
from capsule_plugins.project.lookup.places import Place, own_name
from capsule_plugins.project.lookup.tree import File, Tree, whole_word

_RECEIVER = re.compile(r"([\w$]*)[)\]>!]*\s*(?:\?\.|(?<!\.)\.|->|::)\s*\Z")
_SELF = ("self", "this", "cls", "Self")
_BINDS_ITS_OWN = re.compile("keyword_argument|parameter")
_LOOK_BACK = 200


class Meaning(enum.Enum):
    DEFINITION = enum.auto()
    USE = enum.auto()
    """Of one of the definitions that were asked about."""
    UNRESOLVED = enum.auto()
    NAMESAKE = enum.auto()
    """Defines or uses another symbol of that name."""
    MENTION = enum.auto()
    """In a comment, a string or a document."""


class Line(NamedTuple):
    file: File
    number: int
    column: int
    meaning: Meaning


def lines_that_spell(tree: Tree, word: str, paths: list[str] | None = None) -> list[Line]:
    """Give what a plain search for the whole *word* would, with no word on what a line means."""
    pattern = whole_word(word)
    return [
        Line(file, number, found.start(), Meaning.UNRESOLVED)
        for file in tree.containing(word, paths)
        for number, line in enumerate(file.text.split("\n"), 1)
        if word in line and (found := pattern.search(line))
    ]


class References:
    """What the lines that spell one name mean, given all its definitions and those that were asked about."""

    def __init__(self, tree: Tree, word: str, defined: list[Place], wanted: list[Place]) -> None:
        self._tree, self._pattern = tree, whole_word(word)
        self._defined, self._wanted = defined, set(map(_identity, wanted))
        self._spelling = [file for file in tree.containing(word) if file.is_code]
        self._imports: dict[str, set[str]] = {}
        self._providers: dict[str, set[str]] = {}

    def judge(self, lines: list[Line]) -> list[Line]:
        """Give *lines* with their meanings."""
        judged = []
        for file, group in itertools.groupby(lines, lambda line: line.file):
            meanings: dict[int, set[Meaning]] = {}
            for number, meaning in self._meanings(file):
                meanings.setdefault(number, set()).add(meaning)
            judged += [line._replace(meaning=_of_line(meanings[line.number])) for line in group]
        return judged

    def _meanings(self, file: File) -> Iterator[tuple[int, Meaning]]:
        grammar = file.language.grammar if file.language and file.is_parsable else None
        root = parse(grammar, file.source) if grammar else None
        undefined = [each for each in self._defined if each.file.path == file.path]
        number, offset, seen = 1, 0, 0
        for match in self._pattern.finditer(file.text):
            passed = file.text[seen : match.start()]
            number, offset, seen = number + passed.count("\n"), offset + len(passed.encode()), match.start()
            token = root.descendant_for_byte_range(offset, offset + len(match[0].encode())) if root else None
            receiver = _RECEIVER.search(file.text, max(seen - _LOOK_BACK, 0), seen)
            if not file.is_code or (token and re.search("comment|string|text", token.type)):
                yield number, Meaning.MENTION
            elif own := next((each for each in undefined if _is_named_at(each, number)), None):
                undefined.remove(own)
                yield number, Meaning.DEFINITION if _identity(own) in self._wanted else Meaning.NAMESAKE
            else:
                meant = {_identity(each) for each in self._candidates(file, number, token, receiver)}
                if meant and meant <= self._wanted:
                    yield number, Meaning.USE
                else:
                    yield number, Meaning.NAMESAKE if meant and meant.isdisjoint(self._wanted) else Meaning.UNRESOLVED

    def _candidates(self, file: File, number: int, token: Node | None, receiver: re.Match[str] | None) -> list[Place]:
        """Give the definitions that the name at one place can be shown to mean."""
        inside = f"{symbol.name}." if (symbol := file.symbol_at(number)) else ""
        members = [each for each in self._defined if _owner(each)]
        free = [each for each in self._defined if not _owner(each)]
        if receiver is None:
            if token and not _is_free_name(token):
                return []
            at_home = [each for each in free if each.file.path == file.path]
            return at_home or [each for each in free if self._reaches(file, each.file)]
        if receiver[1] in _SELF or (token and token.type.startswith("private")):
            return [each for each in members if inside.startswith(f"{_owner(each)}.") and self._near(file, each.file)]
        if receiver[1] != receiver[0].rstrip(" \t\n.:"):
            return []  # The result of a call or of an index.
        return [each for each in members if own_name(_owner(each)) == receiver[1]] or [
            each for each in free if self._reaches(file, each.file, by=receiver[1])
        ]

    def _near(self, file: File, home: File) -> bool:
        """Say whether the two are one file, or of one package."""
        shared = bool(file.language and file.language is home.language and file.language.folder_is_package)
        return file.path == home.path or (shared and posixpath.dirname(file.path) == posixpath.dirname(home.path))

    def _reaches(self, file: File, home: File, by: str = "") -> bool:
        """Say whether *file* imports *home*, or a file that passes its name on, as the module *by* if that is given."""
        if not by and self._near(file, home):
            return True
        sources = self._imports_of(file) & self._passing_on(home)
        return any(not by or by in re.findall(r"\w+", path.replace("-", "_"))[-3:-1] for path in sources)

    def _passing_on(self, home: File) -> set[str]:
        """Give *home*, its header, and the files that spell the name and import one of these."""
        if home.path not in self._providers:
            found = {home.path}
            if home.language and home.language.has_headers:
                found |= self._imports_of(home) & {each.path for each in self._spelling}
            while more := {each.path for each in self._spelling if self._imports_of(each) & found} - found:
                found |= more
            self._providers[home.path] = found
        return self._providers[home.path]

    def _imports_of(self, file: File) -> set[str]:
        if file.path not in self._imports:
            self._imports[file.path] = self._tree.imports_of(file)
        return self._imports[file.path]


def _identity(place: Place) -> tuple[str, str]:
    """Overloads, and a property's getter and setter, are one symbol."""
    return place.file.path, place.symbol.name if place.symbol else ""


def _owner(place: Place) -> str:
    return _identity(place)[1].rpartition(".")[0]


def _is_named_at(place: Place, number: int) -> bool:
    is_decorator = place.file.lines[number - 1].lstrip().startswith(("@", "#["))
    return bool(place.symbol and place.symbol.first <= number <= place.last and not is_decorator)


def _is_free_name(token: Node) -> bool:
    """Say whether a token refers to something in scope, unlike a key, a field or a parameter's name."""
    parent = token.parent
    if token.type not in ("identifier", "type_identifier") or parent is None:
        return False
    is_given = token in (parent.child_by_field_name("value"), parent.child_by_field_name("type"))
    return is_given or not _BINDS_ITS_OWN.search(parent.type)


def _of_line(meanings: set[Meaning]) -> Meaning:
    """A line that spells the name in two senses cannot be taken for either."""
    if meanings == {Meaning.DEFINITION, Meaning.USE}:
        return Meaning.DEFINITION
    return next(iter(meanings)) if len(meanings) == 1 else Meaning.UNRESOLVED
