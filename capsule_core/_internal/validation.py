"""Turn JSON and TOML data into attrs classes, strictly and with messages that name the field."""

import difflib
import functools
import json
import types
import typing
from collections.abc import Mapping
from typing import Any, Literal, TypeVar

import attrs
import cattrs
import cattrs.errors
import cattrs.gen
import cattrs.v

from capsule_core._internal.errors import CapsuleError, PayloadError

T = TypeVar("T")
_NAMES = {
    str: "text",
    int: "integer",
    float: "number",
    bool: "true|false",
    Any: "any",
    object: "any",
    type(None): "null",
}


def structure(data: object, cls: type[T]) -> T:
    """Build *cls* from plain data, or raise `PayloadError` that lists what is wrong and where.

    Nothing is coerced: `"false"` is no boolean, and an unknown key is refused.
    """
    try:
        return _converter().structure(data, cls)
    except (
        cattrs.BaseValidationError,
        cattrs.errors.ForbiddenExtraKeysError,
        TypeError,
        ValueError,
    ) as error:
        problems = cattrs.transform_error(error, path="", format_exception=_explain)
        raise PayloadError("; ".join(map(_place_first, problems[:5]))) from None


def describe_type(kind: Any) -> str:
    """Name a field's type in the words of JSON."""
    origin, parts = typing.get_origin(kind), typing.get_args(kind)
    if origin is Literal:
        return "|".join(map(str, parts))
    if origin in (typing.Union, types.UnionType):
        return " or ".join(describe_type(part) for part in parts if part is not type(None))
    if origin in (list, tuple):
        return f"[{describe_type(parts[0])}]"
    if attrs.has(kind):
        return "{" + ", ".join(field.name for field in attrs.fields(kind)) + "}"
    return _NAMES.get(kind, "object")


def _place_first(problem: str) -> str:
    message, _, place = problem.rpartition(" @ ")
    return f"{place.lstrip('.')[-80:]}: {message}" if place else message


def _explain(error: BaseException, kind: type | None) -> str:
    if isinstance(error, cattrs.errors.ForbiddenExtraKeysError):
        known = [field.name for field in attrs.fields(error.cl)]
        unknown = sorted(map(str, error.extra_fields))
        close = difflib.get_close_matches(unknown[0].lower(), known, n=1)
        hint = f"did you mean {close[0]}?" if close else f"the fields are {', '.join(known) or 'none'}"
        return f"unknown field {', '.join(unknown)[:200]} ({hint})"
    if isinstance(error, RecursionError):
        return "nested too deeply"
    if isinstance(error, (CapsuleError, ValueError)):
        return str(error.args[0]) if error.args else "invalid value"
    return cattrs.v.format_exception(error, kind)


def _mismatch(value: object, kind: Any) -> ValueError:
    return ValueError(f"expected {describe_type(kind)}, got {json.dumps(value, default=str)[:60]}")


def _scalar(value: object, kind: Any) -> object:
    if type(value) is kind:
        return value
    if kind is float and type(value) is int:
        return float(value)
    if kind is int and isinstance(value, float) and value.is_integer():
        return int(value)
    raise _mismatch(value, kind)


def _literal(value: object, kind: Any) -> object:
    for choice in typing.get_args(kind):
        if value == choice or (isinstance(value, str) and value.lower() == choice):
            return choice
    raise _mismatch(value, kind)


def _union(value: object, kind: Any) -> object:
    members = [member for member in typing.get_args(kind) if member is not type(None)]
    if value is None and len(members) < len(typing.get_args(kind)):
        return None
    if isinstance(value, Mapping):
        members = [member for member in members if attrs.has(member)] or members
    if len(members) == 1:
        return _converter().structure(value, members[0])
    for member in members:
        try:
            return _converter().structure(value, member)
        except (ValueError, cattrs.BaseValidationError):
            continue
    raise _mismatch(value, kind)


def _check_bounds(instance: Any) -> None:
    for field in attrs.fields(type(instance)):
        value = getattr(instance, field.name)
        low, high = field.metadata.get("minimum"), field.metadata.get("maximum")
        if not isinstance(value, (int, float)):
            continue
        if low is not None and not value >= low:
            raise ValueError(f"{field.name} must be at least {low}, got {value}")
        if high is not None and value > high:
            raise ValueError(f"{field.name} must be at most {high}, got {value}")


def _record_hook(cls: type, converter: cattrs.Converter) -> Any:
    build = cattrs.gen.make_dict_structure_fn(cls, converter, _cattrs_forbid_extra_keys=True)  # type: ignore[var-annotated]

    def hook(value: object, kind: Any) -> object:
        if not isinstance(value, Mapping):
            raise _mismatch(value, kind)
        instance = build(value, kind)
        _check_bounds(instance)
        return instance

    return hook


def _container_hook(kind: Any) -> Any:
    # cattrs would take a string for a list of its characters.
    accepted = Mapping if typing.get_origin(kind) is dict else (list, tuple)
    plain = cattrs.Converter.get_structure_hook(_containers(), kind)

    def hook(value: object, _: Any) -> object:
        if not isinstance(value, accepted):
            raise _mismatch(value, kind)
        return plain(value, kind)

    return hook


def _is_literal(kind: object) -> bool:
    return typing.get_origin(kind) is Literal  # type: ignore[comparison-overlap,unused-ignore]


def _is_union(kind: object) -> bool:
    return typing.get_origin(kind) in (typing.Union, types.UnionType)


def _is_container(kind: Any) -> bool:
    return typing.get_origin(kind) in (list, tuple, dict)


@functools.cache
def _containers() -> cattrs.Converter:
    """Walks a container and hands its items back to the strict converter."""
    converter = cattrs.Converter()
    converter.register_structure_hook_func(
        lambda kind: not _is_container(kind), lambda value, kind: _converter().structure(value, kind)
    )
    for scalar in (str, int, float, bool):
        converter.register_structure_hook(scalar, _scalar)
    return converter


@functools.cache
def _converter() -> cattrs.Converter:
    converter = cattrs.Converter()
    for scalar in (str, int, float, bool):
        converter.register_structure_hook(scalar, _scalar)
    converter.register_structure_hook_func(_is_literal, _literal)
    converter.register_structure_hook_func(_is_union, _union)
    converter.register_structure_hook_factory(attrs.has, _record_hook)
    converter.register_structure_hook_factory(_is_container, _container_hook)
    return converter
