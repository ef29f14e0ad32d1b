"""Follow a conversation that runs with Capsule, and price beside it the one that would have run without."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING

import attrs

from capsule_plugins.kit.hosts.host import STANDING_TOKENS
from capsule_plugins.kit.hosts.meter import Meter, new_bill, token_scale
from capsule_plugins.usage.comparison import Comparison

if TYPE_CHECKING:
    from capsule_core.history import Prices
    from capsule_core.logs import Request

_USUAL_WINDOWS = (200_000, 1_000_000)
_FULL_SHARE = 0.9


@attrs.define
class Conversation:
    """All that has to be kept from one request to the next."""

    since: float = 0
    """Requests before this were made without Capsule."""
    offset: int = 0
    """How far the log has been read."""
    window: int = 0
    prefix: int = 0
    model: str = ""
    """A log may name it only at the start of a turn."""
    long_cache: bool = False
    cache_expires: float = 0
    extra: float = 0
    """How many more tokens the history would have without Capsule."""
    scale: float = 1
    compacted: bool = False
    fold: str | None = None
    """The reason for a fold since the last request."""
    paid: Meter = attrs.Factory(Meter)
    without: Meter = attrs.Factory(Meter)

    @classmethod
    def from_json(cls, text: str) -> Conversation:
        fields = json.loads(text)
        return cls(**fields | {name: Meter(new_bill(), *fields[name]) for name in ("paid", "without")})

    def as_json(self) -> str:
        meters = {name: attrs.astuple(getattr(self, name), recurse=False)[1:] for name in ("paid", "without")}
        return json.dumps(attrs.asdict(self, recurse=False) | meters)

    def change(self, kind: str, tokens: int, reason: str) -> None:
        """Take in a receipt by which the history has *tokens* fewer than it would have."""
        if kind == "fold":
            self.extra, self.fold = self.extra + tokens, reason
            return
        self.extra += tokens * self.scale
        if kind == "expansion":
            # The request that asked for it would not have been made.
            self.paid.count_as("look-ups")
            self.without.take_back()

    def add(self, request: Request, prices: Prices) -> None:
        paid, without, context = self.paid, self.without, request.input_tokens
        if not self.prefix:
            self.prefix, self.scale = context, token_scale(request.model)
        self.window = request.window or self.window
        window = next((each for each in (self.window, *_USUAL_WINDOWS) if context < each), context)
        was_full = self.fold == "compaction" or self.extra > max(_FULL_SHARE * window - context, window / 4)
        if self.compacted and self.fold is None:
            paid.add_summary(prices)
            was_full = True
        if was_full:
            without.add_summary(prices)
            self.extra = 0
        if self.fold is None:
            cached = without.cached_like(request, paid, self.prefix)
        else:
            is_warm = self.fold != "cold" and request.time < self.cache_expires
            cached = max(min(request.cached_tokens, self.prefix), without.context * is_warm)
        without.add(request, prices, context + self.extra - STANDING_TOKENS * self.scale, cached)
        paid.add(request, prices, context, request.cached_tokens, folded=self.fold is not None)
        self.cache_expires, self.compacted, self.fold = request.time + prices.cache_seconds, False, None

    def take_bills(self) -> Comparison:
        """Give what has been priced since the last call."""
        bills = Comparison(self.without.bill, self.paid.bill)
        self.without.bill, self.paid.bill = new_bill(), new_bill()
        return bills
