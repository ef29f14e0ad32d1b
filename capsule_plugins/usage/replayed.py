"""Rebuild a recorded conversation as it would have been with Capsule, fold it when due, and price both."""

import attrs

from capsule_core import Engine, Reader, history
from capsule_core.logs import Message, Note, Request, ToolResult
from capsule_plugins.kit.hosts.host import STANDING_TOKENS
from capsule_plugins.kit.hosts.meter import (
    READ_AGAIN_SHARE,
    REQUESTS_AFTER_FOLD,
    Meter,
    new_bill,
    price_list,
    token_scale,
)
from capsule_plugins.usage.comparison import Comparison

_LOOKUPS_A_REQUEST, _TOKENS_A_LOOKUP = 0.08, 3_000
"""How often a model is assumed to ask for folded text, and how much comes back, as the sessions benchmark finds."""


class Replayed:
    """One conversation. *threshold* is its host's `fold_threshold`. Requests before *since* go on no bill."""

    def __init__(self, engine: Engine, reader: Reader, threshold: int | None, since: float) -> None:
        self._engine, self._since = engine, since
        self._threshold = threshold if engine.settings(history.HistorySettings).fold else None
        self._history, self._price_list = history.History(engine, reader), price_list(engine)
        self._prices = self._price_list("", False)
        self._recorded, self._ours = Meter(), Meter()
        self._messages: list[history.Message] = []
        self._prefix = self._requests = self._folds = 0
        self._scale, self._long_cache = 1.0, False
        self._extra = 0.0
        """How many more tokens the history has than the recorded one."""
        self._least = 0.0
        """The size after the last fold."""
        self._folded_thinking = self._thinking = 0
        """The recorded history's thinking from before the last fold, and since."""
        self._since_fold: int | None = None
        self._turn_start = self._is_responding = False
        self.contexts: list[tuple[int, int]] = []

    def comparison(self) -> Comparison:
        self._end_response()
        return Comparison(self._recorded.bill, self._ours.bill, self._requests, self._folds)

    def text(self, record: Message | Note) -> None:
        if type(record) is Note:
            self._messages.append(history.Message("note" if record.kind == "other" else "instruction", record.text))
        elif type(record) is Message and record.role == "user":
            self._messages.append(history.Message("user", record.text))
            self._turn_start = True
        else:
            self._respond(record.text, ())

    def result(self, record: ToolResult, shown: str) -> None:
        self._respond("", (history.ToolUse(record.call, shown, record.exit_code),))

    def change(self, tokens: int, *, requests: float) -> None:
        """Add *tokens* to the history, and further *requests* to the bill."""
        self._extra += tokens * self._scale
        self._ours.add_lookups(requests, self._prices)

    def compaction(self) -> None:
        self._end_response()
        for meter in (self._recorded, self._ours):
            meter.add_summary(self._prices)
        self._messages, self._extra, self._least, self._since_fold = [], 0, 0, 0
        self._folded_thinking = self._thinking = 0

    def request(self, request: Request) -> None:
        self._end_response()
        recorded, ours = self._recorded, self._ours
        self._long_cache |= request.long_cache
        self._prices, self._scale = self._price_list(request.model, self._long_cache), token_scale(request.model)
        if not self._prefix:
            self._prefix = round(max(request.input_tokens - self._size(), request.input_tokens / 2))
        if self._least:
            self.change(round(_LOOKUPS_A_REQUEST * _TOKENS_A_LOOKUP), requests=_LOOKUPS_A_REQUEST)
            self._extra = max(self._extra, self._least - request.input_tokens)
        if request.input_tokens < recorded.context:
            # The host has dropped old thinking. What a fold had removed already cannot be saved twice.
            self._extra += min(self._folded_thinking, recorded.context - request.input_tokens)
            self._folded_thinking = self._thinking = 0
        folded = self._fold(request)
        context = request.input_tokens + self._extra + STANDING_TOKENS * self._scale
        cached = (
            min(request.cached_tokens, self._prefix) if folded else ours.cached_like(request, recorded, self._prefix)
        )
        ours.add(request, self._prices, context, cached, folded=folded)
        ours.add_lookups(REQUESTS_AFTER_FOLD * folded, self._prices)
        recorded.add(request, self._prices, request.input_tokens, request.cached_tokens)
        self._thinking += request.reasoning_tokens
        self.contexts.append((request.input_tokens, round(context)))
        self._requests, self._folds, self._turn_start = self._requests + 1, self._folds + folded, False
        self._since_fold = None if self._since_fold is None else self._since_fold + 1
        if request.time < self._since:
            self._recorded, self._ours = (Meter(new_bill(), each.context, each.time) for each in (recorded, ours))
            self._requests = self._folds = 0

    def _respond(self, text: str, tools: tuple[history.ToolUse, ...]) -> None:
        if self._is_responding and self._messages[-1].role == "assistant":
            last = self._messages[-1]
            self._messages[-1] = attrs.evolve(last, text=last.text + text, tools=last.tools + tools)
        else:
            self._messages.append(history.Message("assistant", text, tools))
        self._is_responding = True

    def _end_response(self) -> None:
        uses = self._messages[-1].tools if self._is_responding else ()
        if uses and all(use.call.kind == "poll" for use in uses):
            self._recorded.count_as("polls")
            self._ours.count_as("polls")
        self._is_responding = False

    def _size(self) -> float:
        return self._scale * self._engine.count_tokens("\n".join([t for each in self._messages for t in each.texts]))

    def _fold(self, request: Request) -> bool:
        context = round(request.input_tokens + self._extra)
        if self._threshold is None or context < self._threshold:
            return False
        counters = history.Counters(
            context=context,
            prefix=self._prefix,
            model=request.model,
            long_cache=self._long_cache,
            idle_seconds=request.time - self._recorded.time if self._recorded.time else 0,
            requests=self._since_fold,
            turn_start=self._turn_start,
        )
        if not (fold := self._history.fold(self._messages, counters, forced=bool(self._threshold))):
            return False
        fold.commit()
        self._folded_thinking, self._thinking = self._folded_thinking + self._thinking, 0
        self._messages, self._since_fold = fold.apply(self._messages), 0
        self._least = self._prefix + self._size()
        self._extra = self._least + READ_AGAIN_SHARE * max(0, context - self._least) - request.input_tokens
        return True
