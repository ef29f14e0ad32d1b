"""The settings of folding, and the prices by which it is judged."""

import re
from typing import ClassVar, NamedTuple

import attrs

from capsule_core._internal.options import option


@attrs.frozen(kw_only=True)
class HistorySettings:
    """When old history is folded."""

    section: ClassVar[str] = "history"
    fold: bool = option("Fold when the cache has expired, and in place of a summary that is due.", default=True)
    paying_folds: bool = option("Also fold when that soon pays for writing the cache again.", default=True)
    min_tokens: int = option("The fewest tokens that a fold must remove.", default=18_000, minimum=1000)
    payback_requests: int = option("Within how many requests a paying fold must pay.", default=10, minimum=1)
    keep_days: int = option("How long folded history outlasts its conversation's last use.", default=90, minimum=1)


@attrs.frozen(kw_only=True)
class PriceSettings:
    """What tokens cost, as multiples of the price of an input token. 0 takes the model's list price."""

    section: ClassVar[str] = "prices"
    cache_read: float = option("A token read from the cache.", default=0.0, minimum=0)
    cache_write: float = option("A token written to the cache.", default=0.0, minimum=0)
    output: float = option("A token that the model writes.", default=0.0, minimum=0)


class Prices(NamedTuple):
    """What tokens cost, as multiples of the price of an input token, and how long the cache lasts."""

    read: float
    write: float
    output: float
    cache_seconds: int


def list_prices(model: str, *, long_cache: bool = False) -> Prices:
    """Give the provider's prices for *model*. One that is not known gets the most common ones."""
    found = re.search(r"(opus|sonnet|haiku|fable|gpt)[- ](\d{1,2})(?:[-.](\d))?(?!\d)", model.lower())
    family, version = (found[1], (int(found[2]), int(found[3] or 0))) if found else ("", (0, 0))
    if family == "gpt":
        is_new = version >= (5, 6)
        return Prices(0.05 if version >= (6, 1) else 0.1, 1.25 if is_new else 1.0, 8.0, 1800 if is_new else 3600)
    read = 0.1
    if family == "fable" and version >= (5, 2):
        read = 0.025
    elif family in ("opus", "sonnet") and version >= (5, 6):
        read = 0.05
    return Prices(read, 2.0, 5.0, 3600) if long_cache else Prices(read, 1.25, 5.0, 300)
