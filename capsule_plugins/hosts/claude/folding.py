"""Fold Claude Code's history for the module, which hands over the host's rows and installs those that come back.

A row is one block of a response, one result or one message. What the host has attached to a row, such as a skill's
text or a message typed during a turn, shows only in the provider's form of the conversation, and goes with the row.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from capsule_core.history import Counters, Fold, Message, ToolUse, is_record
from capsule_core.logs import Compaction, Record, Request
from capsule_plugins.hosts.claude.results import split_status
from capsule_plugins.hosts.claude.tools import READ_TOOL, tool_call
from capsule_plugins.kit.hosts.exchange import Json
from capsule_plugins.kit.hosts.fields import Fields, table, tables, text

_RECORD_CALL = "toolu_cap_"
_LARGEST_PREFIX = 30_000
_SPEAK_FOR_THE_USER = ("AskUserQuestion", "ExitPlanMode", "Skill")
_REFUSED = ("The user doesn't want to", "Permission for this tool use was denied")
_HOSTS_NOTE = ("<task-notification>", "<local-command-stdout>", "<bash-stdout>")
_PASSING = re.compile(
    r"The (?:task tools haven't|TodoWrite tool hasn't|user hasn't heard)|Note: .* (?:was modified|changed on disk)"
    r"|<new-diagnostics>|<total_tokens>|Token usage: |\w+(?::\S+)? hook additional context: Capsule"
)
"""Attachments that are soon out of date. Any other may be an instruction, and keeps its row."""


class _Group(NamedTuple):
    message: Message
    rows: list[int]


def counters_of(usage: Fields, *, compaction_due: bool = False) -> Counters:
    """Translate what the module knows of one loop's requests."""
    context = int(usage.get("context") or 0)
    return Counters(
        context=context,
        # A resumed conversation's first request holds its history too.
        prefix=min(int(usage.get("first_context") or context), _LARGEST_PREFIX),
        model=text(usage, "model"),
        long_cache=bool(usage.get("long_cache")),
        idle_seconds=float(usage.get("idle_seconds") or 0),
        requests=usage.get("requests"),
        turn_start=bool(usage.get("turn_start")),
        compaction_due=compaction_due,
    )


def usage_in(records: Sequence[Record], now: float) -> Fields:
    """Give the counters of a resumed conversation, of which the module knows nothing yet, from the end of its log."""
    counted = [record for record in records if isinstance(record, (Request, Compaction))]
    if not counted or not isinstance(last := counted[-1], Request) or not last.time:
        return {}
    # The log does not say how long the cache was to last, so take the longer time.
    return {"context": last.input_tokens, "model": last.model, "idle_seconds": now - last.time, "long_cache": True}


