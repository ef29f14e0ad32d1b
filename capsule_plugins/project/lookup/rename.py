"""The `rename` action: choose the lines that mean a symbol, and have `replace` change them."""

import posixpath
import re
import shlex
from collections.abc import Iterator
from pathlib import Path

import attrs

from capsule_core import Caller, Effect, Engine, PayloadError, Result
from capsule_plugins.kit.formatting import counted, first_few, with_footer
from capsule_plugins.kit.roots import repository_root
from capsule_plugins.project.index.roles import Role
from capsule_plugins.project.lookup.pasting import pasted_at
from capsule_plugins.project.lookup.payloads import Rename, words
from capsule_plugins.project.lookup.places import Place, definitions, places_of, split_target
from capsule_plugins.project.lookup.references import Line, Meaning, References, are_near, lines_that_spell
from capsule_plugins.project.lookup.tree import Tree
from capsule_plugins.project.lookup.uses import Subject, sections, subject_of, where

_COINED = re.compile(r"[_#$]|[a-z\d][A-Z]|[A-Z]{2}[a-z]")
"""A name of several words, or a private one, is not mistaken for plain English."""
_HISTORY = re.compile(r"(^|/)(change(s|log)|history|news|release[-_]?notes)[^/]*(/|$)", re.IGNORECASE)
_ROOM = 8000


