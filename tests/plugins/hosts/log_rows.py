"""Rows in the shape of each host's log."""

import json
import time
from datetime import UTC, datetime


def stamp(moment=None):
    return datetime.fromtimestamp(moment or time.time(), UTC).isoformat().replace("+00:00", "Z")


def append(path, *rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a", encoding="utf-8") as log:
        log.writelines(json.dumps(row) + "\n" for row in rows)
    return path


def claude_reply(key, *blocks, tokens=100, cached=0, output=10, reasoning=0, model="claude-sonnet-4-5"):
    usage = {
        "input_tokens": tokens - cached,
        "cache_read_input_tokens": cached,
        "output_tokens": output,
        "output_tokens_details": {"thinking_tokens": reasoning},
    }
    message = {"id": key, "role": "assistant", "model": model, "content": list(blocks), "usage": usage}
    return {"type": "assistant", "sessionId": "s", "timestamp": stamp(), "message": message}


def claude_call(call_id, name, **arguments):
    return {"type": "tool_use", "id": call_id, "name": name, "input": arguments}


def claude_user(content, **fields):
    message = {"role": "user", "content": content}
    return {"type": "user", "sessionId": "s", "timestamp": stamp(), "cwd": "/w", "message": message, **fields}


def claude_result(call_id, content, failed=False):
    return claude_user([{"type": "tool_result", "tool_use_id": call_id, "content": content, "is_error": failed}])


def codex(row_type, **payload):
    return {"timestamp": stamp(), "type": row_type, "payload": payload}


def codex_item(kind, **fields):
    return codex("response_item", type=kind, **fields)


def codex_counters(total, tokens, *, cached=0, reasoning=0, window=200_000):
    """The two rows in which Codex reports one request."""
    usage = {"input_tokens": tokens, "cached_input_tokens": cached, "reasoning_output_tokens": reasoning}
    totals = {"total_tokens": total}
    info = {"total_token_usage": totals, "last_token_usage": usage, "model_context_window": window}
    return [
        codex("token_usage_record", usage=usage, thread_token_usage=totals),
        codex("event_msg", type="token_count", info=info),
    ]


def request_rows(host, number, tokens, **counters):
    if host == "codex":
        return codex_counters(number, tokens, **counters)
    return [claude_reply(f"m{number}", tokens=tokens, **counters)]


def compaction_row(host):
    if host == "codex":
        return codex("compacted", message="")
    return {"type": "system", "subtype": "compact_boundary", "sessionId": "s", "timestamp": stamp()}


def message_row(host, text):
    if host == "codex":
        return codex_item("message", role="assistant", content=[{"type": "output_text", "text": text}])
    return claude_reply(text, {"type": "text", "text": text})
