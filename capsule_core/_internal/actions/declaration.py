"""An action is declared once; the server, the CLI, `discover` and the docs are built from that."""

import enum
import os
import threading
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import attrs

from capsule_core._internal.capture import Reader
from capsule_core._internal.errors import PayloadError
from capsule_core._internal.projects import current_folder
from capsule_core._internal.view import HostLimits

if TYPE_CHECKING:
    from capsule_core._internal.engine import Engine


class Effect(enum.Flag):
    """What an action may do. Keeping Capsule's own caches and capsules up to date counts as reading."""

    READ = enum.auto()
    WRITE = enum.auto()
    EXECUTE = enum.auto()
    NETWORK = enum.auto()
    ALL = READ | WRITE | EXECUTE | NETWORK


@attrs.frozen
class Result:
    """What an action gives back."""

    text: str
    """For a model or a person. Plain text."""
    data: Mapping[str, Any] = attrs.field(factory=dict, kw_only=True)
    """The same facts for programs, as JSON values. `--json` prints them beside `text`."""
    exit_code: int = attrs.field(default=0, kw_only=True)
    """Not 0 if what was run or checked failed. A call that is itself wrong raises instead."""
    capsule_id: str | None = attrs.field(default=None, kw_only=True)

    def __str__(self) -> str:
        return self.text


def _no_refusals(effect: Effect, targets: Sequence[str]) -> Mapping[str, str]:
    """Refuse nothing, since there is no host whose rules would apply."""
    return {}


def _no_progress(label: str, done: int, total: int | None) -> None:
    """Nobody is watching."""


@attrs.frozen(kw_only=True)
class Caller:
    """Who calls an action, from where, and with what rights."""

    cwd: Path = attrs.Factory(current_folder)
    """The workspace, against which relative paths are resolved."""
    project: Path | None = None
    """The caller reaches only what belongs to this project. `None`, for a person or a program, reaches everything."""
    reader: Reader | None = None
    host: HostLimits = attrs.Factory(HostLimits)
    allowed: Effect = Effect.ALL
    refusals: Callable[[Effect, Sequence[str]], Mapping[str, str]] = _no_refusals
    """Asks the host about absolute paths to read or write, command lines to run or URLs to fetch.
    Gives the reason for each one that the host's own tools would not take on unasked."""
    answered: Callable[[str], None] | None = None
    """Is given the text with which the server answers, so that a hook can tell whether that reached the model."""
    confirm: Callable[[str], bool] | None = None
    """Puts a question to a person at a terminal. `None` when there is no such person."""
    progress: Callable[[str, int, int | None], None] = _no_progress
    """Takes a label, the amount done and the total if it is known."""
    cancelled: threading.Event = attrs.Factory(threading.Event)
    """Set when the caller has gone. Long work stops, and ends its child processes."""

    @property
    def confined(self) -> bool:
        """The call was approved in advance, so it must stay in the workspace and away from secrets."""
        return self.allowed == Effect.READ

    def require(self, effect: Effect, *targets: str | os.PathLike[str]) -> None:
        """Raise `PayloadError` unless the host lets this caller have *effect* on all *targets*."""
        for target, reason in self.refusals(effect, [os.fspath(each) for each in targets]).items():
            verb = {Effect.WRITE: "write", Effect.EXECUTE: "run", Effect.NETWORK: "fetch"}.get(effect, "read")
            raise PayloadError(f"This tool does not {verb} {target[:200]}: {reason}. Use the host's own tools.")


@attrs.frozen(eq=False)
class Action:
    """Something that the MCP tools, the CLI and `Engine.call` can do."""

    name: str
    payload: type
    """An attrs class with `option` fields. The first line of its docstring describes the action."""
    run: Callable[[Any, "Engine", Caller], Result]
    effects: Effect = attrs.field(default=Effect.READ, kw_only=True)
    """All that it may do."""
    effects_of: Callable[[Any], Effect] | None = attrs.field(default=None, kw_only=True)
    """What it will do with one payload, if that can be less than `effects`."""
    group: str = attrs.field(default="Other", kw_only=True)
    """Its heading in the CLI's help."""
    heavy: bool = attrs.field(default=False, kw_only=True)
    """It can keep a processor busy, so the server runs it in a worker process."""
    is_available: Callable[[], bool] = attrs.field(default=lambda: True, kw_only=True)
    """Whether the packages that it needs are installed. If not, no model is told of it unasked."""

    @property
    def summary(self) -> str:
        return (self.payload.__doc__ or "").strip().partition("\n")[0]


class Check(NamedTuple):
    """One finding of `doctor`."""

    name: str
    detail: str
    fix: str = ""
    """What the user has to do. Empty if all is well."""


class Command(NamedTuple):
    """A hand-made CLI command. It takes the place of the one made from an action of the same name."""

    name: str
    summary: str
    load: Callable[[], Any]
    """Imports and gives the `click.Command`, which gets the `Engine` as its context's `obj` and the `Caller`
    as `meta["capsule.caller"]`. A command that must start fast gives a function `(args, engine) -> int` instead."""
    group: str = "Other"
    claims: Callable[[list[str], "Engine"], bool] | None = None
    """For a name that two commands share: whether these arguments are meant for this one."""
