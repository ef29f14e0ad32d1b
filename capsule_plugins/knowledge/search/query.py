"""Read a query: which terms it asks for, how much each counts, and what a misspelt word stands for.

Only terms reach FTS5, each in quotes, so no query can be taken for its syntax.
"""

import difflib
import itertools
import json
import math
import sqlite3
import string
from typing import NamedTuple

from capsule_plugins.kit.words import stem
from capsule_plugins.knowledge.index import terms

_MOST_WORDS = 32
_MOST_TERMS = 48
_MOST_CORRECTIONS = 3
_PART_WEIGHT = 0.3
_CORRECTION_WEIGHT = 0.8


class Term(NamedTuple):
    text: str
    chunks: int
    """How many passages hold it."""
    weight: float


class Query(NamedTuple):
    text: str
    terms: list[Term]
    """The rarest first."""
    pairs: list[str]
    """Terms that are neighbours in the query."""
    corrections: dict[str, str]
    """Words that the index lacks, each with the closest that it has."""


def parse(text: str, db: sqlite3.Connection, chunk_count: int) -> Query:
    """Turn a query into weighted terms that the index holds."""
    words = [word for word in terms.WORD.findall(text) if terms.forms(word)]
    keywords = [word for word in words if word.lower() not in terms.STOP_WORDS]
    keywords = (keywords or words)[:_MOST_WORDS]
    counts: dict[str, int] = {}
    shares: dict[str, float] = {}
    corrections: dict[str, str] = {}

    def ask(form: str, share: float) -> bool:
        term = stem(form)
        if term not in counts:
            row = db.execute("SELECT chunks FROM term WHERE text = ?", (term,)).fetchone()
            counts[term] = row[0] if row else 0
        if counts[term]:
            shares[term] = max(share, shares.get(term, 0))
        return bool(counts[term])

    def ask_or_correct(form: str, share: float) -> bool:
        if ask(form, share):
            return True
        found = [other for other in _corrections_of(form, db) if ask(other, share * _CORRECTION_WEIGHT)]
        if found:
            corrections[form] = found[0]
        return bool(found)

    for word in keywords:
        whole, *parts = forms = terms.forms(word)
        if terms.is_unspaced(word):
            for form in forms[:_MOST_TERMS]:
                ask(form, 1 if len(form) > 1 or len(forms) == 1 else _PART_WEIGHT / 2)
            continue
        found = ask_or_correct(whole, 1)
        for part in parts[:8]:
            if len(part) < 2 or part in terms.STOP_WORDS:
                continue
            if found:
                ask(part, _PART_WEIGHT)
            else:
                ask_or_correct(part, 1)
    for left, right in itertools.pairwise(words[:_MOST_WORDS]):
        if left in keywords and right in keywords:
            ask(terms.normalize(left + right), 0.5)  # "time zone" is also written "timezone".

    weighed = [
        Term(term, counts[term], share * math.log(1 + (chunk_count - counts[term] + 0.5) / (counts[term] + 0.5)))
        for term, share in shares.items()
    ]
    kept = sorted(weighed, key=lambda term: -term.weight)[:_MOST_TERMS]
    ordered = terms.terms_of(" ".join(words[:_MOST_WORDS])).split()
    pairs = [f" {a} {b} " for a, b in itertools.pairwise(ordered) if a in shares and b in shares]
    return Query(text, sorted(kept, key=lambda term: term.chunks), pairs[:_MOST_TERMS], corrections)


def _corrections_of(word: str, db: sqlite3.Connection) -> list[str]:
    """List the indexed words that are one typo from *word*, or else contain it, or else are two typos from it."""
    if len(word) < 4 or word.isdigit():
        return []
    found: list[str] = []
    # In a code or a hash, another digit is another thing.
    if word.isalpha():
        typos = json.dumps(_typos(word))
        found = [row[0] for row in db.execute("SELECT text FROM word, json_each(?) ON text = value", (typos,))]
    found = found or _containing([word], db)
    if not found and len(word) >= 8 and word.isalpha():
        third = max(3, len(word) // 3)
        near = _containing([word[:third], word[third:-third] if len(word) > 8 else word[2:5], word[-third:]], db)
        found = [other for other in near if abs(len(other) - len(word)) <= 2]
        return difflib.get_close_matches(word, found, _MOST_CORRECTIONS, 0.8)
    # Writers swap and drop letters more often than they hit a wrong one, and seldom miss the first.
    found.sort(key=lambda other: (sorted(other) != sorted(word), other[0] != word[0], abs(len(other) - len(word) - 1)))
    return found[:_MOST_CORRECTIONS]


def _containing(pieces: list[str], db: sqlite3.Connection) -> list[str]:
    expression = " OR ".join(f'"{piece}"' for piece in pieces)
    return [row[0] for row in db.execute("SELECT text FROM word_piece(?) LIMIT 1000", (expression,))]


def _typos(word: str) -> list[str]:
    letters = string.ascii_lowercase
    if not word.isascii():
        # The letters of an alphabet lie close together.
        middle = ord(max(word))
        letters = "".join(filter(str.isalpha, map(chr, range(middle - 40, middle + 40))))
    cuts = [(word[:at], word[at:]) for at in range(len(word) + 1)]
    return list(
        {
            *(head + tail[1:] for head, tail in cuts),
            *(head + tail[1:2] + tail[:1] + tail[2:] for head, tail in cuts),
            *(head + letter + tail[skip:] for head, tail in cuts for letter in letters for skip in (0, 1)),
        }
    )
