"""Take a conversation one request further: view its new results, fold if that is due, and save the plan."""

from __future__ import annotations

import contextlib
import hashlib
import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import attrs

from capsule_core._internal.capture import Capture, Reader
from capsule_core._internal.compact import calls
from capsule_core._internal.compact.conversation import Conversation
from capsule_core._internal.compact.entries import Call, Format
from capsule_core._internal.compact.plan import Folded, Plan, Plans
from capsule_core._internal.compact.providers import ProviderFormat, tokens_used
from capsule_core._internal.compact.sending import Compacted, role_of, to_fold, to_send
from capsule_core._internal.errors import CapsuleError, PayloadError
from capsule_core._internal.history.fold import Fold, History
from capsule_core._internal.history.policy import Counters
from capsule_core._internal.memory.base import HashedLines, Seen, hash_lines
from capsule_core._internal.store.base import as_content
from capsule_core._internal.view import View, recovery_id

if TYPE_CHECKING:
    from capsule_core._internal.engine import Engine

HOST = "library"
_FULL_SHARE = 0.8
Shorten = Callable[[bytes, Capture, bytes, Seen, str], View]
"""Gives the view of an output for a reader that has seen these lines, hashed with this key. Stores it in a series."""


class Moment(NamedTuple):
    """What the caller knows of this request."""

    now: float
    usage: object
    model: str
    long_cache: bool
    context_window: int | None
    is_note: Callable[[str], bool] | None


def compact(
    messages: Sequence[Any], format: Format | None, moment: Moment, engine: Engine, plans: Plans, shorten: Shorten
) -> Compacted:
    format = format or ProviderFormat()
    conversation = Conversation(messages, format, str(engine.project) if engine.restricted else "")
    try:
        used = None if moment.usage is None else tokens_used(moment.usage)
    except (ValueError, TypeError) as error:
        raise PayloadError(f"usage cannot be read: {error}. Pass the last response's usage, or none.") from None
    if not (conversation.is_paired and conversation.names):
        return Compacted(messages)
    if not moment.model and isinstance(format, ProviderFormat) and format.api != "anthropic":
        moment = moment._replace(model="gpt-5")  # For its cache, which lasts longer than the usual one.
    names = list(conversation.names.values())
    plan = None
    with engine.state.logging_errors("compact"):
        plan = plans.take(names, engine.store)
        if plan.totals.length < len(messages) and engine.applies():
            return _Request(conversation, plan.next(), engine, shorten).send(moment, used, plans)
    if plan and plan.checkpoint:
        plans.hold(conversation.names[plan.totals.length], plan)
    with engine.state.logging_errors("compact"):
        return to_send(conversation, plan or plans.held(names))
    return Compacted(messages)


