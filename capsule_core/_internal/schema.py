"""Describe a payload class in JSON Schema."""

import types
import typing
from typing import Any, Literal

import attrs

_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean"}


def schema_of(kind: Any, within: tuple[type, ...] = ()) -> dict[str, Any]:
    """Give the schema of a type. A field that may be `None` is one that can be left out."""
    origin, parts = typing.get_origin(kind), typing.get_args(kind)
    if origin is Literal:
        return {**schema_of(type(parts[0])), "enum": list(parts)}
    if origin in (typing.Union, types.UnionType):
        choices = [schema_of(part, within) for part in parts if part is not type(None)]
        return choices[0] if len(choices) == 1 else {"anyOf": choices}
    if origin in (list, tuple):
        return {"type": "array", "items": schema_of(parts[0], within)}
    if kind in (Any, object):
        return {}
    if not attrs.has(kind) or kind in within:
        return {"type": _TYPES.get(kind, "object")}
    fields = attrs.fields(attrs.resolve_types(kind))
    properties = {field.name: schema_of(field.type, (*within, kind)) | _notes(field.metadata) for field in fields}
    required = [field.name for field in fields if field.default is attrs.NOTHING]
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}


def _notes(metadata: typing.Mapping[str, Any]) -> dict[str, Any]:
    names = {"doc": "description", "minimum": "minimum", "maximum": "maximum"}
    return {name: metadata[key] for key, name in names.items() if metadata.get(key) is not None}
