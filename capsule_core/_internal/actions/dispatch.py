"""Check a call against its action's declaration, and run it."""

import difflib
import json
import re
from typing import TYPE_CHECKING, Any

import attrs

from capsule_core._internal.actions.declaration import Action, Caller, Effect, Result
from capsule_core._internal.actions.discover import example_call
from capsule_core._internal.errors import PayloadError
from capsule_core._internal.validation import structure

if TYPE_CHECKING:
    from capsule_core._internal.engine import Engine


def call(name: str, payload: object, engine: "Engine", caller: Caller | None) -> Result:
    caller = caller or Caller()
    action = engine.actions.get(name.strip().lower())
    if action is None:
        raise PayloadError(_unknown_action(name, engine))
    try:
        parsed = structure(_without_force(_as_data(payload, action)), action.payload)  # type: ignore[var-annotated]
    except PayloadError as error:
        raise PayloadError(
            f"{action.name}: {str(error).rstrip('.')}. {_suggestion(action)} "
            f'All fields: {{"action":"discover","payload":{{"action":"{action.name}"}}}}'
        ) from None
    needed = action.effects_of(parsed) if action.effects_of else action.effects
    if refused := needed & ~caller.allowed:
        raise PayloadError(_refusal(action, refused, caller))
    if Effect.EXECUTE in needed:
        # An action that does not ask about each command is still held to the rules on running anything.
        caller.require(Effect.EXECUTE, f"capsule call {action.name}")
    return action.run(parsed, engine, caller)


def _as_data(payload: object, action: Action) -> Any:
    if not isinstance(payload, str):
        return {} if payload is None else payload
    if not (text := payload.lstrip("\ufeff").strip()):
        return {}
    fields = attrs.fields(action.payload)
    body = next((field for field in fields if field.metadata.get("stdin")), None)
    if body and not text.startswith(("{", '"')):
        return {body.name: payload}
    first = next((field for field in fields if field.metadata.get("positional")), None)
    if first and not text.startswith(("{", "[", '"')):
        # A bare value is taken for the first argument, which for `run` is a line to execute.
        if re.search(rf'{{\s*"(?:{"|".join(field.name for field in fields)})"\s*:', text):
            raise PayloadError("the payload has other text before its JSON; send only the object")
        return {first.name: text}
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise PayloadError(f"the payload is not valid JSON ({error})") from None


def _without_force(data: object) -> object:
    """`capsule_force` may stand in any payload: it speaks to the hook before the call, not to the action."""
    return {name: value for name, value in data.items() if name != "capsule_force"} if isinstance(data, dict) else data


def _unknown_action(name: str, engine: "Engine") -> str:
    close = difflib.get_close_matches(name.lower(), engine.actions, n=1)
    suggestion = _suggestion(engine.actions[close[0] if close else "discover"])
    return f"There is no action {name[:60]!r}. The actions are {', '.join(sorted(engine.actions))}. {suggestion}"


def _suggestion(action: Action) -> str:
    call = example_call(action)
    return f"With an id from a view, a call is: {call}." if '"cap_' in call else f"A call that works: {call}."


def _refusal(action: Action, refused: Effect, caller: Caller) -> str:
    needs = " and ".join(str(effect.name).lower() for effect in refused)
    if caller.confined:
        way_on = "Send it to the capsule tool, or run it in the shell."
        return f"This {action.name} call needs {needs} rights, and this tool only reads. {way_on}"
    return f"This {action.name} call needs {needs} rights, which the settings turn off. Use the host's own tools."
