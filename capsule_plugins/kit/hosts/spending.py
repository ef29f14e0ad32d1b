"""What a host's logs were billed for, and what they never used. A host's advice is worked out from this."""

import collections
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from capsule_core import Engine
from capsule_core.history import Prices
from capsule_core.logs import Compaction, Note, Record, Request, ToolResult
from capsule_plugins.kit.hosts.meter import READ_AGAIN_SHARE, REQUESTS_AFTER_FOLD, Meter, add_to, new_bill, price_list

CLOSE_SECONDS = 60
_WORTH_FOLDING, _LEFT_BY_A_FOLD = 60_000, 20_000
_SKILL_FILE = re.compile(r"([\w.:-]+)[/\\]SKILL\.md")
_MOST_NAMES = 5_000


class Advice(NamedTuple):
    """A change that the user could make."""

    change: str
    worth: float
    """What it would have saved in the logs, in input tokens."""


class Spending:
    """Sums over logs, in input tokens. *fold_threshold* is the host's, with folding switched on."""

    def __init__(self, engine: Engine, fold_threshold: int | None = None) -> None:
        self._prices, self._fold_threshold = price_list(engine), fold_threshold
        self.folding = 0.0
        """About what folding would have saved: at the threshold, or if that is 0 whenever the cache had expired."""
        self.bill = new_bill()
        self.logs = 0
        self.model = ""
        """That of the last request which was read."""
        self.carriage = 0.0
        """What one more token at the start of every request would have cost."""
        self.prefix = 0.0
        """What it cost to carry each conversation's first request, which is mostly the host's own text."""
        self.polls = new_bill()
        """What the requests that only polled cost, by the name of their tool."""
        self.close_polls = new_bill()
        """The same for those that followed another within `CLOSE_SECONDS`, and that yet another followed."""
        self.tools: collections.Counter[str] = collections.Counter()
        self.skills: set[str] = set()
        """Those that the model used, without their plugins' names."""
        self.listed = new_bill()
        """For each line of a listing of skills, what one token in its place would have cost."""

    def watch(self, records: Iterable[Record]) -> Iterator[Record]:
        """Add one log's records, and pass them on."""
        meter, tools, prices, long_cache = Meter(), self.tools, None, False
        began, first, listed = self.carriage, 0, new_bill()
        poll: str | None = None  # The tool of the latest request's results, or "" if they are not all polls.
        kept_at, spare, removed = 0.0, None, 0.0
        for record in records:
            if type(record) is Request:
                if poll:
                    price = meter.count_as("polls")
                    self.polls[poll] += price
                    if spare:
                        self.close_polls[spare[0]] += spare[1]
                    spare = (poll, price) if meter.time - kept_at < CLOSE_SECONDS else None
                    kept_at = kept_at if spare else meter.time
                else:
                    kept_at, spare = 0.0, None
                # A request that writes nothing to the cache does not say which cache it has.
                long_cache = record.long_cache or long_cache
                prices, first, poll = self._prices(record.model, long_cache), first or record.input_tokens, None
                if self._fold_threshold is not None and record.input_tokens > _WORTH_FOLDING:
                    removed = self._fold(record, meter, prices, first, removed)
                meter.add(record, prices, record.input_tokens, record.cached_tokens)
                self.carriage += _price_of_one(record, first, prices)
                self.model = record.model
            elif type(record) is ToolResult:
                call = record.call
                poll = call.name if call.kind == "poll" and poll != "" else ""
                if len(tools) < _MOST_NAMES:
                    tools[call.name] += 1
                if "SKILL.md" in (words := call.paths[0] if call.paths else call.command):
                    self.skills.update(_SKILL_FILE.findall(words))
                elif "skill" in call.arguments:
                    self.skills.add(str(call.arguments["skill"]).rpartition(":")[2])
            elif type(record) is Note and record.kind == "skills":
                listed = {**dict.fromkeys(re.split(r"\n(?=- )", record.text), self.carriage), **listed}
            elif type(record) is Compaction and prices:
                meter.add_summary(prices)
                removed = 0
            yield record
        add_to(self.bill, meter.bill)
        self.logs += 1
        self.prefix += first * (self.carriage - began)
        if len(self.listed) < _MOST_NAMES:
            add_to(self.listed, {line: self.carriage - since for line, since in listed.items()})

    def _fold(self, request: Request, meter: Meter, prices: Prices, prefix: int, removed: float) -> float:
        """Add what the tokens *removed* by folds save in this request, and give their number after it."""
        is_cold = request.time - meter.time > prices.cache_seconds
        context, left = request.input_tokens - removed, min(prefix, _WORTH_FOLDING / 2) + _LEFT_BY_A_FOLD
        if (context > self._fold_threshold if self._fold_threshold else is_cold) and context > _WORTH_FOLDING:
            removed += (context - left) * (1 - READ_AGAIN_SHARE)
            self.folding -= REQUESTS_AFTER_FOLD * prices.read * left
            self.folding -= (0 if is_cold else _LEFT_BY_A_FOLD) * (prices.write - prices.read)
        self.folding += removed * (prices.write if is_cold else prices.read)
        return removed


def _price_of_one(request: Request, prefix: int, prices: Prices) -> float:
    """Give the mean price of a token in the first *prefix* of a request."""
    cached = request.cached_tokens
    return prices.read if cached >= prefix else prices.write - (prices.write - prices.read) * cached / prefix
