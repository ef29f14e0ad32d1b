"""A bill without Capsule beside the same bill with it."""

from collections.abc import Iterable
from typing import Any

import attrs

from capsule_plugins.kit.formatting import counted
from capsule_plugins.kit.hosts.meter import PARTS, Bill, add_to, new_bill
from capsule_plugins.usage.totals import dollars, table


@attrs.define
class Comparison:
    """Two bills for the same work, in input tokens."""

    without: Bill = attrs.Factory(new_bill)
    paid: Bill = attrs.Factory(new_bill)
    """With Capsule."""
    requests: int = 0
    folds: int = 0

    @classmethod
    def sum_of(cls, comparisons: Iterable["Comparison"]) -> "Comparison":
        total = cls()
        for each in comparisons:
            add_to(total.without, each.without)
            add_to(total.paid, each.paid)
            total.requests += each.requests
            total.folds += each.folds
        return total

    @property
    def saved(self) -> float:
        return sum(self.without.values()) - sum(self.paid.values())

    @property
    def share(self) -> float:
        return self.saved / (sum(self.without.values()) or 1)

    def headline(self, usd_per_million: float) -> str:
        saved, whole = (dollars(each, usd_per_million) for each in (self.saved, sum(self.without.values())))
        folds = f" and {counted(self.folds, 'fold')}" if self.folds else ""
        return (
            f"Saved {self.share:z.1%} of the bill: {saved} of {whole}, over {counted(self.requests, 'request')}{folds}."
        )

    def table(self, usd_per_million: float) -> str:
        prices = [(part, self.without.get(part, 0), self.paid.get(part, 0)) for part in PARTS]
        rows = [
            (part, *(dollars(each, usd_per_million) for each in (without, paid, without - paid)))
            for part, without, paid in prices
            if round(without) or round(paid)
        ]
        return table(("bill", "without", "with", "saved"), rows)

    def data(self, usd_per_million: float) -> dict[str, Any]:
        def usd(bill: Bill) -> dict[str, float]:
            return {part: round(bill.get(part, 0) * usd_per_million / 1e6, 6) or 0.0 for part in PARTS}

        return {
            "share": round(self.share, 4) or 0.0,
            "saved_usd": round(self.saved * usd_per_million / 1e6, 6) or 0.0,
            "without_usd": usd(self.without),
            "with_usd": usd(self.paid),
            "requests": self.requests,
            "folds": self.folds,
        }
