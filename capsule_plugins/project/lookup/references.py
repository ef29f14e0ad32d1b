"""Find every line that spells a name, and tell from imports and receivers which definition it means.

There are no types to go by, so a line is resolved only on plain evidence.
"""

import enum
import functools
import itertools
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from tree_sitter import Node

from capsule_plugins.project.index.roles import Role
from capsule_plugins.project.language import TITLED, Symbol
from capsule_plugins.project.languages.syntax import parse
from capsule_plugins.project.lookup import tokens
from capsule_plugins.project.lookup.places import Place, own_name
from capsule_plugins.project.lookup.tree import File, Tree, whole_word

_RECEIVER = re.compile(r"([\w$]*)[)\]>!]*\s*(?:\?\.|(?<!\.)\.|->|::)\s*\Z")
_SELF = ("self", "this", "cls", "Self")
_SETTING = re.compile(r"""["']?[ \t]*[:=]""")
_PLACEHOLDER = re.compile(r"(?<!\{)\{\w+[:}]")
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
    OTHER = enum.auto()
    """Names a module or a file, or is part of a name with `$`."""


class Line(NamedTuple):
    file: File
    number: int
    column: int
    meaning: Meaning
    may_be_foreign: bool = False
    """Something outside the project may have chosen the name, as with a key or a library's method."""
    has_receiver: bool = False
    is_key: bool = False
    is_local: bool = False
    """The function around it binds the name before it uses it."""


class _Spelling(NamedTuple):
    match: re.Match[str]
    number: int
    column: int
    token: Node | None
    symbol: Symbol | None


def lines_that_spell(tree: Tree, word: str, paths: list[str] | None = None) -> list[Line]:
    """Give what a plain search for the whole *word* would, with no word on what a line means.

    A confined caller gets no withheld line, or it could guess a secret piece by piece.
    """
    pattern = whole_word(word)
    return [
        Line(file, number, found.start(), Meaning.UNRESOLVED)
        for file in tree.containing(word, paths)
        for number, line in enumerate(file.text.split("\n"), 1)
        if word in line and (found := pattern.search(line))
        if not tree.caller.confined or line == file.lines[number - 1]
    ]


