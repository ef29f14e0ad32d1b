"""Pick the candidates for a task, and measure each in the ways that ranking weighs."""

import itertools
import math
from collections import Counter
from typing import NamedTuple

import numpy as np

from capsule_plugins.project.index.chunks import NO_SYMBOL, split_name
from capsule_plugins.project.index.roles import Role
from capsule_plugins.project.index.segment import KINDS, Floats, Integers
from capsule_plugins.project.index.tables import Index
from capsule_plugins.project.index.words import code_words_of, spellings, terms_of, words_of
from capsule_plugins.project.project import Project
from capsule_plugins.project.query.bm25 import Matches, unit
from capsule_plugins.project.query.task import Task

_FILES, _CHUNKS, _SEEDS = 40, 200, 10
_READ_BYTES = 40_000
_READ_FOR_A_PHRASE = 100
_TEST_MODULES = ("tests.", "test.")
"""Rust keeps a file's tests in it."""


class Candidates(NamedTuple):
    files: Integers
    chunks: Integers
    chunk_files: Integers
    """For each chunk, its file's place in `files`."""
    file_signals: dict[str, Floats]
    chunk_signals: dict[str, Floats]
    term_weights: dict[int, float]
    terms_found: list[set[int]]
    """For each chunk, the task's terms in its text."""
    phrase_held: Floats
    """For each chunk, how much of the title stands in it word for word."""


def greatest(values: Floats, groups: Integers, size: int) -> Floats:
    by_group = np.zeros(size)
    np.maximum.at(by_group, groups, values)
    return by_group


def _best(scores: Floats, ties: Integers) -> Integers:
    rows = np.flatnonzero(scores > 0)
    return rows[np.lexsort((ties[rows], -scores[rows].round(9)))]


def _named(index: Index, task: Task, priors: Floats) -> Floats:
    """Give, for each chunk, how surely the task names a symbol in it. A name that many share says less."""
    places, rows, _ = index.find("defines", spellings(task.names))
    weights = priors[index.file_of[rows]] ** 4
    sharers = np.bincount(places, weights, len(task.names)).clip(min=1)
    sureness = np.array(list(task.names.values())) / np.sqrt(sharers)
    return greatest(sureness[places] * priors[index.file_of[rows]], rows, len(index.chunks))


def _phrase_held(project: Project, task: Task, priors: Floats) -> Floats:
    """Find the chunks that hold the task's phrase. The index knows its words, and only the text their order."""
    index, words = project.index, {word.decode(errors="replace") for word in task.phrase}
    held, phrase = np.zeros(len(index.chunks)), b" %b " % b" ".join(task.phrase)
    chunks, counts = np.unique(index.find("spelling", spellings(words))[1], return_counts=True)
    chunks = chunks[counts == len(words)]
    files = index.file_of[chunks]
    for chunk in chunks[_best(priors[files], index.alphabetical[files])[:_READ_FOR_A_PHRASE]].tolist():
        file, first, last, _ = index.chunks[chunk].item()
        if phrase in b" %b " % b" ".join(words_of(b" ".join(project.lines(file)[first - 1 : last]))):
            held[chunk] = task.phrase_share * priors[file]
    return held


def _mentioning(index: Index, task: Task, priors: Floats) -> Floats:
    """Give, for each chunk, how many of the identifiers that the task writes as code it uses. Rare ones count most."""
    places, rows, _ = index.find("spelling", spellings(task.identifiers))
    worth = np.array(list(task.identifiers.values()))[places] / np.sqrt(np.bincount(places)[places])
    return np.sqrt(np.bincount(rows, worth, len(index.chunks)) * priors[index.file_of])


def _qualified(task: Task, owner: str, name: str) -> float:
    """How surely the task names both a method and its class."""
    return task.names.get(owner.rpartition(".")[2].lower(), 0) * task.names.get(name.lower(), 0)


def _shared_pairs(found: list[set[tuple[int, int]]], term_weights: dict[int, float]) -> Floats:
    """Score each chunk by the task's pairs of neighbouring terms that it has. Rare pairs count most."""
    holders = Counter(itertools.chain.from_iterable(found))
    worth = {pair: min(map(term_weights.__getitem__, pair)) / math.sqrt(count) for pair, count in holders.items()}
    return np.log1p([math.fsum(map(worth.__getitem__, pairs)) for pairs in found]) / 2


