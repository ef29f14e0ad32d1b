"""From a command's output to an action's result."""

import io
from pathlib import Path
from typing import IO

import attrs

from capsule_core import Caller, Engine, PayloadError, Result, View, option

_RAW_PROFILES = ("raw", "benchmark", "exact", "full", "verbatim")
_FAMILIES = "diff git git-log test diagnostic build listing grep log env network table deps count generic"
"""Kinds of output that a call may name whether or not a profile has that name."""


@attrs.frozen(kw_only=True)
class Showing:
    """The fields of a payload that say how its output is shown."""

    query: str = option("What you are looking for; such lines are kept.", default="")
    profile: str = option("A profile's name, or raw for all of the output.", default="auto")
    max_chars: int | None = option("Longest view. Without it only known noise is left out.", default=None, minimum=100)
    passthrough_chars: int | None = option("Output up to this size comes as it is.", default=None, minimum=0)
    force_refresh: bool = option("Repeat even what you were shown earlier.", default=False)


def check_profile(name: str, engine: Engine) -> None:
    """Refuse a mistyped profile before anything has run."""
    if name.lower() in ("auto", *_RAW_PROFILES, *_FAMILIES.split()):
        return
    if name.lower() not in (known := sorted({profile.name for profile in engine.profiles})):
        raise PayloadError(f"There is no profile {name[:60]!r}. Use auto, raw or one of: {', '.join(known)}.")


def show(
    output: bytes | IO[bytes],
    showing: Showing,
    engine: Engine,
    caller: Caller,
    *,
    command: str,
    cwd: Path,
    exit_code: int | None,
    note: str = "",
) -> Result:
    """Give the view of *output*. Its text always states a known status, which has no other way to a model."""
    small = showing.passthrough_chars is not None and _size(output) <= showing.passthrough_chars
    view = engine.reduce(
        output,
        command=command,
        exit_code=exit_code,
        cwd=cwd,
        reader=None if showing.force_refresh else caller.reader,
        host=caller.host,
        query=showing.query,
        profile="raw" if small else showing.profile,
        max_chars=showing.max_chars,
    )
    shown = view.text
    data = {"output": shown, "exit_code": exit_code, **describe(view, output)}
    text = _with_status(view, exit_code, note)
    return Result(text, data=data, exit_code=exit_code or 0, capsule_id=view.capsule_id)


def describe(view: View, original: bytes | IO[bytes]) -> dict[str, object]:
    return {
        "route": "compressed" if view.shortened else "passthrough",
        "profile": view.receipt.profile if view.receipt else "",
        "capsule_id": view.capsule_id,
        "original_bytes": _size(original),
    }


def _size(output: bytes | IO[bytes]) -> int:
    return len(output) if isinstance(output, bytes) else output.seek(0, io.SEEK_END)


def _with_status(view: View, exit_code: int | None, note: str) -> str:
    if exit_code is None:
        return view.text
    text, facts = view.text, [f"exit {exit_code}", note]
    if view.shortened:
        text, facts = view.body, [*facts, f"capsule expand {view.capsule_id}"]
    footer = f"[{'; '.join(filter(None, facts))}]"
    return text + footer if not text or text.endswith("\n") else f"{text}\n{footer}"