class References:
    """What the lines that spell one name mean, given all its definitions and those that were asked about."""

    def __init__(self, tree: Tree, word: str, defined: list[Place], wanted: list[Place]) -> None:
        self._tree, self._pattern = tree, whole_word(word)
        self._word, self._wanted = word, set(map(_identity, wanted))
        self._defined: dict[str, list[Place]] = defaultdict(list)
        self._qualified: dict[str, list[Place]] = defaultdict(list)
        for each in defined:
            self._defined[each.file.path].append(each)
            self._qualified[_qualifier(each)].append(each)
        self._free = list({_identity(each): each for each in defined if not _owner(each)}.values())
        self._is_function = all(each.symbol and each.symbol.kind == "function" for each in wanted)
        self._is_method = bool(wanted) and self._is_function and all(map(_owner, wanted))
        self._homes = {_module_of(each.file.path) for each in wanted}
        self._spelling = [file for file in tree.containing(word) if file.is_code]
        self._imports: dict[str, set[str]] = {}
        self._providers: dict[str, set[str]] = {}

    def judge(self, lines: list[Line]) -> list[Line]:
        """Give *lines* with their meanings."""
        groups = itertools.groupby(self.spellings(lines), lambda each: (each.file, each.number))
        return [_of_line(list(group)) for _, group in groups]

    def spellings(self, lines: list[Line]) -> list[Line]:
        """Give each of *lines* as often as it spells the name, with the column and the meaning there."""
        found = []
        for file, group in itertools.groupby(lines, lambda line: line.file):
            numbers = {line.number for line in group}
            found += [each for each in self._judged(file) if each.number in numbers]
        return found

    def _spellings(self, file: File) -> Iterator[_Spelling]:
        grammar = file.language.grammar if file.language and file.is_parsable else None
        root = parse(grammar, file.source) if grammar else None
        number, start, offset, seen = 1, 0, 0, 0
        for match in self._pattern.finditer(file.text):
            passed = file.text[seen : match.start()]
            start = seen + passed.rindex("\n") + 1 if "\n" in passed else start
            number, offset, seen = number + passed.count("\n"), offset + len(passed.encode()), match.start()
            token = root.descendant_for_byte_range(offset, offset + len(match[0].encode())) if root else None
            yield _Spelling(match, number, seen - start, token, file.symbol_at(number))

    def _judged(self, file: File) -> Iterator[Line]:
        spellings = list(self._spellings(file))
        names = [each for each in spellings if each.token and not tokens.is_text(each.token)]
        definitions = self._definitions(file, names)
        local, shared, imported = set[Symbol | None](), set[Symbol | None](), set[Meaning]()
        for each in names:
            if not (token := each.token) or each in definitions or self._is_other(file, each):
                continue
            if statement := tokens.import_around(token):
                imported.add(self._imported(file, statement))
            elif token.parent and token.parent.type == "global_statement":
                shared.add(each.symbol)
            elif each.symbol and tokens.binds(token):
                local.add(each.symbol)
        local -= shared
        owned = _bound_first([each for each in names if each.symbol in local and not _receiver(file, each)])
        in_scope = self._meaning(self._in_scope(file)) if file.is_code else Meaning.UNRESOLVED
        may_call = not file.is_code and file.role < Role.PROSE and self._names_a_home(file)
        for each in spellings:
            token, receiver = each.token, _receiver(file, each)
            line = Line(file, each.number, each.column, Meaning.UNRESOLVED, has_receiver=bool(receiver))
            if own := definitions.get(each):
                yield line._replace(meaning=self._meaning([own], Meaning.DEFINITION))
            elif self._is_other(file, each):
                yield line._replace(meaning=Meaning.OTHER)
            elif not file.is_code:
                is_setting = file.role != Role.PROSE and bool(_SETTING.match(file.text, each.match.end()))
                yield line._replace(meaning=line.meaning if may_call else Meaning.MENTION, may_be_foreign=is_setting)
            elif token and tokens.is_text(token) and not _is_code_in_text(file, each):
                yield self._in_text(line, each, receiver)
            elif receiver:
                meaning = self._meaning(self._after(file, each, receiver))
                yield line._replace(meaning=meaning, may_be_foreign=meaning is Meaning.UNRESOLVED)
            elif token and not (tokens.is_name(token) or tokens.is_text(token)):
                is_key = tokens.is_key(token)
                yield line._replace(is_key=is_key, may_be_foreign=is_key or Meaning.UNRESOLVED in imported)
            elif imported == {Meaning.OTHER}:
                yield line._replace(meaning=Meaning.OTHER)
            elif imported - {Meaning.USE}:
                yield line._replace(may_be_foreign=True)
            elif each.symbol in local:
                # Where a function binds the name, only its decorator or, in Java, a call can mean a method.
                is_call = file.text.startswith("(", each.match.end())
                is_variable = self._is_method and not is_call and not _is_decorator(file, each.number)
                meaning = Meaning.NAMESAKE if is_variable else line.meaning
                yield line._replace(meaning=meaning, is_local=each.symbol in owned)
            else:
                yield line._replace(meaning=in_scope)

    def _definitions(self, file: File, names: list[_Spelling]) -> dict[_Spelling, Place]:
        """Give each of a file's definitions by the spelling that names it, which is the first in it."""
        waiting = sorted(self._defined[file.path], key=lambda each: -each.first)
        found = {}
        for each in names:
            while waiting and waiting[-1].last < each.number:
                waiting.pop()
            if waiting and _is_named_at(waiting[-1], each.number):
                found[each] = waiting.pop()
        return found

    def _meaning(self, candidates: list[Place], if_wanted: Meaning = Meaning.USE) -> Meaning:
        meant = set(map(_identity, candidates))
        if meant and meant <= self._wanted:
            return if_wanted
        return Meaning.NAMESAKE if meant and meant.isdisjoint(self._wanted) else Meaning.UNRESOLVED

    def _is_other(self, file: File, spelling: _Spelling) -> bool:
        token, (start, end) = spelling.token, spelling.match.span()
        before, after = file.text[max(start - 2, 0) : start], file.text[end : end + _LOOK_BACK]
        is_code = bool(token and not tokens.is_text(token))
        if before.endswith("$") or after.startswith("$"):
            return True
        if token and tokens.is_module(token):
            return not any(each.file.path == file.path and each.first == spelling.number for each in self._free)
        if is_code:
            return self._is_function and bool(self._wanted and re.match(r"::[\w{*]", after))
        is_path = after.startswith(self._endings) or (self._endings and re.fullmatch(r"[\w.@~]/", before))
        return bool(is_path or (self._endings and re.match(rf"(\.|::?){re.escape(self._word)}\b", after)))

    @functools.cached_property
    def _endings(self) -> tuple[str, ...]:
        """What follows the name in the paths of the files and folders that are called so."""
        pattern = re.compile(rf"(?:^|/){re.escape(self._word)}(/|\.[^/]+$)")
        return tuple({found[1] for path in self._tree.paths if (found := pattern.search(path))})

    def _imported(self, file: File, statement: Node) -> Meaning:
        """Say what an import of the name brings in: a symbol of the project, a module, or something unknown."""
        languages, source = self._tree.languages, statement.text or b""
        specs = languages.outline(file.path, source).imports
        paths = self._tree.resolve(file, [each for each in specs if self._pattern.search(each)] or specs)
        if not paths:
            return Meaning.UNRESOLVED
        is_member = statement.type == "import_from_statement" and not any(f"{self._word}:" in each for each in specs)
        if is_member and (modules := [path for path in paths if _module_of(path) == self._word]):
            # A package can put the function in the place of its module.
            package = f"{modules[0].rpartition(self._word)[0]}__init__.py"
            return Meaning.UNRESOLVED if any(each.path == package for each in self._spelling) else Meaning.OTHER
        return Meaning.USE

    def _names_a_home(self, file: File) -> bool:
        """Say whether a file in an unknown language, such as a Vue component, names a module that has the symbol."""
        return any(re.search(rf"""[/."']{re.escape(home)}["'.:;\n]""", file.text) for home in self._homes)

    def _in_text(self, line: Line, spelling: _Spelling, receiver: re.Match[str] | None) -> Line:
        """Judge a comment or a string. One without spaces is read by a program, as a key or as a symbol's path."""
        token, symbol = spelling.token, spelling.symbol
        is_title = symbol and symbol.kind in TITLED and symbol.first == spelling.number
        if not token or "string" not in token.type or is_title or re.search(rb"\s", token.text or b""):
            return line._replace(meaning=Meaning.MENTION)
        owners = self._qualified[receiver[1]] if receiver else []
        return line._replace(meaning=self._meaning(owners) if owners else Meaning.MENTION, may_be_foreign=not owners)

    def _in_scope(self, file: File) -> list[Place]:
        """Give the definitions that the bare name can be shown to mean."""
        at_home = [each for each in self._free if each.file.path == file.path]
        return at_home or [each for each in self._free if self._reaches(file, each.file)]

    def _after(self, file: File, spelling: _Spelling, receiver: re.Match[str]) -> list[Place]:
        """Give the definitions that the name can be shown to mean after a receiver."""
        inside, token = f"{spelling.symbol.name}." if spelling.symbol else "", spelling.token
        if receiver[1] in _names_of_self(file, spelling.symbol) or (token and token.type.startswith("private")):
            around = (each for name in inside.split(".") for each in self._qualified[name])
            return [each for each in around if inside.startswith(f"{_owner(each)}.") and are_near(file, each.file)]
        if receiver[1] != receiver[0].rstrip(" \t\n.:"):
            return []  # The result of a call or of an index.
        before = file.text[max(receiver.start() - _LOOK_BACK, 0) : receiver.start()]
        return [each for each in self._qualified[receiver[1]] if _owner(each) or _is_in_package(each, before)] or [
            each for each in self._free if self._reaches(file, each.file, by=receiver[1])
        ]

    def _reaches(self, file: File, home: File, by: str = "") -> bool:
        """Say whether *file* imports *home*, or a file that passes its name on, as the module *by* if that is given."""
        if not by and are_near(file, home):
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
            self._imports[file.path] = self._tree.resolve(file, file.outline.imports)
        return self._imports[file.path]