class Transcript:
    """The *rows* of one loop, as messages. *sent* is the same conversation in the provider's form."""

    def __init__(self, rows: Sequence[Fields], sent: Sequence[Fields]) -> None:
        self._rows = rows
        self._results = {text(each, "tool_use_id"): each for row in rows for each in tables(row.get("toolResults"))}
        self._said = [text(row, "text") for row in rows if row.get("role") == "user"]
        self._places: dict[str, list[int]] = {}
        self._attached: dict[int, list[str | None]] = {}
        self._read(sent)
        self._groups = [_Group(self._message(rows, response), rows) for rows, response in self._responses()]
        self.messages = [group.message for group in self._groups]

    def rows_after(self, fold: Fold) -> list[int | Json]:
        """Give the index of each row that stays, and the record as a call's result, where it has no authority."""
        call = {"tool_use_id": f"toolu_{fold.capsule_id}"}
        payload = {"action": "history", "payload": {"capsule_id": fold.capsule_id}}
        result = {**call, "text": fold.record, "isError": False}
        record: list[int | Json] = [
            {"role": "assistant", "text": "", "toolUses": [{**call, "tool": READ_TOOL, "input": payload}]},
            {"role": "user", "text": "", "toolUses": [], "toolResults": [result]},
        ]
        return [row for item in fold.items for row in (self._groups[item].rows if isinstance(item, int) else record)]

    def _read(self, sent: Sequence[Fields]) -> None:
        """Note what is attached after each response. `None` stands for a block that is not text."""
        response, said = -1, set(self._said)
        for index, message in enumerate(sent):
            blocks = _blocks(message.get("content"))
            if message.get("role") == "assistant":
                response = index
                for block in blocks:
                    self._places.setdefault(text(block, "id", "text").strip(), []).append(index)
                continue
            for block in blocks:
                parts = _blocks(block.get("content")) if block.get("type") == "tool_result" else [block]
                whole = "".join(text(part, "text") for part in parts)
                own = whole if whole in said else text(self._results.get(text(block, "tool_use_id"), {}), "text")
                rest = "".join(whole.split(own.strip(), 1)) if own.strip() else whole
                if rest == whole and "".join(whole.split()) == "".join(own.split()):
                    rest = ""
                attached = self._attached.setdefault(response, [])
                attached += filter(None, map(str.strip, re.split(r"</?system-reminder>", rest)))
                attached += [None for part in parts if part.get("type") != "text"]

    def _responses(self) -> Iterator[tuple[list[int], int | None]]:
        """Give the rows of each message, and of each response with its results, with the response's place in *sent*.

        Rows of thinking, which have neither text nor calls, are left out: they are invalid after a fold.
        """
        rows: list[int] = []
        response: int | None = None
        latest = -1
        for index, row in enumerate(self._rows):
            uses, place = tables(row.get("toolUses")), None
            if row.get("role") == "assistant":
                if not (key := text(uses[0], "tool_use_id") if uses else text(row, "text").strip()):
                    continue
                follows = bool(rows) and self._rows[rows[-1]].get("role") == "assistant"
                # Unlike an id, a text can come more than once.
                earliest = 0 if uses else latest + (not follows)
                place = next((each for each in self._places.get(key, ()) if each >= earliest), None)
                latest = place or latest
                joins = place == response and (follows or place is not None) and not key.startswith(_RECORD_CALL)
            else:
                joins = bool(row.get("toolResults"))
            if not joins:
                yield from [(rows, response)] if rows else ()
                rows, response = [], place
            rows.append(index)
        yield from [(rows, response)] if rows else ()

    def _message(self, indexes: list[int], response: int | None) -> Message:
        rows = [self._rows[index] for index in indexes]
        said = "\n".join(filter(None, (text(row, "text") for row in rows)))
        if rows[0].get("role") != "assistant":
            is_note = len(rows) == 1 and said.startswith(_HOSTS_NOTE)
            return Message("note" if is_note else "user", said)
        uses = tuple(self._use(each) for row in rows for each in tables(row.get("toolUses")))
        attached = [None] if response is None else self._attached.get(response, [])
        keep = (
            any(each is None or not _PASSING.match(each) for each in attached)
            or any(row.get("role") == "user" and text(row, "text") for row in rows)
            or any(use.call.name in _SPEAK_FOR_THE_USER or use.output.startswith(_REFUSED) for use in uses)
        )
        if len(uses) == 1 and uses[0].call.call_id.startswith(_RECORD_CALL) and is_record(uses[0].output):
            return Message("record", uses[0].output)
        return Message("assistant", said, uses, keep=keep)

    def _use(self, use: Fields) -> ToolUse:
        result = self._results.get(call_id := text(use, "tool_use_id"), {})
        output = text(result, "text")
        task = re.match(r"Task #(\w+) created", output)
        call = tool_call(text(use, "tool"), table(use.get("input")), call_id, task_id=task[1] if task else "")
        if not result.get("isError"):
            return ToolUse(call, output)
        _, rest, exit_code = split_status(output)
        return ToolUse(call, rest if exit_code else output, exit_code or 1)


def _blocks(content: object) -> Sequence[Fields]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else tables(content)
