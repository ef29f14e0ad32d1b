"""Price a conversation's requests as a provider bills them. The unit is the price of one input token."""

from __future__ import annotations

import collections
import functools
import re
from typing import TYPE_CHECKING

import attrs

if TYPE_CHECKING:
    from collections.abc import Callable

    from capsule_core import Engine
    from capsule_core.history import Prices
    from capsule_core.logs import Request

PARTS = ("cache reads", "cache writes", "output", "idle misses", "polls", "summaries", "folds", "look-ups")
"""The parts of a bill, which do not overlap."""
REQUESTS_AFTER_FOLD, READ_AGAIN_SHARE = 2, 0.05
"""What a model is assumed to need to find its feet after a fold: requests, and a share of the removed text."""
Bill = dict[str, float]

_IDLE_SECONDS = 300
"""No provider keeps its cache for less, so an earlier miss has another cause."""
_SUMMARY_TOKENS = 2_000
_LOOKUP_TOKENS = 80


def new_bill() -> Bill:
    return collections.defaultdict(float)


def add_to(bill: Bill, other: Bill) -> None:
    for part, price in other.items():
        bill[part] += price


def price_list(engine: Engine) -> Callable[[str, bool], Prices]:
    """Give a function from a model, and whether its cache is the long one, to its prices."""
    from capsule_core.history import prices_for

    return functools.cache(lambda model, long_cache: prices_for(model, engine, long_cache=long_cache))


def token_scale(model: str) -> float:
    """Give how many of *model*'s tokens a text has for each one that Capsule counts."""
    if not re.search("opus|sonnet|haiku|fable", model):
        return 1.0
    return 1.22 if re.search(r"-3-|-4(?:-[0-6])?(?:-\d{8}|[^-\d]|$)", model) else 1.58


@attrs.define
class Meter:
    """The running bill of one conversation."""

    bill: Bill = attrs.Factory(new_bill)
    context: float = 0
    """The size of the latest request, or 0 after a summary."""
    time: float = 0
    read_and_output: tuple[float, float] = (0, 0)
    """What the latest request paid for these, which is what leaving it out would save."""

    def add(self, request: Request, prices: Prices, context: float, cached: float, *, folded: bool = False) -> None:
        """Price *request* as one of *context* tokens, of which *cached* came from the cache."""
        bill, cached = self.bill, cached if cached < context else context
        self.read_and_output = read, output = prices.read * cached, prices.output * request.output_tokens
        bill["cache reads"] += read
        bill["output"] += output
        written = context - cached
        if folded or request.time - self.time >= _IDLE_SECONDS:
            again = max(0, min(self.context, context) - cached)
            bill["folds" if folded else "idle misses"] += prices.write * again
            written -= again
        bill["cache writes"] += prices.write * written
        self.context, self.time = context, request.time

    def take_back(self) -> float:
        """Take the latest request's reading and output off the bill, once, and give their price."""
        (read, output), self.read_and_output = self.read_and_output, (0, 0)
        self.bill["cache reads"] -= read
        self.bill["output"] -= output
        return read + output

    def count_as(self, part: str) -> float:
        """Move the latest request's reading and output to another *part*, and give their price."""
        self.bill[part] += (price := self.take_back())
        return price

    def add_lookups(self, requests: float, prices: Prices) -> None:
        """Price further requests, in each of which the model only asks for some text."""
        self.bill["look-ups"] += requests * (prices.read * self.context + prices.output * _LOOKUP_TOKENS)

    def add_summary(self, prices: Prices) -> None:
        """Price a compaction, whose request the logs leave out."""
        self.bill["summaries"] += prices.read * self.context + prices.output * _SUMMARY_TOKENS
        self.context = 0

    def cached_like(self, request: Request, recorded: Meter, prefix: float) -> float:
        """Give what this conversation would find in the cache, if it hit as far as *request* did in *recorded*."""
        if 0 < recorded.context <= request.cached_tokens:
            return self.context + request.cached_tokens - recorded.context
        share = (request.cached_tokens - prefix) / max(1, recorded.context - prefix)
        return min(request.cached_tokens, prefix) + min(max(0, share), 1) * max(0, self.context - prefix)