def rename(payload: Rename, engine: Engine, caller: Caller) -> Result:
    """Rename if every line's meaning is known, or the caller has asked for all. Otherwise list those in doubt."""
    tree = Tree(engine, caller)
    subject, new = subject_of(tree, payload.old.strip()), payload.new_name
    _check_names(subject, payload)
    if not payload.paths:
        _check_nothing_above(tree, subject.word)
    everywhere = lines_that_spell(tree, subject.word)
    spellings = References(tree, subject.word, subject.defined, subject.wanted).spellings(everywhere)
    if not (spellings := _within(tree, spellings, words(payload.paths))):
        raise PayloadError(f"No line{' in these paths' * bool(everywhere)} spells {subject.word} as a whole word.")
    if not payload.all:
        spellings = _without_strangers(subject, spellings)
        _stop_if_in_doubt(subject, spellings)
        _check_not_pasted(tree, subject)
    if not (chosen := _chosen(subject, spellings, everything=payload.all)):
        raise PayloadError(f"No line of code means {payload.old}. To change other text, use replace.")
    _check_is_free(tree, subject, new, chosen)
    _check_file_name(subject, new, chosen)
    places = [f"{each.file.path}:{each.number}:{each.column + 1}" for each in chosen]
    change = {"find": subject.word, "put": new, "word": True, "paths": places}
    change |= {"preview": payload.preview, "check": payload.check, "before": payload.before}
    result = engine.call("replace", change, caller=caller)
    taken = {(each.file.path, each.number) for each in chosen}
    left = [line for line in everywhere if (line.file.path, line.number) not in taken]
    rest = sections(left, {Meaning.UNRESOLVED: f"Left as they are, {counted(len(left), 'line')}:\n"}, _ROOM // 3)
    return attrs.evolve(result, text=with_footer(result.text, rest))


def _without_strangers(subject: Subject, spellings: list[Line]) -> list[Line]:
    """Leave out the files that only have variables of that name."""
    # A parameter is tied to the keyword arguments of its callers, and to the pytest fixture that it asks for.
    is_fixture = any(each.file.role in (Role.TEST, Role.TEST_SUPPORT) for each in subject.wanted)
    if not subject.wanted or is_fixture or any(each.is_key for each in spellings):
        return spellings
    tied = {each.file for each in spellings if not each.is_local and each.meaning is not Meaning.MENTION}
    strangers = {each.file for each in spellings if each.is_local} - tied
    return [each for each in spellings if each.file not in strangers]


def _chosen(subject: Subject, spellings: list[Line], *, everything: bool) -> list[Line]:
    if not (everything or _is_unmistakable(subject)):
        return [each for each in spellings if each.meaning in (Meaning.DEFINITION, Meaning.USE)]
    in_prose = bool(_COINED.search(subject.word))
    return [
        each
        for each in spellings
        if each.meaning is not Meaning.OTHER
        and (everything or each.meaning is not Meaning.NAMESAKE)
        and (each.meaning is not Meaning.MENTION or (in_prose and not _is_history(each)))
    ]


def _check_names(subject: Subject, payload: Rename) -> None:
    new = payload.new_name
    if not subject.word.lstrip("#").replace("$", "_").isidentifier():
        raise PayloadError(f"{payload.old[:80]!r} is no name of a symbol. For other text, use replace.")
    if new == subject.word:
        raise PayloadError(f"{new} is its name already.")
    if subject.defined and not subject.wanted:
        raise PayloadError(f"There is no {payload.old}. {subject.word} is defined at {where(subject.defined)}.")


def _check_is_free(tree: Tree, subject: Subject, new: str, chosen: list[Line]) -> None:
    """Refuse a new name that is taken beside the definition, or that would be hidden where the symbol is used."""
    way_out = "Choose another name, or merge the two with replace --word."
    others = definitions(tree, new)
    for place in subject.wanted:
        name = place.symbol.name.removesuffix(subject.word) + new if place.symbol else ""
        for each in others:
            if each.symbol and each.symbol.name == name and are_near(place.file, each.file):
                raise PayloadError(f"{name} is defined already, at {each.file.path}:{each.symbol.first}. {way_out}")
    if rival := next(
        _rival_members(tree, subject, new) if _is_member(subject) else _rivals(tree, subject, new, chosen), None
    ):
        raise PayloadError(f"{new} is in use already, at {rival.file.path}:{rival.number}. {way_out}")


def _rivals(tree: Tree, subject: Subject, new: str, chosen: list[Line]) -> Iterator[Line]:
    """Give the lines where *new* would hide the symbol, or be hidden by it, as a built-in function is."""
    code = [each for each in chosen if subject.wanted and each.file.is_code and each.meaning is not Meaning.MENTION]
    bare = [each for each in code if not each.has_receiver]
    scopes = {(each.file.path, each.file.symbol_at(each.number)) for each in bare}
    lines = lines_that_spell(tree, new, sorted({each.file.path for each in bare}))
    for line in References(tree, new, [], []).spellings(lines):
        symbol = line.file.symbol_at(line.number)
        is_elsewhere = line.is_local and (line.file.path, symbol) not in scopes and symbol and symbol.name != new
        if line.meaning is Meaning.UNRESOLVED and not (is_elsewhere or line.is_key or line.has_receiver):
            yield line


def _rival_members(tree: Tree, subject: Subject, new: str) -> Iterator[Line]:
    """Give the lines where a method's class has a field or an inherited method called *new*."""
    owners = {(each.file.path, each.symbol.name.removesuffix(subject.word)) for each in subject.wanted if each.symbol}
    for line in lines_that_spell(tree, new, sorted({path for path, _ in owners})):
        symbol, language = line.file.symbol_at(line.number), line.file.language
        # These two keep fields apart from methods.
        call = r"\(" if language and language.name in ("rust", "java") else ""
        is_inside = symbol and (line.file.path, f"{symbol.name.rpartition('.')[0]}.") in owners
        if is_inside and re.search(rf"\b(self|this)\.{re.escape(new)}\b{call}", line.file.lines[line.number - 1]):
            yield line


def _check_file_name(subject: Subject, new: str, chosen: list[Line]) -> None:
    """Java wants a class in a file of its name."""
    for path in (each.file.path for each in chosen if each.meaning is Meaning.DEFINITION):
        if posixpath.basename(path) == f"{subject.word}.java":
            move = shlex.join(["mv", path, posixpath.join(posixpath.dirname(path), f"{new}.java")])
            raise PayloadError(f"Nothing was written: the class's file needs the new name too. First run: {move}")


def _check_not_pasted(tree: Tree, subject: Subject) -> None:
    is_c = any(each.file.language and each.file.language.has_headers for each in subject.wanted)
    if is_c and (place := next(pasted_at(tree, subject.word), None)):
        raise PayloadError(
            f"Nothing was written: the macro at {place} may build {subject.word} with ##. "
            "Add --all to rename the rest, and see to the macro with edit."
        )


def _check_nothing_above(tree: Tree, word: str) -> None:
    """A rename in one folder of a repository would break the callers in the others."""
    top = repository_root(tree.root)
    if top and top != tree.root and not tree.caller.confined and not tree.caller.refusals(Effect.READ, [str(top)]):
        files = Tree(tree.engine, tree.caller, str(top)).containing(word)
        if others := [file.path for file in files if file.is_code and not (top / file.path).is_relative_to(tree.root)]:
            raise PayloadError(
                f"Nothing was written: code outside this folder spells {word} too, in {first_few(others, 3)}. "
                f"Run this in {top}, or give the path . to keep to this folder."
            )


def _within(tree: Tree, lines: list[Line], given: list[str]) -> list[Line]:
    """Keep the lines that lie in the *given* folders, files and places, or all if none is given."""
    whole, single = set[str](), set[tuple[str, int, int | None]]()
    for target in given:
        path, part = split_target(tree, target)
        column = None
        if path and (at := re.fullmatch(r"(\d{1,9})(?::(\d{1,9}))?", part)):
            target, column = f"{path}:{at[1]}-{at[1]}", int(at[2]) - 1 if at[2] else None
        found = tree.locate(target) or places_of(tree, target)
        if isinstance(found, Path):
            whole.update(tree.files_in(found))
        else:
            single.update((each.file.path, n, column) for each in found for n in range(each.first, each.last + 1))

    def is_within(line: Line) -> bool:
        return line.file.path in whole or any((line.file.path, line.number, at) in single for at in (None, line.column))

    return list(filter(is_within, lines)) if given else lines


def _is_history(line: Line) -> bool:
    """A changelog tells what things were called then."""
    return not line.file.is_code and bool(_HISTORY.search(line.file.path))


def _is_member(subject: Subject) -> bool:
    names = [each.symbol.name for each in subject.wanted if each.symbol]
    return any("." in name and name != f"{subject.word}.{subject.word}" for name in names)


def _is_unmistakable(subject: Subject) -> bool:
    return bool(subject.wanted and not subject.namesakes and _COINED.search(subject.word))


def _has_twin(subject: Subject) -> bool:
    """Say whether a namesake may be the same symbol: its declaration, its stub, or its form for another system."""

    def is_linked(place: Place) -> bool:
        is_static = place.symbol and re.search(r"\bstatic\b", place.file.lines[place.symbol.first - 1])
        return bool(place.file.language and place.file.language.has_headers and not is_static)

    def stem(place: Place) -> str:
        return re.sub(r"\.[^/]*$", "", place.file.path)

    return any(
        are_near(one.file, other.file) or stem(one) == stem(other) or (is_linked(one) and is_linked(other))
        for other in subject.namesakes
        if other.symbol and other.symbol.name == subject.word
        for one in subject.wanted
    )


def _stop_if_in_doubt(subject: Subject, spellings: list[Line]) -> None:
    is_unmistakable, is_shared = _is_unmistakable(subject), _is_member(subject) or _has_twin(subject)
    is_public = not re.match(r"#|_(?!.*__$)", subject.word)

    def is_doubtful(line: Line) -> bool:
        if is_unmistakable:
            return line.may_be_foreign and is_public and not _is_history(line)
        # A method's namesake may override it, and then has to keep the same name.
        return line.meaning is Meaning.UNRESOLVED or (line.meaning is Meaning.NAMESAKE and is_shared)

    doubtful = {(each.file.path, each.number): each for each in spellings if is_doubtful(each)}
    if doubtful:
        lines = {(each.file.path, each.number): each for each in spellings if each.meaning is not Meaning.OTHER}
        for place, line in doubtful.items():
            lines[place] = line if line.meaning is Meaning.NAMESAKE else line._replace(meaning=Meaning.UNRESOLVED)
        titles = {Meaning.UNRESOLVED: "unresolved:\n", Meaning.NAMESAKE: "namesakes:\n", Meaning.USE: "certain:\n"}
        raise PayloadError(
            f"Nothing was written: {counted(len(doubtful), 'line')} may mean another {subject.word}. "
            "Add --all to rename them too, and after the names any paths, PATH:LINE or PATH:LINE:COLUMN to keep to.\n"
            + sections(list(lines.values()), titles, _ROOM).rstrip()
        )
