"""The Python side of `bridge.js`, for hosts whose plugins are JavaScript."""

import abc
import time
from collections.abc import Sequence
from typing import ClassVar

from capsule_core.history import Counters, Fold, Message
from capsule_plugins.kit.hosts import person
from capsule_plugins.kit.hosts.exchange import Json
from capsule_plugins.kit.hosts.fields import Fields, table, tables, text
from capsule_plugins.kit.hosts.other_hooks import AFTER
from capsule_plugins.kit.hosts.results import ResultExchange


class BridgedExchange(ResultExchange):
    """One event from a shim, which gives it the names and fields of the hooks that `Exchange` knows.

    Before each request the shim also sends `BeforeRequest` with the `last` response's counters.
    If the answer says that a fold is due, it sends `Fold` with the host's `messages`.
    """

    prefix_tokens: ClassVar[int]
    """The usual size of the host's system prompt and tools."""

    def reply(self) -> Json | None:
        if self.reader and self.fields.get("forget"):
            self.engine.forget(self.reader)
        match self.name:
            case "BeforeRequest":
                return self._before_request()
            case "Fold":
                return self._fold(tables(self.fields.get("messages")))
            case "Status":
                return {"text": person.status_line(self.engine, self.session_id, self.cwd)}
            case "Command":
                return {"text": person.command(text(self.fields, "words"), self.engine, self.session_id, self.cwd)}
            case "SessionStart":
                self.on_commit(lambda: self.history.renew())
        return super().reply()

    def context_window(self) -> int | None:
        return self.fields.get("window") or None

    @abc.abstractmethod
    def conversation(self, messages: Sequence[Fields]) -> list[tuple[Message, Sequence[Fields]]]:
        """Translate the host's *messages*. Give each result with those from which it was made."""

    @abc.abstractmethod
    def edits(self, fold: Fold, kept: Sequence[Fields], lost: Sequence[Sequence[Fields]]) -> Json | None:
        """Say how the shim is to install a fold, or give `None` if it cannot."""

    def is_compaction_due(self, context: int) -> bool:
        return bool(self.fields.get("compacting"))

    def _before_request(self) -> Json:
        if self.fields.get("requests") == 1 and table(self.fields.get("last")).get("refused"):
            self.history.stop()
            return {"undo": True}
        # What a later hook masks in a request is still in the clear in the history.
        return {"due": bool(self.history.due(self._counters())) and not self.hook_on(AFTER, "")}

    def _fold(self, messages: Sequence[Fields]) -> Json:
        groups = self.conversation(messages)
        if not (fold := self.history.fold([message for message, _ in groups], self._counters())):
            return {}
        stays = {item for item in fold.items if isinstance(item, int)}
        kept = [source for at, (_, sources) in enumerate(groups) if at in stays for source in sources]
        lost = [sources for at, (_, sources) in enumerate(groups) if at not in stays]
        if (edits := self.edits(fold, kept, lost)) is None:
            return {}
        self.on_commit(fold.commit)
        return {"fold": edits, "notice": fold.notice}

    def _counters(self) -> Counters:
        last = table(self.fields.get("last"))
        context = int(last.get("tokens") or 0)
        return Counters(
            context=context,
            prefix=min(self.prefix_tokens, context),
            model=text(last, "model"),
            long_cache=bool(self.fields.get("long_cache")),
            idle_seconds=time.time() - last["time_ms"] / 1000 if last.get("time_ms") else 0,
            requests=self.fields.get("requests"),
            turn_start=bool(self.fields.get("turn_start")),
            compaction_due=self.is_compaction_due(context),
        )
