"""Keep a packet under its budgets, although tokens can only be estimated."""

import math
import re
from collections.abc import Callable
from typing import NamedTuple

# Each letter, then the letters that often follow it in code and in English.
_USUAL_PAIRS = """abcdfgiklmnprstuvxy baeijlorsuy cacehiklorstuy dabdeijlmosu eabcdefgilmnopqrstuvwxy faefilorstu
geghilnorstu haeiortu iabcdefglmnoprstvxz jae keisw ladefilostuy mabeimopsu nacdefgiklnopstuvy oabcdfgiklmnoprstuvw
padehiloprstuy qu racdefgiklmnorstuvy sacehiklnopstuy tacdehioprstuy uabcefgilmnprst vaeio waehinors xaceipt
yenopst ze"""
_USUAL = frozenset(row[0] + letter for row in _USUAL_PAIRS.split() for letter in row[1:])
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_PUNCTUATION = re.compile(r"[!-/:-@\[-`{-~]{4,}")
_ODD_CASE = re.compile(r"[a-z][A-Z](?![a-z]{2})")
_UNMERGED = re.compile(
    r"[\0-\x08\x0b-\x1f\x7f]|(?<=\t) (?= *\t)|(?<=[\x0b-\r]) |([!$%&*+?^|~@#`])(?!\1)(?=[!$%&*+?^|~@#`])"
)
"""Control characters, spaces among them or among tabs, and rare signs side by side take a token each."""
_MARGIN, _SPREAD = 1.06, 1.4
ANY_ID = "cap_1a2b3c4d5e6f7a8b"
"""Holds the place of an id that is not known yet. No id takes more tokens."""


class Cost(NamedTuple):
    tokens: float = 0
    chars: int = 0

    def plus(self, other: "Cost") -> "Cost":
        return Cost(self.tokens + other.tokens, self.chars + other.chars)


def _surcharge(text: str) -> float:
    """An estimate is fitted to usual text. Keys, other languages and other scripts take up to three times more."""
    extra = 0.8 * (len(text.encode(errors="replace")) - len(text.encode("ascii", "ignore")))
    for word in _WORD.findall(text):
        word = word.lower()
        extra += sum(word[at : at + 2] not in _USUAL for at in range(len(word) - 1)) + 0.4 * max(len(word) - 12, 0)
    extra += 0.4 * sum(max(len(re.findall(r"(.)\1*", run)) - 3, 0) for run in _PUNCTUATION.findall(text))
    return extra + len(_UNMERGED.findall(text)) + 0.5 * len(_ODD_CASE.findall(text))


class Budget:
    """The margin covers the largest error that `bench/retrieval.py margin` finds, which is greater in short texts."""

    def __init__(self, max_tokens: int, max_chars: int, count_tokens: Callable[[str], int]) -> None:
        self.max_tokens, self.max_chars, self._count_tokens = max_tokens, max_chars, count_tokens

    def cost(self, text: str) -> Cost:
        if len(text) > self.max_chars:
            return Cost(len(text) / 4, len(text))
        return Cost(self._count_tokens(text) + _surcharge(text), len(text))

    def allows(self, cost: Cost) -> bool:
        return cost.chars <= self.max_chars and upper_bound(cost.tokens) <= self.max_tokens

    def fits(self, text: str) -> bool:
        return self.allows(self.cost(text))


def upper_bound(tokens: float) -> float:
    return _MARGIN * tokens + _SPREAD * math.sqrt(tokens)
