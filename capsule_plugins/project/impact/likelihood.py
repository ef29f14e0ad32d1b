"""Weigh the evidence that a change to the targets fails each test."""

import functools
import heapq
import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from capsule_plugins.project.impact.names import CALLED_UNNAMED, INLINE_TESTS, own_name
from capsule_plugins.project.impact.targets import Target
from capsule_plugins.project.index.chunks import NO_SYMBOL, split_name
from capsule_plugins.project.index.roles import Role
from capsule_plugins.project.index.segment import KINDS, Floats, Integers
from capsule_plugins.project.index.tables import Index
from capsule_plugins.project.index.words import code_words_of, spellings, terms_in
from capsule_plugins.project.language import TITLED
from capsule_plugins.project.project import Project

WEIGHTS = {
    "chain": 0.75,
    "chain in file": 0.15,
    "names it": 1.5,
    "title": 4.0,
    "words": 2.75,
    "file name": 1.75,
    "length": 0.2,
    "is a target": 20.0,
}
"""Of the log odds that a test fails. docs/benchmarks.md says on what they were fitted."""
_CALL, _BRANCH = 0.8, 0.7
"""The chance that a function which runs makes a given call, and what each level of nesting leaves of that."""
_CONSTRUCTOR = re.compile(r"__init__|__new__|__post_init__|constructor")
_OPERATOR, _METHOD = 0.3, 0.03
"""The chance that code which names a class runs a given operator or method of it without naming that."""
_STRANGER = 0.5
"""What a method's name is worth in a file that does not name its class."""
_REST_OF_FILE = 0.05
_FAINTEST = 1e-3
_MOST_FOLLOWED, _MOST_READ, _MOST_COMPARED = 300, 60, 40


def log_odds(project: Project, targets: Sequence[Target], reachable: NDArray[np.bool_]) -> Floats:
    """Score every chunk as if it were a test. *reachable* marks the files that can use a target."""
    found = signals(project, targets, reachable)
    return np.sum([weight * found[name] for name, weight in WEIGHTS.items()], axis=0)  # type: ignore[no-any-return]


def signals(project: Project, targets: Sequence[Target], reachable: NDArray[np.bool_]) -> dict[str, Floats]:
    """Measure every chunk in each of the ways that `WEIGHTS` names."""
    index = project.index
    named = [symbol for _, symbol in targets if symbol is not None]
    in_part = {file for file, symbol in targets if symbol is not None}
    seeds = {
        row: _REST_OF_FILE if file in in_part else 1.0
        for file, symbol in targets
        if symbol is None
        for row in index.symbols_in(file)
    } | dict.fromkeys(named, 1.0)
    rows = [row for row, chance in seeds.items() if chance == 1]
    chain = _chains(project, seeds, reachable)
    in_file = np.zeros(len(index.paths))
    np.maximum.at(in_file, index.file_of, chain)
    spelled = np.zeros(len(index.chunks))
    spelled[index.find("spelling", spellings({own_name(index, row) for row in rows if _is_named(index, row)}))[1]] = 1

    compared = [(int(index.symbols["file"][row]), index.symbol(row)) for row in rows[:_MOST_COMPARED]]
    names = " ".join(symbol.name for _, symbol in compared)
    bodies = " ".join(project.text(file, symbol.first, symbol.last) for file, symbol in compared)
    stems = " ".join(posixpath.basename(index.paths[file]).partition(".")[0] for file, _ in targets)
    return {
        "chain": np.log(chain + _FAINTEST),
        "chain in file": np.log(in_file + _FAINTEST)[index.file_of],
        "names it": spelled,
        "title": np.maximum(_resemblance(index, "name", names), _resemblance(index, "owner", names)),
        "words": _resemblance(index, "body", bodies),
        "file name": _resemblance(index, "path", f"{stems} {names}")[index.file_of],
        "length": np.log(index.chunks["last"] - index.chunks["first"] + 1.0),
        "is a target": np.isin(index.chunks["symbol"], rows) * 1.0,
    }


def _is_named(index: Index, row: int) -> bool:
    """Say whether code that spells `own_name` means this symbol. For an operator that is only its class."""
    name = split_name(index.symbol(row))[1]
    return bool(_CONSTRUCTOR.fullmatch(name) or not CALLED_UNNAMED.fullmatch(name))


def _resemblance(index: Index, field: str, text: str) -> Floats:
    """Give how much of *text* each row of a field holds, where rare words count most and the best test has 1."""
    terms = np.unique(np.array(terms_in(text), np.uint32))
    is_test = (index.roles == Role.TEST)[slice(None) if field == "path" else index.file_of]
    places, rows, _ = index.find(field, terms)
    size = int((index.live if field == "path" else index.live_chunks).sum())
    rarity = np.log((size + 1) / (np.bincount(places, minlength=len(terms)) + 0.5)) ** 2
    held = np.bincount(rows, rarity[places], len(is_test))
    # One common word in common must not look like a perfect match.
    return (held / max(held[is_test].max(initial=0), np.log(size + 2) ** 2 / 4)).clip(max=1)  # type: ignore[no-any-return]


