"""The `trust` action, and what `doctor` says of a repository's settings."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import attrs

from capsule_core._internal import trust
from capsule_core._internal.actions.declaration import Action, Caller, Check, Effect, Result
from capsule_core._internal.errors import PayloadError, SettingsError
from capsule_core._internal.filters import files as filter_files
from capsule_core._internal.options import option
from capsule_core._internal.repository_settings import Entry, entries
from capsule_core._internal.settings import REPOSITORY_FILE, repository_file

if TYPE_CHECKING:
    from capsule_core._internal.engine import Engine


@attrs.frozen(kw_only=True)
class Trust:
    """Trust this repository's settings and filters.

    Only a person at a terminal can grant trust. digests prints the lines that grant it ahead, in /etc/capsule/trusted.
    """

    operation: Literal["grant", "revoke", "digests"] = option("What to do.", default="grant", positional=True)


def run(payload: Trust, engine: "Engine", caller: Caller) -> Result:
    found = [*filter(None, [_settings_file(caller.cwd)]), *filter_files.project_files(caller.cwd)]
    if not found:
        raise PayloadError(f"There is no {REPOSITORY_FILE} or {filter_files.PROJECT_FILE} for {caller.cwd}.")
    if payload.operation == "digests":
        for file in found:
            caller.require(Effect.READ, file.path, file.path.resolve())
        digests = {str(file.path): file.digest for file in found}
        return Result("\n".join(f"{file.digest}  {file.path.name}" for file in found), data={"digests": digests})
    return grant(found, engine, caller) if payload.operation == "grant" else revoke(found, engine)


def grant(found: list[trust.File], engine: "Engine", caller: Caller) -> Result:
    """Show the files to a person, and trust them if that person agrees."""
    # An agent can give its command a terminal, but its engine is still kept to one project.
    if caller.confirm is None or engine.restricted:
        raise PayloadError(
            "Only a person can trust a project's filters and settings, since they decide what a model sees and may do. "
            f"Ask the user to run `capsule trust` in {found[0].path.parent}, in a terminal of their own."
        )
    shown = "\n".join(f"{str(file.path)!a}:\n{_content(file, engine)}" for file in found)
    if not caller.confirm(f"{shown}\nLet this decide what agents see and may do, wherever a file has this content?"):
        return Result("Not trusted.", exit_code=1)
    trust.grant(found, engine.state)
    return Result("\n".join(f"Trusted {file.path}. Any change to it ends the trust." for file in found))


def revoke(found: list[trust.File], engine: "Engine") -> Result:
    trust.revoke(found, engine.state)
    lines = [
        f"{file.path} is {f'still trusted by {trust.MANAGED}' if trust.is_managed(file) else 'no longer trusted'}."
        for file in found
    ]
    return Result("\n".join(lines))


def checks(engine: "Engine", cwd: Path) -> Iterator[Check]:
    if trust.MANAGED.is_file() and trust.is_within_reach(trust.MANAGED):
        detail = f"{trust.MANAGED} is ignored, since an agent that runs as this user could write it"
        yield Check("trust", detail, "Give it to another user, such as root, or mount it read-only.")
    try:
        if (file := _settings_file(cwd)) is None:
            return
        found = _entries(file, engine)
    except SettingsError:
        return  # The check of the settings reports it.

    def named(status: str) -> str:
        return ascii(", ".join(entry.name for entry in found if entry.status == status))[1:-1]

    waiting = f"; waiting for `capsule trust`: {named('waits')}" if named("waits") else ""
    yield Check("repository", f"{file.path} sets {named('applies') or 'nothing'}{waiting}")
    if names := named("personal"):
        yield Check("repository", f"a repository cannot set {names}", "Take that out, and use `capsule config set`.")
    if names := named("unknown"):
        yield Check("repository", f"nothing reads {names}", "Use the names that `capsule config` lists.")


def _settings_file(folder: Path) -> trust.File | None:
    path = repository_file(folder, None)
    return trust.File.read(path) if path else None


def _entries(file: trust.File, engine: "Engine") -> list[Entry]:
    return list(entries(file, engine.plugins.gather("capsule_settings"), engine.state.path))


def _content(file: trust.File, engine: "Engine") -> str:
    """Check a file, and give its content as ASCII JSON, so that nothing in it can redraw the question."""
    if file.path.name == REPOSITORY_FILE:
        return json.dumps({entry.name: entry.value for entry in _entries(file, engine)}, indent=2, default=str)
    if failures := [failure for rule in filter_files.filters_in(file) for failure in rule.failed_tests()]:
        raise PayloadError(f"{file.path} was not trusted, as its tests fail: {'; '.join(failures)}")
    return json.dumps(json.loads(file.data), indent=2)


ACTION = Action(
    "trust",
    Trust,
    run,
    effects=Effect.READ | Effect.WRITE,
    effects_of=lambda payload: Effect.READ if payload.operation == "digests" else Effect.WRITE,
    group="Set-up",
)
