"""What a host's logs were billed for, and what they never used. A host's advice is worked out from this."""

import re
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from capsule_core import Engine
from capsule_core.history import is_record
from capsule_core.logs import Compaction, Note, Record, Request, ToolResult
from capsule_plugins.kit.hosts.meter import READ_AGAIN_SHARE, REQUESTS_AFTER_FOLD, Meter, add_to, new_bill, price_list

CLOSE_SECONDS = 60
_WORTH_FOLDING, _LEFT_BY_A_FOLD = 60_000, 20_000
_SKILL_FILE = re.compile(r"([\w.:-]+)[/\\]SKILL\.md")
_LOOKUP = "a look-up"
_MOST_NAMES = 5_000


class Advice(NamedTuple):
    """A change that the user could make."""

    change: str
    worth: float
    """What it would have saved in the logs, in input tokens."""


class Spending:
    """Sums over logs, in input tokens. *fold_threshold* is the host's, with folding switched on."""

    def __init__(self, engine: Engine, fold_threshold: int | None = None) -> None:
        self.prices, self.fold_threshold = price_list(engine), fold_threshold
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
        self.tools: set[str] = set()
        self.skills: set[str] = set()
        """Those that the model used, without their plugins' names."""
        self.listed = new_bill()
        """For each line of a listing of skills, what one token in its place would have cost."""

    def watch(self, records: Iterable[Record]) -> Iterator[Record]:
        """Add one log's records, and pass them on."""
        log = _Log(self)
        for record in records:
            if type(record) is Request:
                log.request(record)
            elif type(record) is ToolResult:
                log.result(record)
            elif type(record) is Note:
                log.note(record)
            elif type(record) is Compaction:
                log.compaction()
            yield record
        log.finish()


class _Log:
    """Adds one log to a `Spending`."""

    def __init__(self, spending: Spending) -> None:
        self._spending, self._meter, self._began = spending, Meter(), spending.carriage
        self._prices, self._long_cache = spending.prices("", False), False
        self._prefix, self._removed = 0, 0.0
        self._listed = new_bill()
        self._purpose: str | None = None
        """The tool with which the latest request only polled, `_LOOKUP`, or "" if it did other work."""
        self._rewritten_by: Literal["summary", "fold", None] = None
        self._kept_poll_time = 0.0
        self._close_poll: tuple[str, float] | None = None

    def request(self, request: Request) -> None:
        spending, folded = self._spending, self._rewritten_by == "fold"
        if self._purpose or self._rewritten_by:
            self._end_request()
        else:
            self._kept_poll_time, self._close_poll, self._purpose = 0, None, None
        # A request that writes nothing to the cache does not say which cache it has.
        self._long_cache = request.long_cache or self._long_cache
        self._prices = prices = spending.prices(request.model, self._long_cache)
        self._prefix = prefix = self._prefix or request.input_tokens or 1
        if spending.fold_threshold is not None and request.input_tokens > _WORTH_FOLDING:
            self._estimate_folding(request, spending.fold_threshold)
        self._meter.add(request, prices, request.input_tokens, cached := request.cached_tokens, folded=folded)
        missed = 0 if cached >= prefix else 1 - cached / prefix
        spending.carriage += prices.read + (prices.write - prices.read) * missed
        spending.model = request.model

    def result(self, result: ToolResult) -> None:
        spending, call, purpose = self._spending, result.call, ""
        if call.kind == "poll":
            purpose = call.name
        elif call.kind == "capsule" and self._rewritten_by and is_record(result.output):
            self._rewritten_by = "fold"
            return
        elif call.command.startswith("capsule expand") or (
            call.kind == "capsule" and call.arguments.get("action") in ("expand", "history")
        ):
            purpose = _LOOKUP
        self._purpose = purpose if self._purpose in (None, purpose) else ""
        spending.tools.add(call.name)
        if "SKILL.md" in (words := call.paths[0] if call.paths else call.command):
            spending.skills.update(_SKILL_FILE.findall(words))
        elif "skill" in call.arguments:
            spending.skills.add(str(call.arguments["skill"]).rpartition(":")[2])

    def note(self, note: Note) -> None:
        if note.kind == "skills":
            for line in re.split(r"\n(?=- )", note.text):
                self._listed.setdefault(line, self._spending.carriage)
        elif self._rewritten_by and any(map(is_record, note.text.split("\n"))):
            self._rewritten_by = "fold"

    def compaction(self) -> None:
        self._rewritten_by, self._removed = "summary", 0

    def finish(self) -> None:
        spending = self._spending
        self._end_request()
        add_to(spending.bill, self._meter.bill)
        spending.logs += 1
        spending.prefix += self._prefix * (spending.carriage - self._began)
        if len(spending.listed) < _MOST_NAMES:
            add_to(spending.listed, {line: spending.carriage - since for line, since in self._listed.items()})

    def _end_request(self) -> None:
        spending, meter, tool = self._spending, self._meter, self._purpose
        if tool and tool != _LOOKUP:
            spending.polls[tool] += (price := meter.count_as("polls"))
            if self._close_poll:
                spending.close_polls[self._close_poll[0]] += self._close_poll[1]
            self._close_poll = (tool, price) if meter.time - self._kept_poll_time < CLOSE_SECONDS else None
            self._kept_poll_time = self._kept_poll_time if self._close_poll else meter.time
        elif tool:
            meter.count_as("look-ups")
        if self._rewritten_by == "summary":
            meter.add_summary(self._prices)
        self._purpose = self._rewritten_by = None

    def _estimate_folding(self, request: Request, threshold: int) -> None:
        spending, prices = self._spending, self._prices
        is_cold = request.time - self._meter.time > prices.cache_seconds
        context, left = request.input_tokens - self._removed, min(self._prefix, _WORTH_FOLDING / 2) + _LEFT_BY_A_FOLD
        if (context > threshold if threshold else is_cold) and context > _WORTH_FOLDING:
            self._removed += (context - left) * (1 - READ_AGAIN_SHARE)
            spending.folding -= REQUESTS_AFTER_FOLD * prices.read * left
            spending.folding -= (0 if is_cold else _LEFT_BY_A_FOLD) * (prices.write - prices.read)
        spending.folding += self._removed * (prices.write if is_cold else prices.read)
