"""The formats of Anthropic's Messages API, and of OpenAI's Chat Completions and Responses APIs."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from capsule_core._internal.compact.entries import (
    TEXT_BLOCKS,
    Call,
    Entry,
    Output,
    fields_of,
    is_plain,
    texts_of,
    with_texts,
)

Api = Literal["anthropic", "chat", "responses"]
_THINKING = ("thinking", "redacted_thinking")
_ROLES: dict[str, Literal["user", "instruction", "assistant"]] = {
    "user": "user",
    "assistant": "assistant",
    "system": "instruction",
    "developer": "instruction",
    "function": "instruction",  # Chat's oldest kind of result names no call, so it stays as it is.
}


class ProviderFormat:
    """Reads one conversation. Plain messages are alike in all three formats, so its calls tell which it is in."""

    def __init__(self) -> None:
        self.api: Api | None = None

    def read(self, message: Any) -> Entry:
        fields = fields_of(message)
        role, content = fields.get("role"), fields.get("content")
        if role is None and isinstance(fields.get("type"), str):
            return self._read_item(fields)
        if role == "tool":
            self._note("chat")
            output = Output(_string(fields, "tool_call_id"), texts_of(content))
            return Entry("tool", "", (), (output,), not is_plain(content), _has_mark(content))
        if role not in _ROLES:
            raise ValueError(f"its role is {role!r:.40}")
        if isinstance(content, str):
            entry = Entry(_ROLES[role], content)
        elif isinstance(content, (list, tuple)):
            entry = self._read_blocks(_ROLES[role], content)
        elif content is None and role == "assistant":
            entry = Entry("assistant")
        else:
            raise ValueError("its content is neither text nor a list")
        if role != "assistant":
            return entry
        if calls := fields.get("tool_calls"):
            self._note("chat")
            entry = entry._replace(calls=[_chat_call(fields_of(call)) for call in calls])
        is_special = fields.get("audio") or fields.get("function_call") or fields.get("refusal")
        return entry._replace(keep=True) if is_special else entry

    def with_outputs(self, message: Any, outputs: Mapping[str, Sequence[str] | None]) -> Any:
        fields = fields_of(message)
        if self.api != "anthropic":
            name, id_name = ("content", "tool_call_id") if self.api == "chat" else ("output", "call_id")
            return {**_as_dict(message), name: with_texts(fields[name], outputs[fields[id_name]] or ())}
        blocks = []
        for block in fields["content"]:
            inner = fields_of(block)
            if inner["type"] != "tool_result" or inner["tool_use_id"] not in outputs:
                blocks.append(block)
            elif (texts := outputs[inner["tool_use_id"]]) is not None:
                blocks.append({**_as_dict(block), "content": with_texts(inner["content"], texts)})
        return {**fields, "content": blocks}

    def without_thinking(self, message: Any) -> Any:
        if self.api == "responses":
            # Only its id ties an item to the reasoning before it. A result finds its call by `call_id`.
            return {name: value for name, value in _as_dict(message).items() if name != "id"}
        fields = fields_of(message)
        blocks = [block for block in fields["content"] if fields_of(block)["type"] not in _THINKING]
        return {**fields, "content": blocks} if blocks or fields.get("tool_calls") else None

    def exchange(self, call: Call, text: str) -> list[Any]:
        if self.api == "anthropic":
            use = {"type": "tool_use", "id": call.call_id, "name": call.name, "input": call.arguments}
            result = {"type": "tool_result", "tool_use_id": call.call_id, "content": text}
            return [{"role": "assistant", "content": [use]}, {"role": "user", "content": [result]}]
        function = {"name": call.name, "arguments": json.dumps(call.arguments)}
        if self.api == "chat":
            calls = [{"id": call.call_id, "type": "function", "function": function}]
            return [
                {"role": "assistant", "content": None, "tool_calls": calls},
                {"role": "tool", "tool_call_id": call.call_id, "content": text},
            ]
        return [
            {"type": "function_call", "call_id": call.call_id, **function},
            {"type": "function_call_output", "call_id": call.call_id, "output": text},
        ]

    def _read_blocks(self, role: Literal["user", "instruction", "assistant"], blocks: Sequence[Any]) -> Entry:
        texts, calls, outputs = [], [], []
        keep = marked = restarts = False
        thinking: Literal["bound", ""] = ""
        for block in map(fields_of, blocks):
            kind = block["type"]
            marked = marked or "cache_control" in block
            if kind == "tool_result" and role == "user":
                content = block.get("content")
                outputs.append(Output(_string(block, "tool_use_id"), texts_of(content), bool(block.get("is_error"))))
                if not isinstance(content, str):
                    keep, marked = keep or not is_plain(content), marked or _has_mark(content)
            elif kind == "tool_use" and role == "assistant":
                calls.append(Call(_string(block, "id"), _string(block, "name"), block["input"]))
            elif kind in TEXT_BLOCKS:
                texts.append(_string(block, "text"))
            elif kind in _THINKING:
                thinking = "bound"
            elif kind in ("tool_use", "tool_result"):
                raise ValueError(f"a {kind} block does not belong in it")
            else:
                keep, restarts = True, restarts or kind == "compaction"
        if calls or outputs:
            self._note("anthropic")
        is_results = outputs and len(outputs) == len(blocks)
        return Entry("tool" if is_results else role, "\n".join(texts), calls, outputs, keep, marked, thinking, restarts)

    def _read_item(self, item: Mapping[str, Any]) -> Entry:
        self._note("responses")
        kind = item["type"]
        if kind in ("function_call", "custom_tool_call"):
            arguments = _string(item, "arguments" if kind == "function_call" else "input")
            return Entry("assistant", "", (Call(_string(item, "call_id"), _string(item, "name"), arguments),))
        if kind in ("function_call_output", "custom_tool_call_output"):
            output = Output(_string(item, "call_id"), texts_of(item["output"]))
            return Entry("tool", "", (), (output,), not is_plain(item["output"]))
        if kind == "reasoning":
            return Entry("assistant", thinking="leading")
        is_models = kind.endswith(("_call", "_request", "_list_tools"))
        return Entry("assistant" if is_models else "instruction", keep=True, restarts=kind == "compaction")

    def _note(self, api: Api) -> None:
        if self.api not in (None, api):
            raise ValueError(f"it is in the {api} format, and an earlier one in the {self.api} format")
        self.api = api


def _chat_call(call: Mapping[str, Any]) -> Call:
    name, arguments = ("custom", "input") if call.get("type") == "custom" else ("function", "arguments")
    inner = fields_of(call[name])
    return Call(_string(call, "id"), _string(inner, "name"), inner[arguments])


def _string(fields: Mapping[str, Any], name: str) -> str:
    if not isinstance(value := fields[name], str):
        raise ValueError(f"its {name} is not text")
    return value


def _has_mark(content: object) -> bool:
    return isinstance(content, list) and any(isinstance(block, dict) and "cache_control" in block for block in content)


def _as_dict(value: Any) -> Mapping[str, Any]:
    return value if isinstance(value, Mapping) else dict(value.model_dump(exclude_unset=True, by_alias=True))


def tokens_used(usage: object) -> tuple[int, int]:
    """Give the tokens that a request held, and those of its response, from any of the three APIs' `usage`."""
    fields = fields_of(usage)
    inputs = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens", "prompt_tokens")
    if "input_tokens" not in fields and "prompt_tokens" not in fields:
        raise ValueError("it has neither input_tokens nor prompt_tokens")
    written = fields.get("output_tokens") or fields.get("completion_tokens") or 0
    return sum(int(fields.get(name) or 0) for name in inputs), int(written)
