"""Make an action's command from the declaration of its payload."""

import contextlib
import inspect
import json
import os
import sys
import threading
import types
import typing
from typing import Any, Literal

import attrs
import click
from click.core import ParameterSource
from click.shell_completion import CompletionItem

from capsule_cli import terminal
from capsule_core import Action, Engine, PayloadError, Result

CALLER = "capsule.caller"
"""The key of the `Caller` in a click context's `meta`."""
_BY_NAME = "_by_name"
_NO_OPTION = "\0"
"""Marks a sentence that starts with a hyphen. No real argument can hold this character."""
_STDIN_SECONDS = 3
_LARGEST_STDIN = 64 * 2**20


class _Value(click.ParamType):  # type: ignore[type-arg]
    """One word as a value of a field. Whether it is a valid one is for the action to say."""

    def __init__(self, kinds: list[Any], *, is_path: bool) -> None:
        self._choices = [c for kind in kinds if typing.get_origin(kind) is Literal for c in typing.get_args(kind)]
        self._takes_text = str in kinds or any(isinstance(choice, str) for choice in self._choices)
        self._takes_json = any(kind is not str and typing.get_origin(kind) is not Literal for kind in kinds)
        self._is_path = is_path
        self.name = "text" if self._takes_text else "n" if {*kinds} <= {int, float} else "json"

    def get_metavar(self, param: click.Parameter, ctx: click.Context) -> str | None:
        return "|".join(map(str, self._choices)) or None

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        text = value.removeprefix(_NO_OPTION)
        if self._takes_text and not (self._takes_json and text.startswith(("{", "["))):
            return text
        try:
            return json.loads(text)
        except ValueError as error:
            if self._takes_text:
                return text
            self.fail(f"{text[:60]!r} is not " + ("a number." if self.name == "n" else f"JSON ({error})."))

    def shell_complete(self, ctx: click.Context, param: click.Parameter, incomplete: str) -> list[CompletionItem]:
        if self._is_path:
            return [CompletionItem(incomplete, type="file")]
        choices = self._choices
        if (ctx.command.name, param.name) == ("purge", "scope"):  # Plugins add scopes, so no type lists them.
            choices = _purge_scopes(ctx.obj)
        return [CompletionItem(each) for each in map(str, choices) if each.startswith(incomplete)]


def _purge_scopes(engine: Engine) -> list[str]:
    areas = engine.plugins.gather("capsule_state_areas")
    return sorted({"all", "cache", "capsules", *(scope for area in areas for scope in area.scopes)})


