"""The `discover` action: the catalog that is kept out of the tool schemas to save tokens."""

import json
import typing
from typing import TYPE_CHECKING, Any

import attrs

from capsule_core._internal.actions.declaration import Action, Caller, Effect, Result
from capsule_core._internal.errors import PayloadError
from capsule_core._internal.options import option
from capsule_core._internal.validation import describe_type

if TYPE_CHECKING:
    from capsule_core._internal.engine import Engine

_PLACEHOLDERS: dict[Any, object] = {str: "...", int: 1, float: 1, bool: True, list: [], tuple: []}


@attrs.frozen(kw_only=True)
class Discover:
    """List all actions, or the payload of one."""

    action: str | None = option("The action to describe.", default=None, positional=True)


def discover(payload: Discover, engine: "Engine", caller: Caller) -> Result:
    if payload.action is None:
        return _catalog(engine)
    if (action := engine.actions.get(payload.action.lower())) is None:
        known = ", ".join(sorted(engine.actions))
        raise PayloadError(f"There is no action {payload.action[:60]!r}. The actions are {known}.")
    fields = _describe_fields(action.payload)
    about = " ".join((action.payload.__doc__ or "").split())
    lines = [f"{action.name}: {about}", *_field_lines(fields), f"Example: {example_call(action)}"]
    return Result("\n".join(lines), data={**_describe(action), "fields": fields})


def example_call(action: Action) -> str:
    payload = {
        field.name: _example(field)
        for field in attrs.fields(attrs.resolve_types(action.payload))
        if field.default is attrs.NOTHING or field.metadata.get("example") is not None
    }
    return json.dumps({"action": action.name, "payload": payload}, separators=(",", ":"))


def _example(field: "attrs.Attribute[Any]") -> object:
    if field.metadata.get("example") is not None:
        return field.metadata["example"]
    if typing.get_origin(field.type) is typing.Literal:
        return typing.get_args(field.type)[0]
    return _PLACEHOLDERS.get(typing.get_origin(field.type) or field.type, {})


def _catalog(engine: "Engine") -> Result:
    actions = [action for _, action in sorted(engine.actions.items())]
    marks = {
        action.name: "" if action.effects == Effect.READ else "+" if action.effects_of else "*" for action in actions
    }
    lines = [f"{action.name}{marks[action.name]}: {action.summary}" for action in actions]
    lines.append("* not through capsule_read; + only to read.")
    lines.append('Fields of one: {"action":"discover","payload":{"action":"expand"}}')
    return Result("\n".join(lines), data={"actions": [_describe(action) for action in actions]})


def _describe(action: Action) -> dict[str, Any]:
    effects = [str(effect.name).lower() for effect in action.effects]
    return {"name": action.name, "summary": action.summary, "effects": effects}


def _describe_fields(cls: type, within: tuple[type, ...] = ()) -> list[dict[str, Any]]:
    described = []
    for field in attrs.fields(attrs.resolve_types(cls)):
        entry = {
            "name": field.name,
            "type": describe_type(field.type),
            "required": field.default is attrs.NOTHING,
            "doc": field.metadata.get("doc", ""),
        }
        if isinstance(field.default, (str, int, float)) and field.default != "":
            entry["default"] = field.default
        entry |= {key: field.metadata[key] for key in ("minimum", "maximum") if field.metadata.get(key) is not None}
        if (record := _record_in(field.type)) and record not in (*within, cls):
            entry["fields"] = _describe_fields(record, (*within, cls))
        described.append(entry)
    return described


def _record_in(kind: Any) -> type | None:
    if isinstance(kind, type) and attrs.has(kind):
        return kind
    return next(filter(None, map(_record_in, typing.get_args(kind))), None)


def _field_lines(fields: list[dict[str, Any]], indent: str = "") -> list[str]:
    lines = []
    for field in fields:
        facts = [field["type"], "required"] if field["required"] else [field["type"]]
        facts += [f"{key} {json.dumps(field[key])}" for key in ("default", "minimum", "maximum") if key in field]
        lines.append(f"{indent}{field['name']} ({', '.join(facts)}) {field['doc']}".rstrip())
        lines += _field_lines(field.get("fields", []), indent + "  ")
    return lines


ACTION = Action("discover", Discover, discover, group="Set-up")
