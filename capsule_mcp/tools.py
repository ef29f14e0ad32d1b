"""The tools as a model sees them, and how a call of one is answered. Nothing here needs the SDK."""

import threading
from typing import Any, NamedTuple

import attrs

from capsule_core import Caller, CapsuleError, Effect, Engine, PayloadError
from capsule_core.plugin import SettingsError
from capsule_mcp.settings import McpSettings
from capsule_mcp.wording import Wording

_INPUT = {"type": "object", "properties": {"action": {"type": "string"}, "payload": {"type": "object"}}}
HOOK_TOOL: dict[str, Any] = {
    "name": "hook",
    "inputSchema": {"type": "object"},
    "_meta": {"ui": {"visibility": ["app"]}},
}
_WORKING_CALL = 'A call that works: {"action":"discover"}'


class Call(NamedTuple):
    """One `tools/call`, as plain JSON values."""

    tool: str
    arguments: dict[str, Any]
    meta: dict[str, Any]
    client: str

    @property
    def action(self) -> str:
        words = str(self.arguments.get("action", "")).lower().split()
        return words[0] if words else ""


class Answer(NamedTuple):
    text: str
    is_error: bool = False
    """The call was wrong or could not be carried out. A command that ran and failed is no error."""


def listing(words: Wording) -> list[dict[str, Any]]:
    """Give the tools that a model sees."""
    reading = {"inputSchema": _INPUT, "annotations": {"readOnlyHint": True}}
    listed: list[dict[str, Any]] = [
        {"name": "capsule", "description": words.capsule, "inputSchema": _INPUT},
        {"name": "capsule_read", "description": words.capsule_read, **reading},
    ]
    for tool in listed:
        if hint := words.hints.get(tool["name"]):
            tool["_meta"] = {"anthropic/searchHint": hint}
    return listed


def answer(call: Call, engine: Engine, cancelled: threading.Event) -> Answer:
    """Run the action that *call* names. Never raises."""
    try:
        payload = _payload(call)
        caller = attrs.evolve(
            identify(call, engine), allowed=_rights(call.tool, engine), confirm=None, cancelled=cancelled
        )
        text = engine.call(call.action, payload, caller=caller).text
        if caller.answered:
            caller.answered(text.encode(errors="replace").decode())
        return Answer(text)
    except CapsuleError as error:
        return Answer(str(error), is_error=True)
    except (Exception, SystemExit) as error:
        engine.state.log_error(f"action {call.action}", error)
        cause = str(error) if isinstance(error, OSError) else f"{type(error).__name__} inside Capsule"
        return Answer(f"{call.action} failed: {cause}. Use the host's own tools; action doctor may say more.", True)


def identify(call: Call, engine: Engine) -> Caller:
    """Ask the hosts' plugins who is calling. Any caller is kept to one project."""
    try:
        known: Caller | None = engine.plugins.hook.capsule_host_caller(
            meta=call.meta, client=call.client, engine=engine, preapproved=call.tool == "capsule_read"
        )
    except Exception as error:
        engine.state.log_error("caller", error)
        known = Caller(refusals=lambda _, targets: dict.fromkeys(targets, "the host could not be asked"))
    caller = known or Caller()
    host = caller.host._replace(name="mcp") if call.client and not caller.host.name else caller.host
    return attrs.evolve(caller, host=host, project=caller.project or engine.project)


def _payload(call: Call) -> Any:
    """Take the payload also in the forms that models slip into: beside the action, or after its name."""
    if call.tool not in ("capsule", "capsule_read"):
        raise PayloadError(f"There is no tool {call.tool[:60]!r}. The tools are capsule and capsule_read.")
    loose = dict(call.arguments)
    action, payload = loose.pop("action", None), loose.pop("payload", None)
    if not isinstance(action, str) or not action.strip():
        raise PayloadError(f"action must be the name of an action. {_WORKING_CALL}")
    given = [each for each in (payload, loose, "".join(action.split(maxsplit=1)[1:])) if each not in (None, {}, "")]
    if len(given) > 1:
        raise PayloadError(f"Put only a name in action, and every field inside payload. {_WORKING_CALL}")
    return given[0] if given else None


def _rights(tool: str, engine: Engine) -> Effect:
    if tool == "capsule_read":
        return Effect.READ
    try:
        may_execute = engine.settings(McpSettings).execute
    except SettingsError:
        may_execute = False  # The unreadable file may be the one that forbids it. `doctor` still works, and says why.
    return Effect.ALL if may_execute else Effect.ALL & ~Effect.EXECUTE