class _ActionCommand(click.Command):
    """A command that takes a sentence such as `--fresh is broken` for an argument, and not for an option."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        def is_sentence(word: str) -> bool:
            return word.startswith("-") and len(word.partition("=")[0].split()) > 1

        return super().parse_args(ctx, [_NO_OPTION + word if is_sentence(word) else word for word in args])


def action_command(action: Action) -> click.Command:
    """Make the command for *action*, with an argument or an option for each field of its payload."""
    fields = attrs.fields(attrs.resolve_types(action.payload))

    @click.pass_context
    def call(ctx: click.Context, /, as_json: bool, **values: Any) -> None:
        payload: dict[str, Any] = {}
        for name, value in values.items():
            if ctx.get_parameter_source(name) is ParameterSource.COMMANDLINE and value not in (None, ()):
                field = getattr(fields, name.removesuffix(_BY_NAME))
                payload[field.name] = _gathered(value, field.type) if isinstance(value, tuple) else value
        for field in fields:
            if field.metadata.get("stdin") and payload.get(field.name, "-") == "-":
                payload[field.name] = _read_stdin(patient=field.name in payload)
                if not payload[field.name].strip():
                    ctx.fail(
                        f"Nothing came on stdin. Write: {ctx.command_path} <<'EOF', the {field.name}, and EOF. "
                        f"To wait for a slow pipe or a terminal, add {_flag(field)} -"
                    )
            if field.default is attrs.NOTHING and field.name not in payload:
                ctx.fail(f"Missing {field.name.upper() if field.metadata.get('positional') else _flag(field)}.")
        caller = ctx.meta[CALLER]
        with contextlib.redirect_stdout(sys.stderr):
            result = ctx.obj.call(action.name, payload, caller=caller)
        caller.progress("", 0, 0)
        _print(result, action, as_json=as_json)
        ctx.exit(result.exit_code)

    arguments = [(field.name.upper(), field.metadata["doc"]) for field in fields if field.metadata.get("positional")]
    arguments += [("Stdin", field.metadata["doc"]) for field in fields if field.metadata.get("stdin")]
    about = [inspect.getdoc(action.payload) or "", *(f"{name}: {doc}" for name, doc in arguments)]
    as_json = click.Option(["--json", "as_json"], is_flag=True, help="Print the result as JSON.")
    return _ActionCommand(
        action.name,
        callback=call,
        params=[*(parameter for field in fields for parameter in _parameters(field)), as_json],
        help="\n\n".join(about),
        context_settings={"token_normalize_func": lambda word: word.lower().replace("_", "-")},
    )


def _read_stdin(*, patient: bool) -> str:
    """Read stdin to its end. Unless *patient*, a terminal counts as empty, and so does a pipe that stays silent."""
    chunks: list[bytes] = []

    def read_some() -> None:
        with contextlib.suppress(OSError):
            chunks.append(os.read(0, 2**20))

    if patient or not os.isatty(0):
        # A thread, since Windows cannot poll a pipe.
        (first := threading.Thread(target=read_some, daemon=True)).start()
        first.join(None if patient else _STDIN_SECONDS)
    if not any(chunks):
        return ""
    data = chunks[0] + sys.stdin.buffer.read(_LARGEST_STDIN)
    if len(data) > _LARGEST_STDIN:
        raise PayloadError(f"Stdin has more than {_LARGEST_STDIN >> 20} MiB. Send it in parts.")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise PayloadError(f"Line {line} of stdin is not UTF-8. Send it as UTF-8.") from None


def _print(result: Result, action: Action, *, as_json: bool) -> None:
    if as_json:
        text = json.dumps({"text": result.text, **result.data})
    else:
        text = terminal.colour_checks(result.text) if action.name == "doctor" else result.text
        if result.data.get("chart") and os.isatty(1) and not terminal.in_agent_shell():
            text += "\n\n" + terminal.bar_chart(**result.data["chart"], colour=terminal.has_colour())
    # Bytes, because click would strip the colour codes of an original.
    click.echo(text.encode(errors="replace"), nl=not text.endswith("\n"))


def _flag(field: "attrs.Attribute[Any]") -> str:
    return f"--{field.name.replace('_', '-')}"


def _members(kind: Any) -> list[Any]:
    """List the types in a union, other than `None`."""
    united = typing.get_origin(kind) in (typing.Union, types.UnionType)
    return [member for member in (typing.get_args(kind) if united else [kind]) if member is not type(None)]


def _item_kinds(kind: Any) -> list[Any]:
    """List the types of a list's items, or nothing if *kind* is no list."""
    lists = [member for member in _members(kind) if typing.get_origin(member) in (list, tuple)]
    return [item for member in lists for item in _members(typing.get_args(member)[0])]


def _gathered(values: tuple[Any, ...], kind: Any) -> list[Any]:
    """Give a list's items, which came one by one or as one JSON array."""
    if len(values) == 1 and isinstance(whole := values[0], list):
        of_lists = any(_item_kinds(item) for item in _item_kinds(kind))
        if not of_lists or all(isinstance(item, (list, dict)) for item in whole):
            return whole
    return list(values)


def _parameters(field: "attrs.Attribute[Any]") -> list[click.Parameter]:
    flag, doc = _flag(field), field.metadata.get("doc", "")
    if field.metadata.get("stdin"):
        doc = "In place of stdin. With -, wait for stdin however long it takes."
    if isinstance(field.default, (str, int, float)) and field.default not in ("", False):
        doc += f"  [default: {str(field.default).lower() if field.default is True else field.default}]"
    if _members(field.type) == [bool]:
        both = flag if field.default is False else f"{flag}/--no-{flag[2:]}"
        return [click.Option([both, field.name], is_flag=True, default=None, help=doc)]
    items = _item_kinds(field.type)
    is_path = field.name.rpartition("_")[2] in ("path", "paths", "root", "cwd", "file", "project")
    value = _Value(items or _members(field.type), is_path=is_path)
    if not field.metadata.get("positional"):
        return [click.Option([flag, field.name], type=value, multiple=bool(items), help=doc)]
    name = value.get_metavar(None, None) or field.name.upper()  # type: ignore[arg-type]
    metavar = (name if field.default is attrs.NOTHING else f"[{name}]") + ("..." if items else "")
    return [
        click.Argument([field.name], type=value, nargs=-1 if items else 1, required=False, metavar=metavar),
        click.Option([flag, field.name + _BY_NAME], type=value, multiple=bool(items), hidden=True),
    ]