def gather(project: Project, task: Task) -> Candidates | None:
    """Pick and measure the candidates. Gives `None` if no file that the caller may see has any of the task's words."""
    if not len(project.index.chunks):
        return None
    index, matches = project.index, Matches(project.index, task)
    file_of, size = index.file_of, len(index.paths)
    named, phrase_held = _named(index, task, matches.priors), _phrase_held(project, task, matches.priors)
    best_chunk, named_in = greatest(matches.chunk, file_of, size), greatest(named, file_of, size)
    asked_for = named_in * (2 if task.is_lookup else 0.3) + 4 * greatest(phrase_held, file_of, size)
    first_pass = unit(best_chunk + matches.file + asked_for)

    readable = filter(project.source, _best(first_pass * (matches.chunk_counts > 0), index.alphabetical).tolist())
    files = np.array(list(itertools.islice(readable, _FILES)), np.intp)
    if not len(files):
        return None
    place = np.full(size, -1)
    place[files] = np.arange(len(files))
    promise = (matches.chunk + 0.3 * named + phrase_held) * first_pass[file_of] ** 1.5 * (place[file_of] >= 0)
    leaders = [(rows := index.chunks_in(file))[promise[rows.start : rows.stop].argmax()] for file in files]
    chunks = np.union1d(leaders, _best(promise, place[file_of])[:_CHUNKS]).astype(np.intp)
    chunk_files = place[file_of[chunks]]

    seeds = np.zeros(size)
    seeds[files[:_SEEDS]] = first_pass[files[:_SEEDS]] ** 4
    # Without the restarts, what is left is the rank that a file owes to its neighbours.
    pagerank = index.graph.pagerank(seeds) - seeds / (2 * seeds.sum())

    term_weights = dict(zip(task.terms.tolist(), matches.weights.tolist(), strict=True))
    readings = [_read(project, task, chunk, term_weights) for chunk in chunks.tolist()]
    code_match, code_share, branches = np.array([each[2:] for each in readings]).T
    pairs = _shared_pairs([each.pairs for each in readings], term_weights)
    priors, symbols = matches.priors[file_of[chunks]], index.chunks["symbol"][chunks]
    kinds = np.append(index.symbols["kind"], -1)[symbols]
    names = [("", "") if row == NO_SYMBOL else split_name(index.symbol(row)) for row in symbols.tolist()]
    qualified = np.array([_qualified(task, *each) for each in names]) * priors
    letters = np.array([task.letters_of(name) for _, name in names])
    in_tests = np.array([f"{owner}.".startswith(_TEST_MODULES) for owner, _ in names])
    mentioning = _mentioning(index, task, matches.priors)
    languages = [index.languages.of(index.paths[file]) for file in files]
    _, branching, branch_counts = index.find("spelling", spellings(["if"]))
    is_named = np.array([task.names_file(index.paths[file]) for file in files], np.float64)
    in_scope = np.bincount(index.find("path", task.scope)[1], minlength=size) / max(len(task.scope), 1)

    def best_in_file(values: Floats) -> Floats:
        return greatest(values, chunk_files, len(files))

    file_signals = {
        "words": matches.file[files],
        "title": unit(np.bincount(file_of, matches.chunk_by_title**4, size) ** 0.25)[files],
        "path words": matches.path[files],
        "path named": is_named / math.sqrt(is_named.sum() or 1),
        "scope": (in_scope * matches.priors)[files],
        "size": np.log(matches.chunk_counts[files]) / 5,
        "not source": (index.roles[files] != Role.SOURCE) * 1.0,
        "not code": np.array([not language or language.is_prose for language in languages], np.float64),
        "best chunk": best_chunk[files],
        "name words": greatest(matches.name, file_of, size)[files],
        "name letters": best_in_file(letters / np.array([len(name) or 1 for _, name in names]) * priors),
        "symbol named": named_in[files],
        "method named": best_in_file(qualified),
        "identifiers": greatest(mentioning, file_of, size)[files],
        "code words": best_in_file(unit(code_match * priors)),
        "pairs": best_in_file(pairs * priors),
        "branches": np.log1p(np.bincount(file_of[branching], branch_counts, size)[files]) / 6,
        "pagerank": unit(pagerank[files].round(12)),
    }
    chunk_signals = {
        "words": matches.chunk[chunks],
        "best in file": matches.chunk[chunks] / best_chunk[file_of[chunks]].clip(min=1e-9),
        "distinct": unit(matches.distinct[chunks]),
        "name words": matches.name_share[chunks],
        "name letters": np.log1p(letters) / 2,
        "owner words": matches.owner[chunks],
        "symbol named": named[chunks],
        "method named": qualified,
        "identifiers": mentioning[chunks],
        "pairs": pairs,
        "definition": np.isin(kinds, [KINDS.index(kind) for kind in ("function", "type", "section")]) * 1.0,
        "preamble": ((index.chunks["first"][chunks] == 1) & (symbols == NO_SYMBOL)) * 1.0,
        "branches": np.log1p(branches) / 3,
        "lines": np.log(index.chunks["last"][chunks] - index.chunks["first"][chunks] + 1) / 5,
        "code share": code_share,
        "rivals": np.log(matches.chunk_counts[file_of[chunks]]) / 5,
        "not source": ((index.roles[file_of[chunks]] != Role.SOURCE) | in_tests) * 1.0,
    }
    found = [each.terms for each in readings]
    return Candidates(files, chunks, chunk_files, file_signals, chunk_signals, term_weights, found, phrase_held[chunks])


class _Reading(NamedTuple):
    """The signals that need a chunk's text."""

    terms: set[int]
    pairs: set[tuple[int, int]]
    code_match: float
    code_share: float
    branches: int


def _read(project: Project, task: Task, chunk: int, term_weights: dict[int, float]) -> _Reading:
    file, first, last, _ = project.index.chunks[chunk].item()
    text = b"\n".join(project.lines(file)[first - 1 : last])[:_READ_BYTES]
    words, code = words_of(text), code_words_of(text)
    in_order = list(itertools.chain.from_iterable(map(terms_of, words)))
    terms = term_weights.keys() & set(in_order)
    in_code = terms & set().union(*map(terms_of, set(code)))
    pairs, code_match = (
        task.pairs.intersection(itertools.pairwise(in_order)),
        math.fsum(map(term_weights.__getitem__, in_code)),
    )
    return _Reading(terms, pairs, code_match, len(code) / (len(words) or 1), code.count(b"if"))
