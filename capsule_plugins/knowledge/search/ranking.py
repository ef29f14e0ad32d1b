"""Choose the best passages for a query. FTS5 proposes a bounded number, and they are scored here."""

import itertools
import json
import math
import re
import sqlite3
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from capsule_plugins.knowledge.index.database import CHUNK_BITS
from capsule_plugins.knowledge.search.query import Query, Term

# BM25 takes about two microseconds a row, and a common word is in tens of thousands.
_ROWS_TO_RANK = 1500
_CANDIDATES = 60
_TITLE, _HEADING = 2.0, 1.0
"""How many mentions a term in the title or a heading stands for."""
_PAIR = 0.15
"""The bonus for two terms that are neighbours in both query and passage."""
_SATURATION, _LENGTH = 1.2, 0.4
"""BM25's k1 and b, for a passage."""
_HALF_SHARE, _ABOUTNESS = 1 / 15, 0.75
"""A term in this share of a document's passages counts half, and the document's score counts by this power."""
_DOCUMENTS_WEIGHED, _TERMS_WEIGHED = 10, 4
_SUPPORT = (1.0, 0.25, 0.15, 0.1, 0.05)
"""What a document's best passages add to its score."""
_REPEAT = 0.7
"""A further passage of one document counts this much of the one before, so that other documents get a place."""
_LINK = re.compile(r"\[[^][\n]*\]\([^()\s]*\)")
_LINKS = 0.7
"""What a passage of nothing but links loses."""


class Scope(NamedTuple):
    """Which passages may be hits."""

    documents: Sequence[int] | None = None
    code: bool | None = None

    def condition(self, column: str) -> str:
        conditions = ["1"]
        if self.documents is not None:
            low, high = min(self.documents) << CHUNK_BITS, (max(self.documents) + 1) << CHUNK_BITS
            listed = ",".join(map(str, self.documents))
            conditions.append(f"{column} >= {low} AND {column} < {high} AND {column} >> {CHUNK_BITS} IN ({listed})")
        if self.code is not None:
            conditions.append(f"(SELECT code FROM chunk AS c WHERE c.id = {column}) = {int(self.code)}")
        return " AND ".join(conditions)


def rank(query: Query, scope: Scope, db: sqlite3.Connection) -> list[int]:
    """Give the ids of chunks, the best first."""
    rows = db.execute(
        "SELECT chunk.id, passage.title, heading, body, text FROM json_each(?) "
        "CROSS JOIN passage ON passage.rowid = value CROSS JOIN chunk ON chunk.id = value",
        (json.dumps(_candidates(query.terms, scope, db)),),
    ).fetchall()
    usual_length = sum(len(row[3]) for row in rows) / max(1, len(rows))
    by_document: dict[int, list[tuple[float, int]]] = defaultdict(list)
    for chunk_id, title, heading, body, text in rows:
        score = _score(query, title, heading, body, usual_length) * _link_factor(text)
        by_document[chunk_id >> CHUNK_BITS].append((score, chunk_id))
    documents = sorted(map(_scores_within_document, by_document.values()), reverse=True)
    ranked: list[tuple[float, int]] = []
    for passages in documents[:_DOCUMENTS_WEIGHED]:
        factor = _aboutness(passages[0][1] >> CHUNK_BITS, query, db) if len(documents) > 1 else 1
        ranked += [(score * factor, chunk_id) for score, chunk_id in passages]
    others = sorted(itertools.chain.from_iterable(documents[_DOCUMENTS_WEIGHED:]), reverse=True)
    return [chunk_id for _, chunk_id in (*sorted(ranked, reverse=True), *others)]


def literal(text: str, scope: Scope, db: sqlite3.Connection) -> list[int]:
    """Scan for a query that has no word, such as an operator."""
    where = f"{scope.condition('chunk.id')} AND instr(text, ?)"
    return [row[0] for row in db.execute(f"SELECT id FROM chunk WHERE {where} LIMIT {_CANDIDATES}", (text,))]


