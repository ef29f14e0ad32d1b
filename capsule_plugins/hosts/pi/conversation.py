"""Translate pi's messages for a fold, and a fold into edits of its session. Each message has its entry's `id`."""

import json
from collections.abc import Iterator, Sequence

from capsule_core.history import Fold, Message, ToolUse, is_record
from capsule_plugins.hosts.pi.results import parted, tool_call
from capsule_plugins.kit.hosts.exchange import Json
from capsule_plugins.kit.hosts.fields import Fields, table, tables, text, text_of_blocks

_SHORT_CALL_CHARS = 500


def translated(messages: Sequence[Fields]) -> Iterator[tuple[Message, Sequence[Fields]]]:
    """Give each message, and each response together with its results."""
    groups: list[list[Fields]] = []
    for message in messages:
        if message["role"] == "toolResult" and groups and groups[-1][0]["role"] == "assistant":
            groups[-1].append(message)
        else:
            groups.append([message])
    return ((_message(*group), group) for group in groups)


def edits_for(fold: Fold, kept: Sequence[Fields], lost: Sequence[Sequence[Fields]]) -> Json | None:
    """Give each changed entry's new content, or `None` for one that goes.

    pi can add no entry in the middle, so one of the folded calls stays, with the record as its result.
    """
    calls = [(group[0], call, group[1]) for group in lost if group[1:] for call in _calls(group[0])]
    calls = [each for each in calls if each[1]["id"] == each[2]["toolCallId"]]
    if not calls:
        return None
    response, call, result = min(calls[::-1], key=lambda each: len(json.dumps(each[1])) > _SHORT_CALL_CHARS)
    edits: Json = {result["id"]: [{"type": "text", "text": fold.record}], response["id"]: [call]}
    edits |= {each["id"]: None for group in lost for each in group if each["id"] not in edits}
    for message in kept:
        blocks = tables(message.get("content"))
        if (said := [block for block in blocks if block["type"] != "thinking"]) != blocks:
            edits[message["id"]] = said or None
    return edits


def _calls(response: Fields) -> list[Fields]:
    return [block for block in tables(response.get("content")) if block["type"] == "toolCall"]


def _message(first: Fields, *results: Fields) -> Message:
    said = text(first, "content", "summary", "output")
    said = said or "\n".join(block["text"] for block in tables(first.get("content")) if "text" in block)
    if first["role"] != "assistant":
        return Message("user" if first["role"] == "user" else "instruction", said)
    by_id, uses, keep = {each["toolCallId"]: each for each in results}, [], False
    for block in _calls(first):
        call, result = tool_call(block["name"], table(block["arguments"]), block["id"]), by_id.get(block["id"], {})
        output = text_of_blocks(result.get("content"))
        # A skill is loaded by reading its file. Any tool of an extension may have asked the user.
        is_unknown = call.kind == "other" and not call.name.startswith("mcp__") and call.name != "codemode"
        keep |= output is None or is_unknown or any(path.endswith("SKILL.md") for path in call.paths)
        uses.append(
            ToolUse(call, output or "", parted(call, output or "", failed=bool(result.get("isError"))).exit_code)
        )
    if len(uses) == 1 and results and results[0].get("edited") and is_record(uses[0].output):
        return Message("record", uses[0].output)
    return Message("assistant", said, tuple(uses), keep=keep)
