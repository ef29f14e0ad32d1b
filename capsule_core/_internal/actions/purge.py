"""The `purge` action: delete stored state for good."""

import json
from typing import TYPE_CHECKING

import attrs

from capsule_core._internal.actions.declaration import Action, Caller, Effect, Result
from capsule_core._internal.areas import StateArea
from capsule_core._internal.errors import PayloadError, UnknownCapsuleError
from capsule_core._internal.options import option
from capsule_core._internal.store.base import parse_id
from capsule_core._internal.store.spool import Spools

if TYPE_CHECKING:
    from capsule_core._internal.engine import Engine

_CAPSULE_SCOPES = ("capsules", "cache", "all")


@attrs.frozen(kw_only=True)
class Purge:
    """Delete one capsule or a whole kind of state, for good.

    Scopes: capsules (originals), projects (code indexes), index (search and memory),
    cache (fetched pages, capsules and projects), jobs (background runs), history (statistics),
    hooks (what readers have seen, task state, the error log), all. Settings and filters stay.
    An agent deletes only what belongs to its project.
    """

    scope: str | None = option("What to delete.", default=None, positional=True, example="history")
    capsule_id: str | None = option("The one capsule to delete, in place of a scope.", default=None)
    confirm: bool = option("Must be true.", default=False, example=True)


def purge(payload: Purge, engine: "Engine", caller: Caller) -> Result:
    areas: list[StateArea] = engine.plugins.gather("capsule_state_areas")
    scopes = sorted({*_CAPSULE_SCOPES, *(scope for area in areas for scope in area.scopes)})
    scope = (payload.scope or "").strip().lower()
    if (scope not in scopes) if payload.capsule_id is None else scope:
        raise PayloadError(f"Nothing was deleted. Give either capsule_id or a scope: {', '.join(scopes)}.")
    target = {"scope": scope} if scope else {"capsule_id": parse_id(payload.capsule_id or "")}
    (what,) = target.values()
    if not payload.confirm and not (caller.confirm and caller.confirm(f"Delete {what} for good?")):
        call = json.dumps({"action": "purge", "payload": {**target, "confirm": True}}, separators=(",", ":"))
        raise PayloadError(f"Nothing was deleted: a purge cannot be undone, so it needs --confirm, or {call}")
    engine.import_spool()
    if not scope:
        if not engine.store.delete(what):
            raise UnknownCapsuleError(what)
        return Result(f"Deleted {what}.", data={"deleted": [what]})
    chosen = [area for area in areas if scope == "all" or scope in area.scopes]
    # The originals go first: on a full disk, that makes room for the rest of the work.
    deleted = [f"{engine.store.clear():,} capsules"] if scope in _CAPSULE_SCOPES else []
    if engine.restricted:
        deleted += [area.name for area in chosen if area.purge_project and area.purge_project(engine)]
        return _report(deleted, kept=[area.name for area in chosen if not area.purge_project], scope=scope)
    if scope in _CAPSULE_SCOPES:
        Spools(engine.state, engine.environ).clear()
    deleted += [area.name for area in chosen if (area.purge(engine) if area.purge else area.delete_files(engine.state))]
    for each in {"all": scopes, "cache": ["cache", "capsules", "projects"]}.get(scope, [scope]):
        if each != "all":
            # Not `plugins.each`: a purge that failed must not be reported as done.
            deleted += engine.plugins.hook.capsule_purge(scope=each, engine=engine)
    return _report(deleted, kept=[], scope=scope)


def _report(deleted: list[str], *, kept: list[str], scope: str) -> Result:
    text = f"Deleted: {'; '.join(deleted)}." if deleted else "Nothing was deleted."
    if kept:
        text += (
            f" Kept, since all projects share them: {'; '.join(kept)}."
            f" The user can delete those with `capsule purge {scope}` in a terminal of their own."
        )
    return Result(text, data={"deleted": deleted, "kept": kept})


ACTION = Action("purge", Purge, purge, effects=Effect.WRITE, group="Set-up")