def _chains(project: Project, seeds: dict[int, float], reachable: NDArray[np.bool_]) -> Floats:
    """Give each chunk's chance of running a seed, by following names outwards, the surest first."""
    index, by_name = project.index, defaultdict[str, dict[int, float]](dict)
    queue, done = sorted((-chance, row) for row, chance in seeds.items()), set[int]()
    look_up = functools.cache(functools.partial(_look_up, index))
    # A function that a runner calls has no users, so the tests need not be followed.
    ends = np.array([KINDS.index(kind) for kind in TITLED])
    while queue and len(done) < _MOST_FOLLOWED:
        cost, row = heapq.heappop(queue)
        if row in done or -cost < _FAINTEST:
            continue
        done.add(row)
        for name, chunks, chances in _users(project, row, reachable, look_up):
            known = by_name[name]
            surer = {
                chunk: chance
                for chunk, chance in zip(chunks.tolist(), (chances * -cost).tolist(), strict=True)
                if chance > known.get(chunk, _FAINTEST)
            }
            known |= surer
            users = [
                (chunk, user, chance)
                for chunk, chance in surer.items()
                for user in _symbols_of(index, chunk)
                if user not in done and index.symbols["kind"][user] not in ends and not _is_named_as_test(index, user)
            ]
            for chunk, user, chance in users:
                called = _chance_of_call(project, chunk, user, name) if len(users) <= _MOST_READ else _CALL * _BRANCH
                heapq.heappush(queue, (-chance * called, user))
    missed = np.ones(len(index.chunks))
    for known in by_name.values():
        missed[list(known)] *= 1 - np.array(list(known.values()))
    return 1 - missed


def _is_named_as_test(index: Index, row: int) -> bool:
    name = index.names[row]
    in_tests = index.roles[index.symbols["file"][row]] == Role.TEST or name.startswith(INLINE_TESTS)
    return bool(in_tests) and name.rpartition(".")[2].lower().startswith("test")


def _symbols_of(index: Index, chunk: int) -> list[int]:
    """Give a chunk's symbol, or the short assignments that share it."""
    file, first, last, row = index.chunks[chunk].item()
    if row != NO_SYMBOL:
        return [row]
    return [each for each in index.symbols_in(file) if first <= index.symbols["first"][each] <= last]


def _look_up(index: Index, word: str) -> tuple[Integers, set[int]]:
    """Give the chunks that spell a word, and the source files that define it."""
    homes = index.file_of[index.find("defines", spellings([word.lower()]))[1]]
    return index.find("spelling", spellings([word]))[1], set(homes[index.roles[homes] == Role.SOURCE].tolist())


def _users(
    project: Project, row: int, reachable: NDArray[np.bool_], look_up: Callable[[str], tuple[Integers, set[int]]]
) -> Iterator[tuple[str, Integers, Floats]]:
    """Give each name that leads to a symbol, the chunks that spell it, and for each the chance that it runs it."""
    index, file = project.index, int(project.index.symbols["file"][row])
    if not (spelled := own_name(index, row)):
        return
    owner, name = split_name(index.symbol(row))
    owner = owner.rpartition(".")[2]
    is_local = index.roles[file] == Role.TEST and not index.graph.is_imported[file]

    def spelling(word: str, *, here: bool) -> tuple[Integers, float]:
        chunks, homes = look_up(word)
        files, namesakes = index.file_of[chunks], 1 if here else len(homes | {file})
        keep = files == file if here else reachable[files]
        return chunks[keep & (index.chunks["symbol"][chunks] != row)], 1 / namesakes

    if owner:
        of_class, share = spelling(owner, here=is_local)
        is_constructor = _CONSTRUCTOR.fullmatch(name) or name == owner
        chance = 1 if is_constructor else _OPERATOR if CALLED_UNNAMED.fullmatch(name) else _METHOD
        yield owner, of_class, np.full(len(of_class), share * chance)
    if spelled != owner:
        chunks, share = spelling(spelled, here=is_local or name.startswith("#"))
        is_near = np.isin(index.file_of[chunks], [file, *index.file_of[of_class]]) if owner else True
        yield spelled, chunks, np.where(is_near, share, share * _STRANGER) * np.ones(len(chunks))


def _chance_of_call(project: Project, chunk: int, user: int, name: str) -> float:
    """Judge by its least nested use of *name* whether a symbol that runs gets there. A comment is no use."""
    file, first, last, _ = project.index.chunks[chunk].item()
    symbol, word = project.index.symbol(user), name.encode(errors="replace")
    lines = project.lines(file)[max(first, symbol.first) - 1 : min(last, symbol.last)]
    if word not in code_words_of(b"\n".join(lines)):
        return 0
    indents = [(len(line) - len(line.lstrip()), line) for line in lines if line.strip()]
    levels = sorted({indent for indent, _ in indents})
    uses = [levels.index(indent) for indent, line in indents if word in line and word in code_words_of(line)]
    if symbol.kind == "function" and word.decode() == own_name(project.index, user):
        uses = uses[1:]  # A namesake's own heading.
    return _CALL * _BRANCH ** max(min(uses) - 1, 0) if uses else 0
