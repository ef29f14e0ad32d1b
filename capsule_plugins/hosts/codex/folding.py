"""Fold Codex's history around its compaction without a model, which drops everything, the prompt too.

The hook before it stores what will go, and stops the turn if that fails. The hook after it sends the conversation.
Both read it from Codex's own log, so no prompt is ever in Capsule's state.
"""

from pathlib import Path
from typing import NamedTuple

from capsule_core import Engine
from capsule_core.history import Fold, History, HistorySettings, as_text
from capsule_plugins.hosts.codex.conversation import Conversation

_MOST_OF_THRESHOLD = 0.85
"""With more left, the next request would be folded again."""


class Restored(NamedTuple):
    text: str
    fold: Fold | None


def restored(conversation: Conversation, history: History, *, may_store: bool) -> Restored:
    """Give the text for the new window. If no fold can be made, that is the whole conversation."""
    messages = conversation.messages
    fold = history.fold(messages, conversation.counters, forced=True) if may_store else None
    return Restored(as_text(fold.apply(messages) if fold else messages), fold)


def obstacle(log: Path | None, history: History, engine: Engine, cwd: Path, threshold: int) -> str:
    """Prepare a fold, and say why Codex must not drop its history, if it must not."""
    if not (engine.settings(HistorySettings).fold and engine.applies(cwd=cwd)):
        return "Capsule or its folding is switched off here"
    if not (log and log.is_file()):
        return "Codex keeps no log of this conversation"
    conversation = Conversation(log)
    if not any(message.role == "user" for message in conversation.messages):
        return "the conversation cannot be read from Codex's log"
    text = restored(conversation, history, may_store=True).text
    if conversation.counters.prefix + engine.count_tokens(text) > threshold * _MOST_OF_THRESHOLD:
        return "the conversation cannot be folded to below the threshold"
    return ""
