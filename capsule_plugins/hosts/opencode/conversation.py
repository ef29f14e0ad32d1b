"""Translate OpenCode's messages for a fold. A response is one message, and holds the results of its calls."""

from capsule_core.history import Message, ToolUse
from capsule_plugins.hosts.opencode.results import TOOLS, WORDS_OF_OTHERS
from capsule_plugins.kit.hosts.fields import Fields, table, tables, text

_REFUSALS = ("The user rejected", "The user has specified a rule")


def translated(message: Fields) -> Message:
    info, parts = message["info"], tables(message["parts"])
    if "record" in message:
        return Message("record", message["record"])
    said = "\n".join(text(part, "text") for part in parts if part["type"] == "text" and not part.get("ignored"))
    if info["role"] != "assistant" or info.get("summary"):
        return Message("user" if info["role"] == "user" else "instruction", said)
    calls = [part for part in parts if part["type"] == "tool"]
    return Message("assistant", said, tuple(map(_use, calls)), keep=any(map(_must_stay, calls)))


def _use(part: Fields) -> ToolUse:
    state = part["state"]
    call = TOOLS.call(part["tool"], table(state.get("input")), part["callID"])
    if state["status"] == "error":
        return ToolUse(call, text(state, "error"), 1)
    output = "" if table(state.get("time")).get("compacted") else text(state, "output")
    return ToolUse(call, output, table(state.get("metadata")).get("exit"))


def _must_stay(part: Fields) -> bool:
    """Say whether a call holds an image, instructions or the user's words."""
    state = part["state"]
    has_more = state.get("attachments") or table(state.get("metadata")).get("loaded")
    return bool(has_more) or part["tool"] in WORDS_OF_OTHERS or text(state, "error").startswith(_REFUSALS)
