"""The providers' documented rules for messages, and conversations that follow them."""

import hashlib
import json

APIS = ("anthropic", "chat", "responses")
THINKING = ("thinking", "redacted_thinking")


def source(name, lines=80):
    return "".join(f"{n}\t    total_{name}_{n} = price_{n} * quantity_of({name!r}, {n})\n" for n in range(1, lines))


def blocks_of(message):
    content = message.get("content") or []
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def signature(messages):
    """Anthropic binds thinking to all that came before it, but for other thinking and cache marks."""
    blocks = [
        {name: value for name, value in block.items() if name != "cache_control"}
        for message in messages
        for block in blocks_of(message)
        if block["type"] not in THINKING
    ]
    return hashlib.sha256(json.dumps(blocks, sort_keys=True).encode()).hexdigest()


def check(api, messages):
    """Raise `AssertionError` where the provider would answer 400."""
    waiting, ids, reasoning = set(), set(), set()

    def call(call_id):
        assert call_id not in ids and len(call_id) <= 40, "a call's id is repeated or too long"
        ids.add(call_id)
        waiting.add(call_id)

    def result(call_id):
        assert call_id in waiting, "a result has no call"
        waiting.remove(call_id)

    for index, message in enumerate(messages):
        if api == "anthropic":
            assert message["role"] in ("user", "assistant") and message["content"], "a message is empty"
            assert index or message["role"] == "user", "the first message is not the user's"
            for block in blocks_of(message):
                if block["type"] == "tool_result":
                    result(block["tool_use_id"])
                elif message["role"] == "user":
                    assert not waiting, "results do not come first"
            assert not waiting, "a call has no result in the next message"
            for block in blocks_of(message):
                if block["type"] == "tool_use":
                    call(block["id"])
                elif block["type"] == "thinking":
                    assert block["signature"] == signature(messages[:index]), "thinking follows other messages"
        elif api == "chat":
            if message["role"] == "tool":
                result(message["tool_call_id"])
            else:
                assert not waiting, "a call has no result"
                for each in message.get("tool_calls") or ():
                    call(each["id"])
        elif (kind := message.get("type")) == "reasoning":
            reasoning.add(message["id"])
            following = messages[index + 1].get("id") or ""
            assert following.split("_")[1:2] == message["id"].split("_")[1:], "reasoning lacks its following item"
        elif kind == "function_call":
            call(message["call_id"])
            assert not message.get("id") or f"rs_{message['id'].split('_')[1]}" in reasoning, "a call lacks reasoning"
        elif kind == "function_call_output":
            result(message["call_id"])
    assert not waiting, "a call has no result"


def response(api, sent, number, calls, text="Next."):
    """Give the model's messages in answer to *sent*. Each of *calls* is a tool's name and its arguments."""
    named = [(f"call_{number}_{at}", name, arguments) for at, (name, arguments) in enumerate(calls)]
    if api == "anthropic":
        thinking = {"type": "thinking", "thinking": "Hm.", "signature": signature(sent)}
        uses = [{"type": "tool_use", "id": each, "name": name, "input": given} for each, name, given in named]
        return [{"role": "assistant", "content": [thinking, {"type": "text", "text": text}, *uses]}]
    functions = [(each, {"name": name, "arguments": json.dumps(given)}) for each, name, given in named]
    if api == "chat":
        uses = [{"id": each, "type": "function", "function": function} for each, function in functions]
        return [{"role": "assistant", "content": text, **({"tool_calls": uses} if uses else {})}]
    uses = [{"type": "function_call", "id": f"fc{each[4:]}", "call_id": each, **fields} for each, fields in functions]
    content = [{"type": "output_text", "text": text, "annotations": []}]
    said = {"type": "message", "id": f"msg_{number}", "role": "assistant", "status": "completed", "content": content}
    return [
        {"type": "reasoning", "id": f"rs_{number}", "summary": [], "encrypted_content": "opaque"},
        *(uses or [said]),
    ]


def results(api, number, outputs):
    named = [(f"call_{number}_{at}", output) for at, output in enumerate(outputs)]
    if api == "anthropic":
        blocks = [{"type": "tool_result", "tool_use_id": each, "content": output} for each, output in named]
        return [{"role": "user", "content": blocks}]
    if api == "chat":
        return [{"role": "tool", "tool_call_id": each, "content": output} for each, output in named]
    return [{"type": "function_call_output", "call_id": each, "output": output} for each, output in named]


def outputs_in(messages):
    """List the contents of the results."""
    found = []
    for message in messages:
        if message.get("type") == "function_call_output":
            found.append(message["output"])
        elif message.get("role") == "tool":
            found.append(message["content"])
        else:
            found += [block["content"] for block in blocks_of(message) if block["type"] == "tool_result"]
    return found