class _Request:
    def __init__(self, conversation: Conversation, plan: Plan, engine: Engine, shorten: Shorten) -> None:
        self._conversation, self._plan, self._engine, self._shorten = conversation, plan, engine, shorten
        # The key comes from the messages, so every worker has it and no store does.
        self._key = next(iter(conversation.names.values()))
        self._reader = Reader(hashlib.sha256(b"reader" + self._key).hexdigest()[:32])
        self._originals: list[str] = []

    def send(self, moment: Moment, used: tuple[int, int] | None, plans: Plans) -> Compacted:
        conversation, totals = self._conversation, self._plan.totals
        known, end, last = totals.length, len(conversation.entries), conversation.last_response
        self._add(range(known, last))
        asked = totals.sent_tokens
        if known < last and (self._plan.views or self._plan.folded.record):
            # A request was made that has no checkpoint, so its thinking may be bound to other text than this.
            totals.thinking_from = end
        views = self._add(range(max(known, last), end))
        context = totals.sent_tokens
        if used:
            spare = max(used[0] - asked, 0)
            totals.prefix = spare if totals.prefix is None else min(totals.prefix, spare)
            context = max(used[0] + totals.sent_tokens - asked, sum(used))
        counters = Counters(
            context=context,
            prefix=(totals.prefix or 0) if used else 0,
            model=moment.model,
            long_cache=moment.long_cache,
            idle_seconds=moment.now - totals.time if known else 0,
            requests=totals.requests,
            turn_start=any(role_of(each, moment.is_note) == "user" for each in conversation.entries[last:]),
            compaction_due=bool(moment.context_window and context >= _FULL_SHARE * moment.context_window),
        )
        fold = self._fold(counters, known or last, moment.is_note)
        totals.length, totals.time = end, moment.now
        totals.requests = 1 if fold else totals.requests and totals.requests + 1
        sent = to_send(conversation, self._plan)
        plans.save(conversation.names[end], self._plan, self._originals, self._engine.store)
        for view in views:
            self._engine.record(attrs.evolve(view, receipt=view.receipt and attrs.evolve(view.receipt, delivery=None)))
        if fold:
            fold.commit()
            sent.notice = fold.notice
        if not self._originals:  # Recording a view has seen to it.
            with self._engine.state.logging_errors("compact"):
                self._engine.maintain()
        return sent

    def _add(self, indexes: Iterable[int], *, is_new: bool = True) -> list[View]:
        """Take these messages into the plan, and give the views of their results."""
        plan, count, made = self._plan, self._engine.count_tokens, []
        for index in indexes:
            entry, shown = self._conversation.entries[index], []
            if entry.restarts:
                plan.remember(None)
            said = entry.text + "".join(f"{call.name} {call.arguments}" for call in entry.calls)
            before = after = count(said) if said else 0
            for number, output in enumerate(() if index in plan.folded.bare else entry.outputs):
                call = self._conversation.calls[index, output.call_id]
                facts = self._facts_of(call, calls.status_of(output))
                for part, text in enumerate(output.texts):
                    view = self._view(text, facts, call) if facts else View(original=b"")
                    made.append(view)
                    tokens = view.receipt.baseline_tokens if view.receipt else count(text)
                    before, after = before + tokens, after + (view.receipt.shown_tokens if view.receipt else tokens)
                    if view.original and view.text != text:
                        shown.append((number, part, view.text))
            if shown:
                plan.show(index, shown)
            plan.totals.original_tokens += before * is_new
            plan.totals.sent_tokens += after
        return made

    def _facts_of(self, call: Call, status: int | None) -> Capture | None:
        """Describe a result that may be shortened, and note what the model wrote in its call."""
        known = calls.describe(call)
        if calls.gives_instructions(call) or any(self._engine.never_stores(path=path) for path in known.paths):
            return None
        if written := known.written or (known.command if "\n" in known.command else ""):
            self._plan.remember(hash_lines(self._key, ((line, "", 0) for line in written.split("\n"))))
        path = known.paths[0] if known.paths and known.kind != "other" else ""
        return Capture(command=known.command, exit_code=status, tool=known.kind, path=path, reader=self._reader)

    def _view(self, text: str, facts: Capture, call: Call) -> View:
        """Give a result's view. It has an original only if that, or the view, is to take the place of *text*."""
        capsule_id = recovery_id(text) if facts.tool != "capsule" else None
        series = hashlib.sha256(call.call_id.encode(errors="surrogatepass")).hexdigest()[:32]
        content = self._original(capsule_id, series) if capsule_id else as_content(text)
        view = View(original=b"")
        with self._engine.state.logging_errors("reduce"):
            if isinstance(content, bytes):
                view = self._shorten(content, facts, self._key, self._plan.seen, series)
        # A view that comes back in the messages is made again, as its references may have lost their text.
        # Any other stays, and then nobody knows which lines the model has last seen.
        if capsule_id and (content is None or (view.text != text and calls.REFERENCE not in text)):
            self._plan.remember(None)
            return View(original=b"")
        if view.receipt and (delivery := view.receipt.delivery):
            self._plan.remember(HashedLines(list(delivery.hashes), list(delivery.addresses)))
        self._originals += filter(None, [view.capsule_id])
        return view if view.shortened or capsule_id else attrs.evolve(view, original=b"")

    def _original(self, capsule_id: str, series: str) -> bytes | None:
        """Give the original that was stored for this very call, unless it is giant. Any output can name an id."""
        with contextlib.suppress(CapsuleError):
            if not any(origin.series == series for origin in self._engine.store.origins(capsule_id)):
                return None
            chunks = list(itertools.islice(self._engine.chunks(capsule_id), 2))
            return chunks[0] if len(chunks) == 1 else None
        return None

    def _fold(self, counters: Counters, unread: int, is_note: Callable[[str], bool] | None) -> Fold | None:
        history, entries = History(self._engine, self._reader, host=HOST), self._conversation.entries
        if not history.due(counters):
            return None
        groups = list(to_fold(self._conversation, self._plan, unread, is_note))
        if not (fold := history.fold([group.message for group in groups], counters)):
            return None
        at = next(place for place, item in enumerate(fold.items) if not isinstance(item, int))
        staying = [groups[item] for item in fold.items if isinstance(item, int)]
        responses = [group.indexes for group in staying if group.message.role in ("assistant", "record")]
        indexes = sorted({index for group in staying for index in group.indexes})
        start, answered = staying[at].indexes[0], {index for response in responses for index in response}
        unled = [each for each in responses if not any(entries[index].thinking == "leading" for index in each)]
        is_led = any(entry.thinking == "leading" for entry in entries)
        folded = Folded(
            start=start,
            record=fold.record,
            capsule_id=fold.capsule_id,
            kept=[index for index in indexes if index < start],
            bare=[index for index in indexes if entries[index].outputs and index not in answered],
            detached=[index for each in unled for index in each if is_led and entries[index].calls],
        )
        self._plan = Plan(totals=self._plan.totals, folded=folded)
        self._plan.totals.thinking_from = len(entries)
        self._plan.totals.sent_tokens = self._engine.count_tokens(fold.record)
        self._originals.append(fold.capsule_id)
        # The cache is lost anyway, so what stays gets new views, which refer only to each other.
        self._add(indexes, is_new=False)
        return fold
