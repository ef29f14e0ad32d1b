"""The `purge` action: delete stored state for good."""

import json
import shutil
import typing
from typing import Literal

import attrs

from capsule_core._internal.actions.declaration import Action, Caller, Effect, Result
from capsule_core._internal.engine import Engine
from capsule_core._internal.errors import PayloadError, UnknownCapsuleError
from capsule_core._internal.options import option
from capsule_core._internal.storage.spool import Spools
from capsule_core._internal.storage.store import parse_id
from capsule_core._internal.views.seen import SeenFiles

Scope = Literal["capsules", "projects", "index", "cache", "jobs", "history", "hooks", "all"]


@attrs.frozen(kw_only=True)
class Purge:
    """Delete one capsule or a whole kind of state, for good.

    Scopes: capsules (originals), projects (code indexes), index (search and memory),
    cache (fetched pages, capsules and projects), jobs (background runs), history (statistics),
    hooks (what readers have seen, task state, the error log), all. Settings and filters stay.
    """

    scope: Scope | None = option("What to delete.", default=None, positional=True, example="history")
    capsule_id: str | None = option("The one capsule to delete, in place of a scope.", default=None)
    confirm: bool = option("Must be true.", default=False, example=True)

    def __attrs_post_init__(self) -> None:
        if (self.scope is None) == (self.capsule_id is None):
            raise ValueError(f"give either capsule_id or a scope: {', '.join(typing.get_args(Scope))}")


def purge(payload: Purge, engine: Engine, caller: Caller) -> Result:
    target = {"scope": payload.scope} if payload.scope else {"capsule_id": parse_id(payload.capsule_id or "")}
    what = next(iter(target.values()))
    if not payload.confirm and not (caller.confirm and caller.confirm(f"Delete {what} for good?")):
        call = json.dumps({"action": "purge", "payload": {**target, "confirm": True}}, separators=(",", ":"))
        raise PayloadError(f"Nothing was deleted: a purge cannot be undone, so it needs --confirm, or {call}")
    engine.import_spool()
    if payload.scope is None:
        if not engine.store.delete(what):
            raise UnknownCapsuleError(what)
        return Result(f"Deleted {what}.", data={"deleted": [what]})
    deleted = [note for scope in _scopes(payload.scope) for note in _purge_scope(scope, engine)]
    return Result(f"Deleted: {'; '.join(deleted)}." if deleted else "Nothing to delete.", data={"deleted": deleted})


def _scopes(scope: Scope) -> list[str]:
    if scope == "all":
        return [each for each in typing.get_args(Scope) if each != "all"]
    return ["cache", "capsules", "projects"] if scope == "cache" else [scope]


def _purge_scope(scope: str, engine: Engine) -> list[str]:
    # Not `plugins.each`: a purge that failed must not be reported as done.
    notes = list(engine.plugins.hook.capsule_purge(scope=scope, engine=engine))
    if scope == "capsules":
        Spools(engine.state, engine.environ).clear()
        shutil.rmtree(engine.state.path / "capsules/damaged", ignore_errors=True)
        notes.append(f"{engine.store.clear():,} capsules")
    if scope == "hooks":
        SeenFiles(engine.state).sweep(older_than=0)
        (engine.state.path / "errors.log").unlink(missing_ok=True)
        notes.append("what readers have seen, and the error log")
    return notes


ACTION = Action("purge", Purge, purge, effects=Effect.WRITE, group="Set-up")
