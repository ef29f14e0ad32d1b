"""Weigh what the words of a request say for one skill."""

import functools
import itertools
import math
import re
from collections import Counter
from typing import NamedTuple

from capsule_plugins.skills.vocabulary import stem, weight, words

_IN_NAME = 0.9
"""A bonus that the words of a skill's name share among them."""
_PROPER = 1.5
"""The factor for the name of a product or a format."""
_KIN, _KIN_LETTERS = 0.75, 6
"""The factor for a word that only starts as one of the skill's does, and the least that they must share."""
_AGREEMENT, _PHRASE, _WHOLE_NAME = 0.7, 0.5, 0.5
"""Bonuses for a second shared word, for each shared pair of words, and for all words of the name."""
_ALONE = 0.15
"""The cost of sharing only one word, unless it is such a name."""
_NO_SUPPORT, _WEAK_SUPPORT = 0.2, 0.5
"""Bounds on the worth of the shared words other than the best."""
_UNEXPLAINED = 0.6
"""How much the words of the request count that the skill says nothing of."""
_DOUBT = 0.45
"""The factor for each sign that the words are shared by chance."""

_EXCLUSION = re.compile(
    r"(?i)\b(?:(?:do not|don['’]t|never|should not|must not) (?:be )?(?:use|trigger|invoke|activate)d?"
    r"|not (?:intended |meant )?for)\b.*?(?:[.;](?=\s)|$)|(?:^|(?<=[.;] ))For [^.;]*, (?:see|use) [\w-]+-[\w-]+"
)
_WRITTEN_AS_A_NAME = re.compile(r"(?<=[^.!?\s] )\(?[A-Z]\w+|(?<=[\s(]\.)\w+|\b\w+[A-Z0-9]\w*")
_QUESTION = re.compile(
    r"(?i)\W*(?:who|what|when|where|why|which|is|are|was|were|does|did|how (?!do i|can i|should i|to\b)"
    r"|explain|define|describe|tell me)\b"
)
_WRITING_ABOUT = re.compile(r"(?i)\b(?:poem|haiku|limerick|song|joke|story|essay)s? (?:about|on)\b")
_OPENING_VERB = re.compile(r"\A\s*([A-Za-z][a-z]+) (?:an?|the|this|these|some|all|me|my|our|in|out|up)\b")
_OWN_WORK = re.compile(r"(?i)\b(?:my|our|we|I|this|these|here)\b|\w\.[a-z]|`")


class Request(NamedTuple):
    typed: dict[str, str]
    """Each term that says something, and the word that stood for it."""
    phrases: frozenset[tuple[str, str]]
    common_words: frozenset[str]
    """Terms that name no product here: a writer who uses capitals gave them none, or they are the opening verb."""
    is_talk: bool
    """It asks about a subject, and for no work on anything of the user's."""

    @classmethod
    def of(cls, text: str) -> "Request":
        typed = {stem(word): word for word in words(text) if weight(stem(word))}
        uses_capitals = text.lstrip()[:1].isupper()
        lower_case = {term for term, word in typed.items() if uses_capitals and word.islower()}
        file_endings = {stem(ending) for ending in re.findall(r"\.([a-z]+)\b", text)}
        opening_verb = {stem(word) for word in _OPENING_VERB.findall(text)}
        return cls(
            typed=typed,
            phrases=_phrases(text),
            common_words=frozenset((lower_case - file_endings) | opening_verb),
            is_talk=bool(_QUESTION.match(text) or _WRITING_ABOUT.search(text)) and not _OWN_WORK.search(text),
        )


class Profile(NamedTuple):
    """The terms by which a skill describes itself."""

    name: frozenset[str]
    terms: frozenset[str]
    proper: frozenset[str]
    """Those that it writes as the names of products and formats are written."""
    capitalised: frozenset[str]
    """Those that its description never writes in lower case."""
    phrases: frozenset[tuple[str, str]]
    excluded: frozenset[str]
    """Those that stand only in a sentence about what it is not for."""


