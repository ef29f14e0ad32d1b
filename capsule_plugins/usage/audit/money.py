"""The audit's bill, and the changes that the hosts suggest from it."""

from collections.abc import Iterable
from typing import Any

from capsule_core import Engine
from capsule_core.logs import Record
from capsule_plugins.kit.hosts import hosts_of
from capsule_plugins.kit.hosts.meter import PARTS
from capsule_plugins.kit.hosts.spending import Spending
from capsule_plugins.usage.database import AccountsSettings
from capsule_plugins.usage.logs import Log

_LEAST_SHARE = 0.001


class Money:
    """Prices the logs that pass through it, host by host."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._hosts = {host.name: host for host in hosts_of(engine)}
        self._spending: dict[str, Spending] = {}

    def watch(self, log: Log, records: Iterable[Record]) -> Iterable[Record]:
        if (name := log.format.host) not in self._spending:
            threshold = self._hosts[name].fold_threshold(switched_on=True) if name in self._hosts else None
            self._spending[name] = Spending(self._engine, threshold)
        return self._spending[name].watch(records)

    def report(self) -> dict[str, Any]:
        price, spent = self._engine.settings(AccountsSettings).usd_per_million, self._spending.values()

        def usd(tokens: Iterable[float]) -> float:
            return round(sum(tokens) * price / 1e6, 6) or 0.0

        whole = usd(sum(each.bill.values()) for each in spent)
        advice = [
            {"host": name, "change": each.change, "usd": usd([each.worth])}
            for name, spending in self._spending.items()
            if name in self._hosts
            for each in sorted(self._hosts[name].advice(spending), key=lambda each: -each.worth)
            if usd([each.worth]) > _LEAST_SHARE * whole
        ]
        bill = {
            "usd": whole,
            "usd_per_million": price,
            "parts_usd": {part: usd(each.bill[part] for each in spent) for part in PARTS},
            "prefix_usd": usd(each.prefix for each in spent),
            "by_host_usd": {name: usd(each.bill.values()) for name, each in self._spending.items()},
        }
        return {"bill": bill, "advice": advice}
