"""Ready tools for a model: their definitions, and the answers to their calls.

tools = Tools(engine)
response = client.messages.create(tools=[*mine, *tools.definitions("anthropic")], ...)
if block.name in tools:
    text, is_error = tools.call(block.name, block.input)
"""

import json
import threading
from collections.abc import Iterable, Mapping
from typing import Any, Literal, NamedTuple

import anyio.to_thread
import attrs

from capsule_core._internal.actions.declaration import Caller, Effect
from capsule_core._internal.compact.calls import OWN_TOOL
from capsule_core._internal.compact.entries import texts_of, with_texts
from capsule_core._internal.engine import Engine
from capsule_core._internal.errors import CapsuleError, PayloadError
from capsule_core._internal.schema import schema_of
from capsule_core._internal.view import HostLimits

__all__ = ["Answer", "Definition", "Tools"]

_READING = ("expand", "history")
# Views and records name this tool and its actions. Every word here is paid for in every request.
_DESCRIPTION = (
    "Get back what a result left out. For [capsule expand ID]: action expand, with start_line and end_line, "
    "or a pattern. For folded steps: action history, with a pattern or steps."
)
_PAYLOAD = {
    "capsule_id": {"type": "string"},
    "start_line": {"type": "integer"},
    "end_line": {"type": "integer"},
    "pattern": {"type": "string"},
    "steps": {"type": "array", "items": {"type": "string"}},
}
_BLOCKS = ("text", "input_text", "image", "input_image", "image_url", "document", "file", "input_file", "audio")
_BLOCK_BODIES = {"text", "source", "data", "base64", "url", "image_url", "file", "file_id", "file_data", "file_url"}


class Definition(NamedTuple):
    """A tool as a model sees it."""

    name: str
    description: str
    schema: dict[str, Any]
    """The JSON Schema of its arguments."""


class Answer(NamedTuple):
    """What to send as a call's result."""

    text: str
    is_error: bool = False
    """The call was wrong or could not be carried out. The text says what to do."""


class Tools:
    """The tool `capsule_read`, which expands views and searches folds, and `capsule_NAME` for each of *actions*.

    By default a model reaches only the engine's project, and has the rights that its actions declare.
    Pass a *caller* to choose its folder, project and rights yourself.
    """

    def __init__(self, engine: Engine, actions: Iterable[str] = (), *, caller: Caller | None = None) -> None:
        self._engine, self._caller = engine, caller
        self._actions = {f"capsule_{name}": name for name in ([actions] if isinstance(actions, str) else actions)}
        if unknown := [name for name in self._actions.values() if name not in engine.actions]:
            raise PayloadError(f"There is no action {unknown[0]!r}. They are {', '.join(sorted(engine.actions))}.")
        if OWN_TOOL in self._actions:
            self._actions[f"{OWN_TOOL}_file"] = self._actions.pop(OWN_TOOL)

    def __contains__(self, name: object) -> bool:
        return name == OWN_TOOL or name in self._actions

    @property
    def all(self) -> list[Definition]:
        """Each tool's definition, in no provider's form."""
        payload = {"type": "object", "properties": _PAYLOAD, "required": ["capsule_id"]}
        fields = {"action": {"type": "string", "enum": list(_READING)}, "payload": payload}
        found = [Definition(OWN_TOOL, _DESCRIPTION, {"type": "object", "properties": fields, "required": [*fields]})]
        for name, action in self._actions.items():
            declared = self._engine.actions[action].payload
            found.append(Definition(name, " ".join((declared.__doc__ or action).split()), schema_of(declared)))
        return found

    def definitions(self, api: Literal["anthropic", "chat", "responses"]) -> list[Any]:
        """Give the tools as that API's `tools` takes them."""
        if api == "anthropic":
            return [{"name": name, "description": text, "input_schema": schema} for name, text, schema in self.all]
        functions = [{"name": name, "description": text, "parameters": schema} for name, text, schema in self.all]
        if api == "chat":
            return [{"type": "function", "function": function} for function in functions]
        if api == "responses":
            return [{"type": "function", **function, "strict": False} for function in functions]
        raise PayloadError(f"There is no API {api!r}. Give anthropic, chat or responses.")

    def call(self, name: str, arguments: Mapping[str, Any] | str) -> Answer:
        """Answer a model's call, whose *arguments* are a mapping or its JSON. Never raises."""
        return self._answer(name, arguments, threading.Event())

    async def acall(self, name: str, arguments: Mapping[str, Any] | str) -> Answer:
        """As `call`, without blocking the event loop. Cancelling it stops the action."""
        cancelled = threading.Event()
        try:
            return await anyio.to_thread.run_sync(self._answer, name, arguments, cancelled, abandon_on_cancel=True)
        except anyio.get_cancelled_exc_class():
            cancelled.set()
            raise

    def shorten(self, result: object, **facts: Any) -> Any:
        """Give what to send for one of your own tools' results. *facts* are those of `Engine.reduce`.

        Text, bytes and JSON values give text. Content blocks give blocks, of which only the texts change.
        """
        blocks = result if isinstance(result, list) else []
        if blocks and all(map(_is_block, blocks)):
            return with_texts(blocks, [self._engine.reduce(text, **facts).text for text in texts_of(blocks)])
        return self._engine.reduce(result, **facts).text

    async def ashorten(self, result: object, **facts: Any) -> Any:
        """As `shorten`, without blocking the event loop."""
        return await anyio.to_thread.run_sync(lambda: self.shorten(result, **facts))

    def _answer(self, name: str, arguments: object, cancelled: threading.Event) -> Answer:
        try:
            action, payload = self._parse(name, arguments)
            rights = self._engine.actions[action].effects | Effect.READ
            caller = self._caller or Caller(project=self._engine.project, allowed=rights, host=HostLimits("library"))
            return Answer(self._engine.call(action, payload, caller=attrs.evolve(caller, cancelled=cancelled)).text)
        except CapsuleError as error:
            return Answer(str(error), is_error=True)
        except Exception as error:
            self._engine.state.log_error("tool", error)
            return Answer(f"{name} failed: {type(error).__name__} inside Capsule. Use your other tools.", is_error=True)

    def _parse(self, name: str, arguments: object) -> tuple[str, object]:
        if name in self._actions:
            return self._actions[name], arguments
        if name != OWN_TOOL:
            raise PayloadError(
                f"There is no tool {name[:60]!r}. Capsule's are {', '.join([OWN_TOOL, *self._actions])}."
            )
        try:
            fields = json.loads(arguments) if isinstance(arguments, str) else arguments
        except (ValueError, RecursionError) as error:
            raise PayloadError(f"The arguments are not valid JSON ({error}).") from None
        if not isinstance(fields, Mapping) or (action := str(fields.get("action")).lower()) not in _READING:
            raise PayloadError('Give {"action":"expand" or "history","payload":{"capsule_id":"cap_..."}}.')
        # Models also put the payload's fields beside the action.
        return action, fields.get("payload") or {key: fields[key] for key in fields.keys() - {"action", "payload"}}


def _is_block(value: object) -> bool:
    return isinstance(value, dict) and value.get("type") in _BLOCKS and not _BLOCK_BODIES.isdisjoint(value)
