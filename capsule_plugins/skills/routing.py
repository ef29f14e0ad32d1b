"""Weigh a request against each skill. A wrong skill costs more than none, so doubt means none."""

import functools
import itertools
import math
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from capsule_plugins.skills.catalogue import Skill
from capsule_plugins.skills.vocabulary import stem, weight, words

_ENOUGH = 1.25
_LEAD = 1.3
_IN_NAME, _PROPER, _WHOLE_NAME, _PHRASE = 0.9, 1.5, 0.5, 0.5
_AGREEMENT, _ALONE, _KIN, _KIN_LETTERS = 0.7, 0.15, 0.75, 6
_UNEXPLAINED = 0.08
"""What each word of the request costs that the skill says nothing of."""
_EXCLUSION = re.compile(
    r"(?i)\b(?:(?:do not|don['’]t|never|should not|must not) (?:be )?(?:use|trigger|invoke|activate)d?"
    r"|not (?:intended |meant )?for)\b.*?(?:[.;](?=\s)|$)|(?:^|(?<=[.;] ))For [^.;]*, (?:see|use) [\w-]+-[\w-]+"
)


class Candidate(NamedTuple):
    score: float
    skill: Skill
    words: tuple[str, ...]
    """The words of the request that speak for it."""


class Route(NamedTuple):
    skill: Skill | None
    reason: str
    candidates: list[Candidate]


class _Profile(NamedTuple):
    name: frozenset[str]
    terms: frozenset[str]
    proper: frozenset[str]
    """Terms that it writes as the names of products and formats are written."""
    phrases: frozenset[tuple[str, str]]
    excluded: frozenset[str]


def route(request: str, skills: Sequence[Skill]) -> Route:
    named = [skill for skill in skills if _is_named(skill, request)]
    if len(named) == 1:
        return Route(named[0], "named", [])
    open_to_all = named or [skill for skill in skills if not skill.by_name_only]
    profiles = [_profile(skill.name, skill.description) for skill in open_to_all]
    spread = Counter(term for profile in profiles for term in profile.terms)
    typed = {stem(word): word for word in words(request) if weight(stem(word))}
    phrases = _phrases(request)
    candidates = [
        Candidate(round(score, 3), skill, tuple(word for term, word in typed.items() if term in profile.terms))
        for skill, profile in zip(open_to_all, profiles, strict=True)
        if (score := _score(set(typed), phrases, profile, spread, len(profiles))) > 0
    ]
    candidates.sort(key=lambda candidate: -candidate.score)
    if not candidates or candidates[0].score < _ENOUGH:
        return Route(None, "no fit", candidates)
    if len(candidates) > 1 and candidates[0].score < candidates[1].score * _LEAD:
        return Route(None, "ambiguous", candidates)
    return Route(candidates[0].skill, "fits", candidates)


def _is_named(skill: Skill, request: str) -> bool:
    short = skill.name.rpartition(":")[2]
    if short.casefold() not in request.casefold():
        return False
    name = rf"(?:{re.escape(skill.name)}|{re.escape(short)})(?![\w/-]|\.\w)"
    return bool(re.search(rf"(?i)(?:^\s*/|(?<!\S)\$){name}|(?<![\w-]){name}[`'\"]? skill\b", request))


def _phrases(text: str) -> set[tuple[str, str]]:
    found: set[tuple[str, str]] = set()
    for clause in re.split(r"[,;:()]|\.\s", text):
        terms = [term for term in map(stem, words(clause)) if weight(term)]
        found.update(itertools.pairwise(terms))
    return found


@functools.lru_cache(maxsize=2048)
def _profile(name: str, description: str) -> _Profile:
    name, wanted = name.rpartition(":")[2], _EXCLUSION.sub(" ", re.sub(r"(?i)\bth(?:is|e) skill\b", "", description))
    in_name = frozenset(term for term in map(stem, words(name)) if weight(term) > 0.1)
    terms = in_name | {stem(word) for word in words(wanted)}
    marked = re.findall(r"(?<=[^.!?\s] )\(?[A-Z]\w+|(?<=[\s(]\.)\w+|\b\w+[A-Z0-9]\w*", wanted)
    return _Profile(
        name=in_name,
        terms=terms,
        proper=frozenset(stem(word) for each in marked for word in words(each)),
        phrases=frozenset(_phrases(wanted) | _phrases(name)),
        excluded=frozenset(stem(word) for word in words(description)) - terms,
    )


def _score(
    asked: set[str], phrases: set[tuple[str, str]], profile: _Profile, spread: Counter[str], count: int
) -> float:
    in_name = 1 + _IN_NAME / max(len(profile.name), 1.5)

    def worth(term: str) -> float:
        rarity = float((1 + (spread[term] - 1) * 8 / max(count, 30)) ** -0.75)
        proper = _PROPER if term in profile.proper and weight(term) == 1 else 1
        return weight(term) * proper * (in_name * math.sqrt(rarity) if term in profile.name else rarity)

    evidence = {term: worth(term) for term in asked & profile.terms}
    for term in asked - profile.terms:
        if len(term) >= _KIN_LETTERS and weight(term) == 1:
            kin = [other for other in profile.terms - asked if _are_kin(term, other)]
            evidence |= {term: _KIN * max(map(worth, kin))} if kin else {}
    if not evidence:
        return 0
    # One shared word is often chance, and two seldom are.
    first, *others = sorted(evidence.values(), reverse=True)
    score = first + sum(others) + _AGREEMENT * min(sum(others[:1]), 0.5)
    score -= _ALONE * (sum(others) < 0.2 and profile.proper.isdisjoint(evidence))
    score += sum(_PHRASE * min(1, weight(a) + weight(b)) for a, b in phrases & profile.phrases)
    if profile.name and profile.name <= asked:
        score += _WHOLE_NAME * min(1, sum(map(weight, profile.name)))
    score -= sum(weight(term) for term in asked & profile.excluded)
    # A long request shares some words with any skill by chance.
    return score / (1 + _UNEXPLAINED * sum(map(weight, asked - evidence.keys())))


def _are_kin(one: str, other: str) -> bool:
    """As docker and dockerfile are, or transcript and transcribe."""
    shared = max(_KIN_LETTERS, min(len(one), len(other)) - 1)
    return len(other) >= _KIN_LETTERS and one[:shared] == other[:shared]
