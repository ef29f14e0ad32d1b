"""Keep the paths that a call names inside its workspace, links included.

A call may name another `root`, or pass `allow_outside_root`, only if someone approves it call by call.
A confined call was approved in advance: it cannot widen its workspace, and is kept from secrets.
Either kind reads only what the host lets its own tools read.
"""

import os
from collections.abc import Iterable
from pathlib import Path

from capsule_core import Caller, Effect, Engine, PayloadError
from capsule_plugins.kit.roots import spelled_as_on_disk


class RefusedPathError(PayloadError):
    """The call may not use this path."""


def workspace_root(caller: Caller, root: str | None = None) -> Path:
    """Give the canonical folder that a call works in: *root*, or else the caller's own."""
    home = _canonical(caller.cwd)
    if not root:
        return home
    chosen = _canonical(_spelled(root, home))
    if caller.confined and not chosen.is_relative_to(home):
        raise RefusedPathError(
            f"The root {root} is outside the workspace {home}, and this tool stays inside it. "
            "Send the call to the capsule tool."
        )
    if not os.path.isdir(chosen):  # noqa: PTH112 - Path.is_dir raises for a name that is too long.
        raise PayloadError(f"The root {chosen} is not a folder. Give the project's top folder, or leave root out.")
    return chosen


def resolve_path(
    path: str | os.PathLike[str],
    engine: Engine,
    caller: Caller,
    *,
    root: str | None = None,
    allow_outside_root: bool = False,
    writing: bool = False,
) -> Path:
    """Give the canonical form of *path*, which need not exist, or raise `RefusedPathError`."""
    base = workspace_root(caller, root)
    spelled = _spelled(path, base)
    target = _canonical(spelled)
    if not target.is_relative_to(base) and (caller.confined or not allow_outside_root):
        how = "leads by a link to a place" if Path(os.path.normpath(spelled)).is_relative_to(base) else "is"
        way_out = (
            "This tool stays inside it: use the host's own tools."
            if caller.confined
            else "If that is meant, set root to a folder that holds it."
        )
        raise RefusedPathError(f"{os.fspath(path)} {how} outside the workspace {base}. {way_out}")
    # A link can give a secret a harmless name, or the other way round.
    for name in dict.fromkeys((spelled, target)):
        if reason := read_refusal(name, engine, caller):
            raise RefusedPathError(f"{os.fspath(path)} {reason}, so this tool does not read it.")
    if writing:
        caller.require(Effect.WRITE, *dict.fromkeys((os.path.normpath(spelled), str(target))))
    return target


def read_refusal(path: Path, engine: Engine, caller: Caller) -> str | None:
    """Say why this caller may not read the absolute *path*, in words that follow its name.

    Code that walks a folder asks this for each file, after `ask_ahead`.
    """
    if caller.confined:
        if engine.never_stores(path=path):
            return "is on the never-store list"
        if path.is_relative_to(os.path.realpath(engine.state.path)):
            return "is part of Capsule's private state"
        if rule := engine.plugins.hook.capsule_read_denied(path=path, caller=caller):
            return f"is denied by {rule}"
    for reason in caller.refusals(Effect.READ, [os.path.normpath(path)]).values():
        return f"is for the host's own tools: {reason}"
    return None


def ask_ahead(root: Path, names: Iterable[str], caller: Caller) -> None:
    """Put many files to the host in one exchange, so that `read_refusal` finds their verdicts ready."""
    caller.refusals(Effect.READ, [os.path.normpath(f"{root}/{name}") for name in names])


def display_path(path: Path, root: Path) -> str:
    """Name a canonical *path* as briefly as a later call can take it."""
    return (path.relative_to(root) if path.is_relative_to(root) else path).as_posix()


def _spelled(path: str | os.PathLike[str], base: Path) -> Path:
    return base / os.path.expanduser(path)  # noqa: PTH111 - Path.expanduser raises for a file named ~draft.


def _canonical(path: Path) -> Path:
    try:
        resolved = Path(os.path.realpath(path))
    except (OSError, ValueError) as error:
        raise PayloadError(f"{str(path)[-80:]!r} is not a valid path ({error}).") from None
    # At a loop `realpath` gives up, and leaves the links in the rest of the path unresolved.
    if any(map(os.path.islink, (resolved, *resolved.parents))):
        raise RefusedPathError(f"{path} goes through a loop of links. Mend the link, or name the file itself.")
    return spelled_as_on_disk(resolved)