def are_near(file: File, home: File) -> bool:
    """Say whether the two are one file, or of one package."""
    shared = bool(file.language and file.language is home.language and file.language.folder_is_package)
    return file.path == home.path or (shared and posixpath.dirname(file.path) == posixpath.dirname(home.path))


def _identity(place: Place) -> tuple[str, str]:
    """Overloads, and a property's getter and setter, are one symbol."""
    return place.file.path, place.symbol.name if place.symbol else ""


def _owner(place: Place) -> str:
    return _identity(place)[1].rpartition(".")[0]


def _is_named_at(place: Place, number: int) -> bool:
    is_inside = place.symbol and place.symbol.first <= number <= place.last
    return bool(is_inside and not _is_decorator(place.file, number))


def _is_decorator(file: File, number: int) -> bool:
    return file.lines[number - 1].lstrip().startswith(("@", "#["))


def _module_of(path: str) -> str:
    """Give the last word of the name by which a file is imported."""
    folder, _, name = path.rpartition("/")
    stem = name.partition(".")[0]
    return folder.rpartition("/")[2] or stem if stem in ("__init__", "index", "mod") else stem


def _qualifier(place: Place) -> str:
    return own_name(_owner(place)) or _module_of(place.file.path)


def _names_of_self(file: File, method: Symbol | None) -> tuple[str, ...]:
    """Give the words for a method's own object. In Go the method chooses one."""
    chosen = re.match(r"func \((\w+) ", file.lines[method.first - 1]) if method else None
    return (chosen[1],) if chosen else _SELF


