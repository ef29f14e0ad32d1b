"""Keep an answer under its budgets of tokens and characters."""

from collections.abc import Callable
from typing import NamedTuple

from capsule_plugins.project.query.tokens import most_tokens

ANY_ID = "cap_1a2b3c4d5e6f7a8b"
"""Holds the place of an id that is not known yet. No id takes more tokens."""


class Cost(NamedTuple):
    """The size of some text."""

    tokens: float = 0
    chars: int = 0

    def plus(self, other: "Cost") -> "Cost":
        return Cost(self.tokens + other.tokens, self.chars + other.chars)


class Budget:
    """The limits of one answer. Its tokens must fit by the engine's count, and also by o200k's."""

    def __init__(self, max_tokens: int, max_chars: int, count_tokens: Callable[[str], int]) -> None:
        self.max_tokens, self.max_chars, self._count_tokens = max_tokens, max_chars, count_tokens

    def cost(self, text: str) -> Cost:
        if len(text) > self.max_chars:
            return Cost(len(text) / 4, len(text))
        return Cost(max(self._count_tokens(text), most_tokens(text)), len(text))

    def allows(self, cost: Cost) -> bool:
        return cost.chars <= self.max_chars and cost.tokens <= self.max_tokens

    def fits(self, text: str) -> bool:
        return self.allows(self.cost(text))
