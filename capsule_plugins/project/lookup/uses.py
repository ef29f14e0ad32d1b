"""The `uses` action: the lines that define, use or mention a name."""

import itertools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from capsule_core import Caller, Engine, PayloadError, Result
from capsule_plugins.kit.formatting import counted, first_few
from capsule_plugins.project.lookup.payloads import Uses, words
from capsule_plugins.project.lookup.places import Place, definitions, own_name, places_of, split_target, symbols_called
from capsule_plugins.project.lookup.references import Line, Meaning, References, lines_that_spell
from capsule_plugins.project.lookup.tree import File, Tree

_QUALIFIED = re.compile(r"(?:[\w$]+(?:\.|::|->|#))*#?[\w$]+(?:\(\))?")
_LONGEST_LINE = 300
_SPARE_CHARS = 600
"""Kept for the count of what did not fit."""


class Subject(NamedTuple):
    """A name that was asked about."""

    word: str
    defined: list[Place]
    """All definitions of the word."""
    wanted: list[Place]

    @property
    def namesakes(self) -> list[Place]:
        wanted = set(self.wanted)
        return [each for each in self.defined if each not in wanted]


def subject_of(tree: Tree, target: str) -> Subject:
    """Work out which word to look for. What is no name is looked for as it stands."""
    path, name = split_target(tree, target)
    if not _QUALIFIED.fullmatch(name or target):
        return Subject(target, [], [])
    word = own_name(name or target)
    defined = definitions(tree, word)
    if path:
        asked = places_of(tree, target)
        chosen = {(each.file.path, each.symbol) for each in asked} if isinstance(asked, list) else set()
    else:
        files = {each.file for each in defined}
        chosen = {(file.path, symbol) for file in files for symbol in symbols_called(file, target, tree.root.name)}
    # A constructor has the name of its class, and is one symbol with it.
    names = {(at, name) for at, each in chosen if each for name in (each.name, f"{each.name}.{word}")}
    return Subject(
        word, defined, [each for each in defined if each.symbol and (each.file.path, each.symbol.name) in names]
    )


def uses(payload: Uses, engine: Engine, caller: Caller) -> Result:
    """List each name's lines in an equal share of the room."""
    tree, given = Tree(engine, caller), words(payload.names)
    # The first is a name even if a folder is called so too.
    scope = {each: found for each in given[1:] if (found := tree.locate(each))}
    paths = list(dict.fromkeys(path for each in scope.values() for path in tree.files_in(each))) if scope else None
    names = [each for each in given if each not in scope]
    if lost := [each for each in names[1:] if "/" in each and not split_target(tree, each)[0]]:
        raise PayloadError(f"No file or folder is called {lost[0][:200]}.")
    room, parts, found_lines = min(payload.max_chars, caller.host.max_chars or payload.max_chars), [], []
    for done, name in enumerate(names):
        subject = subject_of(tree, name)
        lines = lines_that_spell(tree, subject.word, paths)
        if subject.wanted and subject.namesakes:
            lines = References(tree, subject.word, subject.defined, subject.wanted).judge(lines)
        else:
            lines = [line._replace(meaning=Meaning.USE) for line in lines]
        text = _report(name, subject, lines, room // (len(names) - done), payload.context)
        parts.append(text if lines else _nothing(tree, subject.word, paths))
        room -= len(parts[-1])
        found_lines += [[line.file.path, line.number, line.meaning.name.lower()] for line in lines]
    if unsearched := tree.visible(sorted(tree.unsearched)):
        parts.append(f"Not searched, as too large or unreadable: {first_few(unsearched, 5)}.\n")
    return Result("".join(parts), data={"lines": found_lines})


def _report(name: str, subject: Subject, lines: list[Line], room: int, context: int) -> str:
    files = counted(len({line.file.path for line in lines}), "file")
    head = f"{subject.word}: {counted(len(lines), 'line')} in {files}; "
    if subject.wanted:
        head += f"defined at {where(subject.wanted)}\n"
    elif subject.defined:
        head += f"there is no {name}, so all are listed; defined at {where(subject.defined)}\n"
    else:
        head += "no function, class or global is called so\n"
    titles = {
        Meaning.USE: "",
        Meaning.UNRESOLVED: f"unresolved, as they may mean {where(subject.namesakes)}:\n",
        Meaning.MENTION: "in comments, strings and documents:\n",
        Meaning.NAMESAKE: "namesakes:\n",
    }
    return head + sections(lines, titles, room - len(head), context)


def _nothing(tree: Tree, word: str, paths: list[str] | None) -> str:
    """Say that no line spells *word*, and which longer or otherwise written words a looser search finds."""
    text = f"{word}: no line spells it as a whole word{'' if paths is None else ' in these paths'}."
    if similar := tree.words_like(word, paths):
        return f"{text} Similar: {first_few(similar, 12)}.\n"
    return f"{text} Ignored files are not searched.\n"


def where(places: Sequence[Place]) -> str:
    """Name a few definitions, each with its file and lines."""
    named = [f"{each.file.path}:{each.first}-{each.last} {each.symbol.name}" for each in places if each.symbol]
    return first_few(named, 4)


def sections(lines: list[Line], titles: dict[Meaning, str], room: int, context: int = 0) -> str:
    """Print the lines of each meaning under its title, by file and symbol, and count those that do not fit."""
    text, left = "", list[Line]()
    for meaning, title in titles.items():
        chosen = [line for line in lines if line.meaning in _and_definitions(meaning)]
        for file, group in itertools.groupby(chosen, lambda line: line.file):
            heading = f"{title}== {file.path}\n"
            for line, part in _excerpts(file, list(group), context):
                if left or len(text) + len(heading) + len(part) > room - _SPARE_CHARS:
                    left.append(line)
                else:
                    text, heading, title = text + heading + part, "", ""
    counts = [f"{file.path} {len(list(group))}" for file, group in itertools.groupby(left, lambda line: line.file)]
    fitting = sum(size <= _SPARE_CHARS - 80 for size in itertools.accumulate(len(each) + 2 for each in counts))
    listed = first_few(counts, fitting)
    return text + (f"[{counted(len(left), 'more line')}; add a path to see them: {listed}]\n" if left else "")


def _and_definitions(meaning: Meaning) -> tuple[Meaning, ...]:
    return (meaning, Meaning.DEFINITION) if meaning is Meaning.USE else (meaning,)


def _excerpts(file: File, lines: list[Line], context: int) -> Iterator[tuple[Line, str]]:
    """Give the text for each line, as a search prints it, after the heading of its symbol if that is new."""
    numbers, printed, inside = {line.number for line in lines}, 0, None
    for line in lines:
        symbol, text = file.symbol_at(line.number) if file.is_code else None, ""
        if symbol and symbol != inside and symbol.last > symbol.first:
            text = f"@{symbol.first}-{symbol.last} {symbol.name}\n"
        inside = symbol
        for number in range(max(line.number - context, printed + 1), min(line.number + context, len(file.lines)) + 1):
            text += f"{number}{':' if number in numbers else '-'}{_clipped(file.lines[number - 1], line.column)}\n"
            printed = number
        yield line, text


def _clipped(line: str, column: int) -> str:
    if len(line) <= _LONGEST_LINE:
        return line
    start = max(min(column, len(line)) - _LONGEST_LINE // 2, 0)
    return f"{'[…]' if start else ''}{line[start : start + _LONGEST_LINE]}{'[…]' * (start + _LONGEST_LINE < len(line))}"
