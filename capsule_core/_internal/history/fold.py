"""Fold one conversation, and keep track of how that has gone."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import attrs

from capsule_core._internal.capture import Reader
from capsule_core._internal.errors import CapsuleError
from capsule_core._internal.history import archive, choice
from capsule_core._internal.history.archive import Step
from capsule_core._internal.history.messages import Message
from capsule_core._internal.history.policy import Counters, Reason, Standing, reason_to_fold
from capsule_core._internal.history.record import archive_of, write_record
from capsule_core._internal.history.settings import HistorySettings, Prices, PriceSettings, list_prices
from capsule_core._internal.view import Receipt, View, recovery_id, recovery_line

if TYPE_CHECKING:
    from capsule_core._internal.engine import Engine

FOLDER = "history"
_FORMAT = 1
_SMALL_SECRET_CHARS = 2000
_ORIGINAL_BYTES = 30_000
# Providers count up to this many tokens for one of ours. What a counter has beyond that is thinking or images.
_MOST_SCALE = 1.6
_LEAST_TEXT_SHARE = 3
_WHY = {"cold": "the cache had expired", "compaction": "in place of a summary", "pays": "to lower the bill"}


def prices_for(model: str, engine: Engine, *, long_cache: bool = False) -> Prices:
    """Give the prices of *model*: the user's settings, and for the rest the provider's list."""
    own, listed = engine.settings(PriceSettings), list_prices(model, long_cache=long_cache)
    read, write = own.cache_read or listed.read, own.cache_write or listed.write
    return Prices(read, write, own.output or listed.output, listed.cache_seconds)


@attrs.frozen(kw_only=True)
class Fold:
    """A shorter conversation. All that it lacks is already stored and pinned."""

    items: tuple[int | Message, ...]
    """In order: the index of each message that stays whole, and one new `record`. Send no thinking with them."""
    record: str = attrs.field(repr=False)
    """The record's text. It marks itself as data; where you can, also send it as a tool's result."""
    capsule_id: str
    """The id of all that this fold and earlier ones have removed."""
    reason: Reason | None
    tokens_before: int
    tokens_after: int
    _on_commit: Callable[[], None] = attrs.field(repr=False, eq=False)

    @property
    def notice(self) -> str:
        """One line for the person."""
        why = f" ({_WHY[self.reason]})" if self.reason else ""
        return (
            f"Capsule folded old history from {self.tokens_before:,} tokens to about {self.tokens_after:,}{why}. "
            f"It is kept in {self.capsule_id}."
        )

    def apply(self, messages: Sequence[Message]) -> list[Message]:
        """Give the folded form of the *messages* that this fold was made from."""
        return [messages[item] if isinstance(item, int) else item for item in self.items]

    def commit(self) -> None:
        """Say, once, that the fold has taken effect: count it, and forget what the reader has lost. Never raises."""
        self._on_commit()


class History:
    """Folds the conversation of one *reader*, for the project of *engine*.

    *cwd* is the conversation's folder. Without a reader, nothing is remembered from one fold to the next.
    """

    def __init__(
        self, engine: Engine, reader: Reader | None = None, *, host: str = "", cwd: Path | None = None
    ) -> None:
        self._engine, self._reader, self._host, self._cwd = engine, reader, host, cwd
        self._key = engine.state.fingerprint(*reader) if reader else ""

    def due(self, counters: Counters) -> Reason | None:
        """Say why a fold should be tried before this request, if it should. It is cheap, and never raises."""
        with self._engine.state.logging_errors("fold"):
            return self._reason(counters, None)
        return None

    def fold(
        self, messages: Sequence[Message], counters: Counters | None = None, *, forced: bool = False
    ) -> Fold | None:
        """Fold *messages*, or give `None` to leave them as they are, as any error does.

        With *counters*, a fold is given only if it is worth making now. Without them, or if the host has
        *forced* the moment, it is given if it is shorter.
        Equal messages give an equal fold. Call its `commit` once it has taken effect.
        """
        with self._engine.state.logging_errors("fold"):
            if forced or counters is None or self._reason(counters, None):
                return self._fold(messages, counters, forced)
        return None

    def stop(self) -> None:
        """Make no more folds in this conversation, as when the provider has refused a request after one."""
        self._save(self._load()._replace(stopped=True))

    def renew(self) -> None:
        """Keep what was folded for a further period. Call it when a conversation is resumed. Never raises."""
        with self._engine.state.logging_errors("fold"):
            if (standing := self._load()).capsule_id:
                self._pin([standing.capsule_id])
                self._save(standing)

    @property
    def capsule_id(self) -> str | None:
        """The id of what has been folded so far."""
        return self._load().capsule_id or None

    def count_lookup(self, tokens: int) -> None:
        """Note that the reader has fetched some folded text."""
        standing = self._load()
        self._save(standing._replace(lookups=standing.lookups + 1, looked_up=standing.looked_up + tokens))

    def _reason(self, counters: Counters, remainder: int | None) -> Reason | None:
        engine = self._engine
        if not engine.applies(cwd=self._cwd):
            return None
        prices = prices_for(counters.model, engine, long_cache=counters.long_cache)
        return reason_to_fold(counters, self._load(), prices, engine.settings(HistorySettings), remainder)

    def _fold(self, messages: Sequence[Message], counters: Counters | None, forced: bool) -> Fold | None:
        start = choice.tail_start(messages)
        kept, steps = self._part(messages, start)
        if len(kept) == start:
            return None
        capsule_id = archive.save(steps, self._engine)
        record = Message("record", write_record(steps, capsule_id, str(self._cwd or ""), self._originals(messages)))
        left = [*(messages[index] for index in kept), record, *messages[start:]]
        before, after = self._tokens(messages), self._tokens(left)
        if after >= before:
            return None
        reason, remainder = None, after
        if counters:
            remainder = round(after * min(max((counters.context - counters.prefix) / before, 1), _MOST_SCALE))
            # A counter also holds what no fold is sure to remove, such as images.
            is_short = (before - after) * _LEAST_TEXT_SHARE < self._engine.settings(HistorySettings).min_tokens
            if not (reason := "compaction" if forced else None if is_short else self._reason(counters, remainder)):
                self._save(self._load()._replace(remainder=remainder))
                return None
            before, after = counters.context, counters.prefix + remainder
        # A pin of its own, since the conversation needs the earlier one for as long as this fold may yet fail.
        self._pin(archive.ids_in((text for message in left for text in message.texts), self._engine), capsule_id)
        lost = [message for index, message in enumerate(messages[:start]) if index not in kept]
        fold = Fold(
            items=(*kept, record, *range(start, len(messages))),
            record=record.text,
            capsule_id=capsule_id,
            reason=reason,
            tokens_before=before,
            tokens_after=after,
            on_commit=lambda: self._commit(fold, remainder, lost),
        )
        return fold

    def _part(self, messages: Sequence[Message], end: int) -> tuple[list[int], list[Step]]:
        """Part the messages before *end* into the indexes of those that stay, and the steps of all the others."""
        kept, turn = choice.kept_before(messages, end), 0
        steps: list[Step] = []
        for index, message in enumerate(messages[:end]):
            turn += message.role == "user"
            if index in kept or message.role == "instruction":
                continue
            capsule_id = archive_of(message.text) if message.role == "record" else None
            if capsule_id and (earlier := archive.load_if_kept(capsule_id, self._engine)) is not None:
                # They go first, so that the numbers which the model has seen stay true.
                steps[:0] = earlier
                continue
            as_stored = attrs.evolve(message, role="note") if message.role == "record" else message
            new = list(archive.steps_of(as_stored, turn, self._engine))
            if any(step.gone for step in new) and choice.size_of(message) <= _SMALL_SECRET_CHARS:
                kept.add(index)
            else:
                steps += new
        return sorted(kept), steps

    def _originals(self, messages: Sequence[Message]) -> list[str]:
        """Give the originals of the unread results that refer to earlier text, which the model may never see again."""
        last = next(message for message in reversed(messages) if message.role == "assistant")
        ids = [recovery_id(use.output) for use in last.tools if "shown earlier" in use.output]
        texts = []
        for capsule_id in filter(None, ids):
            with contextlib.suppress(CapsuleError):
                start = next(self._engine.chunks(capsule_id), b"")
                rest = f"\n{recovery_line(capsule_id)}" if len(start) > _ORIGINAL_BYTES else ""
                texts.append(start[:_ORIGINAL_BYTES].decode(errors="replace") + rest)
        return texts

    def _tokens(self, messages: Sequence[Message]) -> int:
        return self._engine.count_tokens("\n".join([text for message in messages for text in message.texts]))

    def _pin(self, capsule_ids: Sequence[str], name: str = "") -> None:
        days = self._engine.settings(HistorySettings).keep_days
        self._engine.store.pin(f"history:{name or self._key}", capsule_ids, days=days)

    def _commit(self, fold: Fold, remainder: int, lost: Sequence[Message]) -> None:
        engine = self._engine
        with engine.state.logging_errors("fold"):
            if self._reader:
                engine.forget(self._reader, [use.call.call_id for message in lost for use in message.tools])
            removed = self._load().removed + fold.tokens_before - fold.tokens_after
            self._save(Standing(fold.capsule_id, remainder, removed))
            receipt = Receipt(
                kind="fold",
                time=engine.clock(),
                shown_tokens=fold.tokens_after,
                baseline_tokens=fold.tokens_before,
                capsule_id=fold.capsule_id,
                profile=fold.reason or "",
                host=self._host,
                cwd=str(self._cwd or ""),
                project=str(engine.project),
                reader=self._key,
            )
            engine.record(View(original=b"", receipt=receipt))

    def _load(self) -> Standing:
        try:
            version, *fields = json.loads(self._engine.state.read(f"{FOLDER}/{self._key}.json") or b"")
        except ValueError:
            return Standing()
        return Standing(*fields) if version == _FORMAT else Standing()

    def _save(self, standing: Standing) -> None:
        if self._key:
            data = json.dumps([_FORMAT, *standing]).encode()
            self._engine.state.write(f"{FOLDER}/{self._key}.json", data, transient=True)
