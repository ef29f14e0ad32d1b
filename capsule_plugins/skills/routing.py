"""Choose a skill for a request. A wrong skill costs more than none, so doubt means none."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Literal, NamedTuple

from capsule_plugins.skills import evidence
from capsule_plugins.skills.catalogue import Skill

_ENOUGH = 1.12
_LEAD = 1.3


class Candidate(NamedTuple):
    score: float
    skill: Skill
    words: tuple[str, ...]
    """The words of the request that speak for it."""


class Route(NamedTuple):
    """The skill that was chosen, if any, and why."""

    skill: Skill | None
    reason: Literal["named", "fits", "ambiguous", "no fit"]
    candidates: list[Candidate]


def route(text: str, skills: Sequence[Skill]) -> Route:
    """Choose the skill that the request names, or else one with enough evidence and a clear lead."""
    named = [skill for skill in skills if _is_named(skill, text)]
    if len(named) == 1:
        return Route(named[0], "named", [])
    candidates = _ranked(evidence.Request.of(text), named or [skill for skill in skills if not skill.by_name_only])
    if not candidates or candidates[0].score < _ENOUGH:
        return Route(None, "no fit", candidates)
    if len(candidates) > 1 and candidates[0].score < candidates[1].score * _LEAD:
        return Route(None, "ambiguous", candidates)
    return Route(candidates[0].skill, "fits", candidates)


def _ranked(request: evidence.Request, skills: Sequence[Skill]) -> list[Candidate]:
    profiles = [evidence.profile_of(skill.name, skill.description) for skill in skills]
    spread = Counter(term for profile in profiles for term in profile.terms)
    candidates = [
        Candidate(round(score, 3), skill, tuple(word for term, word in request.typed.items() if term in profile.terms))
        for skill, profile in zip(skills, profiles, strict=True)
        if (score := evidence.score(request, profile, spread, len(skills))) > 0
    ]
    return sorted(candidates, key=lambda candidate: -candidate.score)


def _is_named(skill: Skill, request: str) -> bool:
    short = skill.name.rpartition(":")[2]
    if short.casefold() not in request.casefold():
        return False
    name = rf"(?:{re.escape(skill.name)}|{re.escape(short)})(?![\w/-]|\.\w)"
    return bool(re.search(rf"(?i)(?:^\s*/|(?<!\S)\$){name}|(?<![\w-]){name}[`'\"]? skill\b", request))