def _scores_within_document(passages: list[tuple[float, int]]) -> list[tuple[float, int]]:
    """Raise a document's best passage by its others, and lower those so that other documents get a turn."""
    passages = sorted(passages, key=lambda passage: (-passage[0], passage[1]))
    support = sum(share * score for share, (score, _) in zip(_SUPPORT, passages, strict=False))
    further = [(score * _REPEAT**place, at) for place, (score, at) in enumerate(passages[1:], 1)]
    return [(support, passages[0][1]), *further]


def _aboutness(document: int, query: Query, db: sqlite3.Connection) -> float:
    """Score a whole document, since one about a subject has the query's words all through it, if seldom together."""
    span = (document << CHUNK_BITS, ((document + 1) << CHUNK_BITS) - 1)
    (length,) = db.execute("SELECT count(*) FROM chunk WHERE id BETWEEN ? AND ?", span).fetchone()
    score = 0.0
    for term in sorted(query.terms, key=lambda term: -term.weight)[:_TERMS_WEIGHED]:
        counting = "SELECT count(*) FROM passage(?) WHERE rowid BETWEEN ? AND ?"
        (count,) = db.execute(counting, (_any([term]), *span)).fetchone()
        score += term.weight * count / (count + _HALF_SHARE * max(length, 1))
    return math.pow(score, _ABOUTNESS)


def _score(query: Query, title: str, heading: str, body: str, usual_length: float) -> float:
    damping = _SATURATION * (1 - _LENGTH + _LENGTH * len(body) / usual_length)
    score = covered = total = 0.0
    for term in query.terms:
        word = f" {term.text} "
        total += term.weight
        if count := body.count(word) / damping + _HEADING * (word in heading) + _TITLE * (word in title):
            score += term.weight * count / (1 + count)
            covered += term.weight
    pairs = sum(pair in body or pair in heading for pair in query.pairs)
    return score * (1 + covered / total) * (1 + _PAIR * min(pairs, 3))


def _link_factor(text: str) -> float:
    """Give the discount for a passage that is mostly links, which only point at an answer."""
    return 1 - _LINKS * sum(map(len, _LINK.findall(text))) / len(text)


def _candidates(terms: list[Term], scope: Scope, db: sqlite3.Connection) -> list[int]:
    found: set[int] = set()

    def propose(expression: str) -> None:
        matches = (
            "SELECT rowid, bm25(passage, 2, 2, 1) AS score FROM passage(?) "
            f"WHERE {scope.condition('passage.rowid')} LIMIT {_ROWS_TO_RANK}"
        )
        best = f"SELECT rowid FROM ({matches}) ORDER BY score LIMIT {_CANDIDATES}"
        found.update(row[0] for row in db.execute(best, (expression,)))

    if not terms:
        return []
    rare_count = rows = 0
    while rare_count < len(terms) and (rows := rows + terms[rare_count].chunks) <= _ROWS_TO_RANK:
        rare_count += 1
    rare, common = terms[:rare_count], terms[rare_count:]
    if rare:
        propose(f"({_any(rare)}) AND ({_any(rare + common[:2])})" if common else _any(rare))
    # From narrow to wide, since a proposal ranks only its first rows.
    narrowing = [" AND ".join(_any([term]) for term in common[:3])] if len(common) > 2 else []
    if len(common) > 1:
        narrowing.append(f"{_any(common[:1])} AND ({_any(common[1:3])})")
    if common:
        narrowing += [f"{{title heading}}: {_any(common[:1])}", _any(common[:1]), _any(common)]
    for step, expression in enumerate(dict.fromkeys(narrowing)):
        if (step == 0 and len(common) > 1) or len(found) < _CANDIDATES:
            propose(expression)
    return sorted(found)


def _any(terms: list[Term]) -> str:
    return " OR ".join(f'"{term.text}"' for term in terms)
