"""Fold a conversation's old history: store it, and leave a short record in its place.

    history = History(engine, reader, cwd=folder)
    counters = Counters(context=180_000, prefix=15_000, model=model, idle_seconds=idle)
    if history.due(counters) and (fold := history.fold(messages, counters)):
        send(fold.apply(messages))
        fold.commit()

`Fold.items` says which of your own messages stay, so they need no translating back.
At a later fold, pass the record as a `Message` with the role `record`.
The model gets folded text back through the action `history`.
"""

from capsule_core._internal.history.fold import Fold, History, prices_for
from capsule_core._internal.history.messages import Message, ToolUse, as_text, is_as_text
from capsule_core._internal.history.policy import Counters, Reason
from capsule_core._internal.history.record import is_record
from capsule_core._internal.history.settings import HistorySettings, Prices, PriceSettings

__all__ = [
    "Counters",
    "Fold",
    "History",
    "HistorySettings",
    "Message",
    "PriceSettings",
    "Prices",
    "Reason",
    "ToolUse",
    "as_text",
    "is_as_text",
    "is_record",
    "prices_for",
]