def _is_in_package(place: Place, before: str) -> bool:
    """Say whether the text *before* a module's name is its package, as in `shop.money.round_cents`."""
    package = re.search(r"(\w+)(?:\.|::)\Z", before)
    return bool(package and f"/{package[1]}/{_module_of(place.file.path)}" in f"/{place.file.path}")


def _receiver(file: File, spelling: _Spelling) -> re.Match[str] | None:
    """Match what stands before a member's name. An arrow can also lead to a type, and a dot can end a comment."""
    at, token = spelling.match.start(), spelling.token
    start = max(at - _LOOK_BACK, 0)
    arrow = ("->",) if file.language and file.language.has_headers else ()
    if not file.text[start:at].rstrip().endswith((".", "::", *arrow)):
        return None
    found = _RECEIVER.search(file.text, start, at)
    if found and token and "\n" in found[0][len(found[0].rstrip()) :] and not tokens.follows_a_dot(token):
        return None
    return found


def _bound_first(names: list[_Spelling]) -> set[Symbol | None]:
    """Give the functions that bind the name on the first line that spells it, and do not use it there."""
    found = set[Symbol | None]()
    for symbol, group in itertools.groupby(names, lambda each: each.symbol):
        first, *rest = group
        is_alone = not rest or rest[0].number > first.number
        if symbol and symbol.kind in ("function", "test") and is_alone and first.token and tokens.binds(first.token):
            found.add(symbol)
    return found


def _is_code_in_text(file: File, spelling: _Spelling) -> bool:
    """Say whether the language itself looks up a name in a string, as Rust does in `println!("{name}")`."""
    if not (token := spelling.token) or "string" not in token.type:
        return False
    if token.parent and token.parent.parent and token.parent.parent.type == "token_tree":
        return bool(_PLACEHOLDER.match(file.text, spelling.match.start() - 1))
    return tokens.is_quoted_name(token)


def _of_line(spellings: list[Line]) -> Line:
    """Give a line the meaning of its code. One that means two symbols cannot be taken for either."""
    meanings: set[Meaning] = {each.meaning for each in spellings}
    aside = Meaning.MENTION if Meaning.MENTION in meanings else Meaning.NAMESAKE
    meanings = meanings - {Meaning.OTHER, Meaning.MENTION} or {aside}
    if meanings == {Meaning.DEFINITION, Meaning.USE}:
        meanings = {Meaning.DEFINITION}
    return spellings[0]._replace(meaning=meanings.pop() if len(meanings) == 1 else Meaning.UNRESOLVED)
