"""The `rename` action: choose the lines that mean a symbol, and have `replace` change them."""

import re
from pathlib import Path

import attrs

from capsule_core import Caller, Effect, Engine, PayloadError, Result
from capsule_plugins.kit.formatting import counted, first_few, with_footer
from capsule_plugins.kit.roots import repository_root
from capsule_plugins.project.lookup.payloads import Rename, words
from capsule_plugins.project.lookup.places import places_of, split_target
from capsule_plugins.project.lookup.references import Line, Meaning, References, lines_that_spell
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
    lines = _within(tree, everywhere, words(payload.paths))
    if not lines:
        raise PayloadError(f"No line{' in these paths' * bool(everywhere)} spells {subject.word} as a whole word.")
    lines = References(tree, subject.word, subject.defined, subject.wanted).judge(lines)
    if not payload.all:
        _stop_if_in_doubt(subject, lines)
    if payload.all or _is_unmistakable(subject):
        in_prose = bool(_COINED.search(subject.word))
        chosen = [each for each in lines if each.meaning is not Meaning.MENTION or (in_prose and not _is_history(each))]
    else:
        chosen = [each for each in lines if each.meaning in (Meaning.DEFINITION, Meaning.USE)]
    if not chosen:
        raise PayloadError(f"No line of code means {payload.old}. To change other text, use replace.")
    _check_is_free(tree, subject, new, chosen)
    change = {"find": subject.word, "put": new, "word": True, "paths": [f"{f.path}:{n}" for f, n, *_ in chosen]}
    change |= {"preview": payload.preview, "check": payload.check, "before": payload.before}
    result = engine.call("replace", change, caller=caller)
    taken = {(line.file.path, line.number) for line in chosen}
    left = [line for line in everywhere if (line.file.path, line.number) not in taken]
    rest = sections(left, {Meaning.UNRESOLVED: f"Left as they are, {counted(len(left), 'line')}:\n"}, _ROOM // 3)
    return attrs.evolve(result, text=with_footer(result.text, rest))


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
    for place in subject.wanted:
        name = place.symbol.name.removesuffix(subject.word) + new if place.symbol else ""
        if taken := [each for each in place.file.outline.symbols if each.name == name]:
            raise PayloadError(f"{name} is defined already, at {place.file.path}:{taken[0].first}. {way_out}")
    if not subject.wanted or _is_member(subject):
        return
    bare = [each for each in chosen if each.meaning is not Meaning.MENTION and not _has_receiver(each, subject.word)]
    scopes = {(each.file.path, scope) for each in bare for scope in (None, each.file.symbol_at(each.number))}
    rivals = lines_that_spell(tree, new, sorted({each.file.path for each in bare}))
    for line in References(tree, new, [], []).judge(rivals):
        symbol = line.file.symbol_at(line.number)
        is_near = (line.file.path, symbol) in scopes or (symbol and symbol.name == new)
        if is_near and line.meaning is not Meaning.MENTION and not _has_receiver(line, new):
            raise PayloadError(f"{new} is in use already, at {line.file.path}:{line.number}. {way_out}")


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
    whole, single = set[str](), set[tuple[str, int]]()
    for target in given:
        path, part = split_target(tree, target)
        found = tree.locate(target) or places_of(tree, f"{target}-{part}" if path and part.isdecimal() else target)
        if isinstance(found, Path):
            whole.update(tree.files_in(found))
        else:
            single.update((each.file.path, number) for each in found for number in range(each.first, each.last + 1))
    return [line for line in lines if not given or line.file.path in whole or (line.file.path, line.number) in single]


def _is_history(line: Line) -> bool:
    """A changelog tells what things were called then."""
    return not line.file.is_code and bool(_HISTORY.search(line.file.path))


def _is_member(subject: Subject) -> bool:
    return any(each.symbol and "." in each.symbol.name for each in subject.wanted)


def _is_unmistakable(subject: Subject) -> bool:
    return bool(subject.wanted and not subject.namesakes and _COINED.search(subject.word))


def _has_receiver(line: Line, word: str) -> bool:
    return bool(re.search(rf"(?:(?<!\.)\.|->|::)\s*{re.escape(word)}(?![\w$])", line.file.lines[line.number - 1]))


def _stop_if_in_doubt(subject: Subject, lines: list[Line]) -> None:
    def is_doubtful(line: Line) -> bool:
        if not _is_unmistakable(subject):
            # A method's namesake may override it, and then has to keep the same name.
            return line.meaning is Meaning.UNRESOLVED or (line.meaning is Meaning.NAMESAKE and _is_member(subject))
        # A library can have a public method of the same name, such as `read_text`.
        is_public = not re.match(r"#|_(?!.*__$)", subject.word)
        return line.meaning is Meaning.UNRESOLVED and is_public and _has_receiver(line, subject.word)

    if count := sum(map(is_doubtful, lines)):
        titles = {Meaning.UNRESOLVED: "unresolved:\n", Meaning.NAMESAKE: "namesakes:\n", Meaning.USE: "certain:\n"}
        raise PayloadError(
            f"Nothing was written: {counted(count, 'line')} may mean another {subject.word}. "
            "Add --all to rename them too, and after the names any paths or PATH:LINE to keep to.\n"
            + sections(lines, titles, _ROOM).rstrip()
        )
