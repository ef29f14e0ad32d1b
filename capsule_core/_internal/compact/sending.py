"""Apply a plan to its messages: in their own format to be sent, or in neutral terms to be folded."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import attrs

from capsule_core._internal.compact import calls
from capsule_core._internal.compact.conversation import Conversation
from capsule_core._internal.compact.entries import Call, Entry
from capsule_core._internal.compact.plan import Plan
from capsule_core._internal.history.messages import Message, Role, ToolUse
from capsule_core._internal.history.record import is_record

_RECORD_CALL = "capsule_fold_"


class Compacted(list[Any]):
    """The messages to send, as a list, with what was saved. Tokens are Capsule's estimates."""

    original_tokens: int = 0
    """The messages' text as it was given."""
    sent_tokens: int = 0
    notice: str = ""
    """A line for the person, if this call has folded."""

    @property
    def saved_tokens(self) -> int:
        """How much smaller this request is, by all views and folds so far."""
        return self.original_tokens - self.sent_tokens


def to_send(conversation: Conversation, plan: Plan) -> Compacted:
    """Give the messages as *plan* has them. One that it does not change is the caller's own object."""
    messages, entries, format, folded = conversation.messages, conversation.entries, conversation.format, plan.folded
    sent, bare, detached = Compacted(), set(folded.bare), set(folded.detached)
    for index in (*folded.kept, *range(folded.start, len(messages))):
        if folded.record and index == folded.start:
            arguments = {"action": "history", "payload": {"capsule_id": folded.capsule_id}}
            sent += format.exchange(
                Call(_RECORD_CALL + folded.capsule_id[4:], calls.OWN_TOOL, arguments), folded.record
            )
        message, entry = messages[index], entries[index]
        if index in bare:
            message = format.with_outputs(message, dict.fromkeys(output.call_id for output in entry.outputs))
        elif index in plan.views:
            message = format.with_outputs(message, _views_of(entry, plan.views[index]))
        elif index in detached or (entry.thinking == "bound" and index < plan.totals.thinking_from):
            message = format.without_thinking(message)
        if message is not None:
            sent.append(message)
    sent.original_tokens, sent.sent_tokens = plan.totals.original_tokens, plan.totals.sent_tokens
    return sent


def _views_of(entry: Entry, views: list[tuple[int, int, str]]) -> dict[str, list[str]]:
    shown: dict[str, list[str]] = {}
    for number, part, text in views:
        output = entry.outputs[number]
        shown.setdefault(output.call_id, list(output.texts))[part] = text
    return shown


class Group(NamedTuple):
    """A message as a fold sees it, with the indexes of those that it stands for."""

    message: Message
    indexes: list[int]


def to_fold(
    conversation: Conversation, plan: Plan, unread: int, is_note: Callable[[str], bool] | None
) -> Iterator[Group]:
    """Give what is being sent, each response with its results. The model has read none from the index *unread* on."""
    entries, folded = conversation.entries, plan.folded
    runs: list[list[int]] = []
    response: list[int] = []
    for index in (*folded.kept, *range(folded.start, len(entries))):
        entry = entries[index]
        if folded.record and index == folded.start:
            runs.append([])
        if entry.role == "assistant":
            goes_on = response[-1:] == [index - 1] and entries[index - 1].role == "assistant"
            if not goes_on or any(call.call_id.startswith(_RECORD_CALL) for call in entry.calls):
                runs.append(response := [])
            response.append(index)
            continue
        if entry.outputs and index not in folded.bare:
            response.append(index)
        if entry.role != "tool":
            runs.append([index])
    for run in runs:
        if not run:
            yield Group(Message("record", folded.record), run)
        elif (first := entries[run[0]]).role == "assistant":
            yield Group(_response(conversation, plan, run, unread), run)
        else:
            role = role_of(first, is_note)
            yield Group(Message(role, first.text, keep=role != "note" or first.keep or first.marked), run)


def role_of(entry: Entry, is_note: Callable[[str], bool] | None) -> Role:
    """Give a message's role in a fold. Only the program can tell its own notes from the user's words."""
    if entry.role == "user" and is_note and is_note(entry.text):
        return "note"
    return "assistant" if entry.role == "tool" else entry.role


def _response(conversation: Conversation, plan: Plan, indexes: list[int], unread: int) -> Message:
    texts, uses, keep = [], [], False
    for index in indexes:
        entry = conversation.entries[index]
        keep = keep or entry.keep or entry.marked or (index >= unread and bool(entry.outputs))
        texts += [entry.text] if entry.text and entry.role == "assistant" else []
        views = _views_of(entry, plan.views.get(index, []))
        for output in entry.outputs:
            call, text = conversation.calls[index, output.call_id], "\n".join(views.get(output.call_id, output.texts))
            if call.call_id.startswith(_RECORD_CALL) and is_record(text):
                return Message("record", text)
            keep = keep or calls.gives_instructions(call)
            use = ToolUse(calls.describe(call), text, calls.status_of(output))
            # A fold gives an unread result a new view, so the record need not mend its references.
            is_shown_anew = index >= unread and calls.REFERENCE in text
            uses.append(attrs.evolve(use, output="\n".join(output.texts)) if is_shown_anew else use)
    return Message("assistant", "\n".join(texts), tuple(uses), keep=keep)