@functools.lru_cache(maxsize=2048)
def profile_of(name: str, description: str) -> Profile:
    name = name.rpartition(":")[2]
    wanted = _EXCLUSION.sub(" ", re.sub(r"(?i)\bth(?:is|e) skill\b", "", description))
    in_name = frozenset(term for term in _terms(name) if weight(term) > 0.1)
    terms = in_name.union(_terms(wanted))
    proper = frozenset(_terms(" ".join(_WRITTEN_AS_A_NAME.findall(wanted))))
    return Profile(
        name=in_name,
        terms=terms,
        proper=proper,
        capitalised=proper - {stem(word) for word in words(wanted) if word.islower()},
        phrases=_phrases(wanted) | _phrases(name),
        excluded=frozenset(_terms(description)) - terms,
    )


def score(request: Request, profile: Profile, spread: Counter[str], skill_count: int) -> float:
    """Give the evidence that a skill fits a request. *spread* counts the skills that use each term."""
    evidence = _shared_terms(request, profile, spread, skill_count)
    if not evidence:
        return 0
    asked = request.typed.keys()
    best, *others = sorted(evidence, key=lambda term: (-evidence[term], term))
    support = sum(evidence[term] for term in others)

    total = sum(evidence.values())
    # One shared word is often chance, and two seldom are.
    total += _AGREEMENT * min(evidence[others[0]], 0.5) if others else 0
    total -= _ALONE if support < _NO_SUPPORT and profile.proper.isdisjoint(evidence) else 0
    total += sum(_PHRASE * min(1, weight(a) + weight(b)) for a, b in request.phrases & profile.phrases)
    if profile.name and profile.name <= asked:
        total += _WHOLE_NAME * min(1, sum(map(weight, profile.name)))
    total -= sum(map(weight, asked & profile.excluded))
    # A long request shares some words with any skill by chance.
    total /= 1 + _UNEXPLAINED * math.log1p(sum(map(weight, asked - evidence.keys())))

    if request.is_talk:
        total *= _DOUBT
    # "linear equations" has nothing to do with Linear.
    if support < _WEAK_SUPPORT and best in profile.capitalised and best in request.common_words:
        total *= _DOUBT
    return total


def _shared_terms(request: Request, profile: Profile, spread: Counter[str], skill_count: int) -> dict[str, float]:
    """Give each term of the request that the skill uses, or nearly, with its worth."""
    in_name = 1 + _IN_NAME / max(len(profile.name), 1.5)

    def worth(term: str) -> float:
        rarity = math.pow(1 + (spread[term] - 1) * 8 / max(skill_count, 30), -0.75)
        proper = _PROPER if term in profile.proper and weight(term) == 1 else 1
        return weight(term) * proper * (in_name * math.sqrt(rarity) if term in profile.name else rarity)

    asked = request.typed.keys()
    shared = {term: worth(term) for term in asked & profile.terms}
    for term in asked - profile.terms:
        if len(term) >= _KIN_LETTERS and weight(term) == 1:
            kin = [other for other in profile.terms - asked if _are_kin(term, other)]
            shared |= {term: _KIN * max(map(worth, kin))} if kin else {}
    return shared


def _are_kin(one: str, other: str) -> bool:
    """Say whether two words share a root, as docker and dockerfile do, or transcript and transcribe."""
    shared = max(_KIN_LETTERS, min(len(one), len(other)) - 1)
    return len(other) >= _KIN_LETTERS and one[:shared] == other[:shared]


def _terms(text: str) -> list[str]:
    return [stem(word) for word in words(text)]


def _phrases(text: str) -> frozenset[tuple[str, str]]:
    clauses = re.split(r"[,;:()]|\.\s", text)
    return frozenset(pair for clause in clauses for pair in itertools.pairwise(filter(weight, _terms(clause))))
