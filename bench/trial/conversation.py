"""A request as the text that a model is shown, and a player's typed reply as tool calls."""

import functools
import json
import re
from typing import Any, NamedTuple

from bench.trial import TrialError

Json = dict[str, Any]

REPLY_FORMAT = """\
A reply is one turn of the assistant: any text, then any number of tool calls. With no call, it is the final answer.

{command} reply <<'END_REPLY'
%%% Bash
%% command
echo "any text, on any number of lines, with no escaping"
%%% Read
%% file_path /a/short/value/may/follow/its/name
%% limit 40
END_REPLY

`%%% Tool` starts a call and `%% name` a parameter. Numbers, booleans, lists and objects are written as JSON.
A text value is exactly its lines, without the last line break: leave an empty line only where the value has one."""

_MARK = re.compile(r"^(%%%?) ([\w-]+)(?: (.*))?$\n?", re.MULTILINE)
_JSON_TYPES = {"integer": int, "number": (int, float), "boolean": bool, "array": list, "object": dict}


class Block(NamedTuple):
    role: str
    text: str


@functools.cache
def count_tokens(text: str) -> int:
    from bench.tokens import true_tokens  # Slow to load, and a player's commands do not need it.

    return true_tokens(text)


def blocks_of(request: Json) -> list[Block]:
    """Everything that the API shows the model. It shows a deferred tool only where a result refers to it."""
    tools = {tool["name"]: tool for tool in request["tools"]}
    blocks = [Block("tools", _definition(tool)) for tool in tools.values() if not tool.get("defer_loading")]
    # The API takes the billing header out of the prompt.
    system = (part["text"] for part in _parts(request["system"]))
    blocks += [Block("system", text) for text in system if not text.startswith("x-anthropic-billing-header:")]
    calls: dict[str, str] = {}
    for message in request["messages"]:
        parts = _parts(message["content"])
        uses = [part for part in parts if part["type"] == "tool_use"]
        calls |= {use["id"]: f"call {number}, {use['name']}" for number, use in enumerate(uses, 1)}
        for part in parts:
            role = message["role"]
            if part["type"] == "tool_result":
                role = f"{'error' if part.get('is_error') else 'result'} of {calls[part['tool_use_id']]}"
            blocks.append(Block(role, _text_of(part, tools)))
    return blocks


def shared_prefix(earlier: list[Block], later: list[Block]) -> int:
    """How many blocks the two have in common from the start: what a cache would hold."""
    differing = (at for at, (one, other) in enumerate(zip(earlier, later, strict=False)) if one != other)
    return next(differing, min(len(earlier), len(later)))


def news(earlier: list[Block], later: list[Block]) -> str:
    """What a player who has read *earlier* and replied to it has yet to read of *later*."""
    kept = shared_prefix(earlier, later)
    if kept == len(earlier):
        fresh = [block for block in later[kept:] if block.role != "assistant"]
    else:
        notice = f"The conversation was rewritten. Its first {kept} parts stay, and this replaces all the rest."
        fresh = [Block("notice", notice), *later[kept:]]
    roles = [None, *(block.role for block in fresh)]
    return "\n".join(
        (f"======== {block.role} ========\n" if block.role != before else "") + block.text
        for before, block in zip(roles, fresh, strict=False)
    )


def parse_reply(typed: str, request: Json) -> Json:
    """Read a reply to *request* as its `text` and its `calls`, each with a `name` and an `input`."""
    text, *pieces = _MARK.split(typed.removeprefix("\ufeff"))
    schemas = {tool["name"]: tool.get("input_schema", {}) for tool in request["tools"]}
    if stray := re.search(r"^\s*%%.*", text, re.MULTILINE):
        raise TrialError(f"{stray[0].strip()!r} is neither `%%% Tool` nor `%% name` at the start of a line.")
    calls: list[Json] = []
    for mark, name, inline, lines in zip(*(pieces[at::4] for at in range(4)), strict=True):
        if mark == "%%%":
            # A deferred tool is known by its name alone. What comes of calling it is for the host to say.
            if name not in schemas and not re.search(rf"\\n{name}(\\n|\")", json.dumps(request["messages"])):
                raise TrialError(f"There is no tool named {name}.")
            if (inline or "").strip() or lines.strip():
                raise TrialError(f"After `%%% {name}` must come a `%% name` line for each parameter.")
            calls.append({"name": name, "input": {}})
            continue
        if not calls:
            raise TrialError(f"`%% {name}` comes before any `%%% Tool` line.")
        if name in calls[-1]["input"]:
            raise TrialError(f"{calls[-1]['name']} has `%% {name}` twice. Each call needs its own `%%% Tool` line.")
        value = (f"{inline}\n{lines}" if lines.strip() else inline) if inline else lines
        schema = schemas.get(calls[-1]["name"], {}).get("properties", {}).get(name, {})
        calls[-1]["input"][name] = _typed(name, value.removesuffix("\n"), schema)
    if not calls and not text.strip():
        raise TrialError("The reply is empty.")
    return {"text": text.strip(), "calls": calls}


def _typed(name: str, value: str, schema: Json) -> object:
    kinds = _kinds_of(schema) or {"string", *_JSON_TYPES}
    try:
        parsed = json.loads(value)
    except ValueError:
        parsed = None
    if any(isinstance(parsed, _JSON_TYPES[kind]) for kind in kinds & _JSON_TYPES.keys()):
        return parsed
    if "string" in kinds:
        return value
    raise TrialError(f"`%% {name}` takes JSON of the type {' or '.join(sorted(kinds))}, and got {value[:80]!r}.")


def _kinds_of(schema: Json) -> set[str]:
    own = schema.get("type", [])
    choices = schema.get("anyOf") or schema.get("oneOf") or []
    return set([own] if isinstance(own, str) else own).union(*map(_kinds_of, choices))


def _parts(content: str | list[Json]) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _definition(tool: Json) -> str:
    schema = json.dumps(tool.get("input_schema", {}), ensure_ascii=False, separators=(",", ":"))
    return f'<tool name="{tool["name"]}">\n{tool.get("description", "")}\nParameters: {schema}\n</tool>'


def call_text(call: Json) -> str:
    return f"{call['name']} {json.dumps(call['input'], ensure_ascii=False)}"


def _text_of(part: Json, tools: dict[str, Json]) -> str:
    match part["type"]:
        case "text":
            return part["text"]
        case "tool_use":
            return call_text(part)
        case "tool_reference":
            return _definition(tools[part["tool_name"]])
        case "tool_result":
            return "\n".join(_text_of(each, tools) for each in _parts(part.get("content") or ""))
        case other:
            return f"[{other}]"
