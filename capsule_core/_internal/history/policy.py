"""Decide whether now is the moment to fold."""

from typing import Literal, NamedTuple

import attrs

from capsule_core._internal.history.settings import HistorySettings, Prices

Reason = Literal["cold", "compaction", "pays"]

# A host takes folds in quick succession for a fault, and a model needs some steps to settle.
_FEWEST_REQUESTS = 4
_USUAL_REMAINDER = 15_000
# What finding one's feet after a fold is taken to cost: some requests, and a share of the text read again.
_EXTRA_REQUESTS, _SHARE_READ_AGAIN = 2, 0.05
# A fold inside a turn costs the model its thinking, so it has to pay sooner.
_MID_TURN_SHARE = 0.7
_FEWEST_LOOKUPS = 5


@attrs.frozen(kw_only=True)
class Counters:
    """What the host knows just before a request. Sizes are in the host's tokens."""

    context: int
    """The size of the request."""
    prefix: int = 0
    """The part of it that no fold changes: the system prompt and the tools."""
    model: str = ""
    long_cache: bool = False
    """The provider is asked to keep its cache for an hour."""
    idle_seconds: float = 0
    """The time since the last request."""
    cache_expired: bool | None = None
    """The host's own word on that, which counts before `idle_seconds`."""
    requests: int | None = None
    """How many were made since the last fold or compaction. `None` if there was none, or that is unknown."""
    turn_start: bool = False
    """The user has just spoken."""
    compaction_due: bool = False
    """Without a fold, the host would now pay for a summary."""


class Standing(NamedTuple):
    """How folding has gone in one conversation."""

    capsule_id: str = ""
    remainder: int = 0
    """The tokens that the last fold left, besides the prefix."""
    removed: int = 0
    """The tokens that all folds have removed."""
    lookups: int = 0
    looked_up: int = 0
    """The tokens that look-ups have brought back since the last fold."""
    stopped: bool = False


def reason_to_fold(
    counters: Counters, standing: Standing, prices: Prices, settings: HistorySettings, remainder: int | None = None
) -> Reason | None:
    """Give the reason for a fold that would leave *remainder* tokens, or by default about as many as the last."""
    if not settings.fold or standing.stopped:
        return None
    if counters.requests is not None and counters.requests < _FEWEST_REQUESTS:
        return None
    left = max(standing.remainder, _USUAL_REMAINDER) if remainder is None else remainder
    removed = counters.context - counters.prefix - left
    if counters.compaction_due:
        # A fold that leaves most of the context would only put the summary off by a few requests.
        return "compaction" if remainder is None or removed >= counters.context / 3 else None
    if removed < settings.min_tokens or _lookups_eat_saving(counters, standing, prices):
        return None
    if counters.cache_expired or (counters.cache_expired is None and counters.idle_seconds > prices.cache_seconds):
        return "cold"
    cost = left * (prices.write - prices.read) + removed * _SHARE_READ_AGAIN * prices.write
    cost += _EXTRA_REQUESTS * prices.read * (counters.prefix + left)
    horizon = settings.payback_requests * (1 if counters.turn_start else _MID_TURN_SHARE)
    return "pays" if settings.paying_folds and removed * prices.read * horizon >= cost else None


def _lookups_eat_saving(counters: Counters, standing: Standing, prices: Prices) -> bool:
    if standing.lookups < _FEWEST_LOOKUPS or counters.requests is None:
        return False
    cost = standing.lookups * counters.context * prices.read + standing.looked_up * prices.write
    return cost > standing.removed * prices.read * counters.requests
