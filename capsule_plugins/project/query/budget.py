"""Keep a packet under its budgets, although tokens can only be estimated."""

import functools
import math
import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

COMMON_TOKENS = Path(__file__).with_name("common_tokens.txt")
_, ANYWHERE, AFTER_A_SPACE = (frozenset(part.split()) for part in COMMON_TOKENS.read_text("ascii").split("\n\n"))
PIECE = re.compile(r" ?(?:[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[!-/:-@\[-`{-~]{2,})")
"""A word or a run of signs, with the space before it."""
_UNMERGED = re.compile(r"[\0-\x08\x0b-\x1f\x7f]|(?<=\t) (?= *\t)|(?<=[\x0b-\r]) ")
"""Control characters, and spaces among them or among tabs, take a token each."""
_MARGIN, _SPREAD = 1.02, 1.4
ANY_ID = "cap_1a2b3c4d5e6f7a8b"
"""Holds the place of an id that is not known yet. No id takes more tokens."""


class Cost(NamedTuple):
    """The size of some text."""

    tokens: float = 0
    chars: int = 0

    def plus(self, other: "Cost") -> "Cost":
        return Cost(self.tokens + other.tokens, self.chars + other.chars)


def _surcharge(text: str) -> float:
    """Give the tokens to add to the estimate of *text*, pricing whatever is not common as if it were random."""
    foreign_bytes = len(text.encode(errors="replace")) - len(text.encode("ascii", "ignore"))
    return 0.8 * foreign_bytes + len(_UNMERGED.findall(text)) + sum(map(_piece_surcharge, PIECE.findall(text)))


@functools.lru_cache(maxsize=20_000)
def _piece_surcharge(piece: str) -> float:
    bare = piece.strip().lower()
    for_capitals = 0.1 * max(len(bare) - 3, 0) if piece.isupper() else 0
    if bare in ANYWHERE or (bare in AFTER_A_SPACE and piece.startswith(" ")):
        return for_capitals
    if not bare.isalpha():
        return 0.7 * (len(re.findall(r"(.)\1{0,15}", bare)) - 1)
    if bare in AFTER_A_SPACE:
        return for_capitals + 0.7
    if any(bare[:at] in ANYWHERE and bare[at:] in ANYWHERE for at in range(3, min(len(bare), 20) - 2)):
        return for_capitals + 1
    return max(0.5 * len(bare) - 0.4, 1.4)


class Budget:
    """The limits of one answer. The margin covers the largest error that `bench/retrieval.py margin` finds."""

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
    """Add the margin for error to an estimate."""
    return _MARGIN * tokens + _SPREAD * math.sqrt(tokens)
