"""The `filters` action."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import attrs

from capsule_core._internal.actions import trust
from capsule_core._internal.actions.declaration import Action, Caller, Effect, Result
from capsule_core._internal.errors import PayloadError
from capsule_core._internal.filters import files
from capsule_core._internal.filters.rule import Filter
from capsule_core._internal.options import option
from capsule_core._internal.projects import folders_up, project_of
from capsule_core._internal.trust import File, is_trusted, revoke
from capsule_core._internal.validation import structure

if TYPE_CHECKING:
    from capsule_core._internal.engine import Engine


@attrs.frozen(kw_only=True)
class Filters:
    """List, add, remove, test or trust output filters.

    A filter has a name, match_command, and steps such as strip_lines_matching, keep_lines_matching and max_lines.
    Only a person at a terminal can trust a project's file.
    """

    operation: Literal["list", "add", "remove", "test", "trust", "untrust"] = option(
        "What to do.", default="list", positional=True
    )
    name: str | None = option("The filter to remove or test.", default=None, positional=True)
    filter: dict[str, Any] | None = option("The filter to add to the user's own.", default=None)
    project: str | None = option("The folder with .capsule-filters.json, if not the current one.", default=None)

    def __attrs_post_init__(self) -> None:
        if self.operation == "add" and self.filter is None:
            raise ValueError('add needs a filter, such as {"name":"quiet","match_command":"^make","max_lines":50}')
        if self.operation == "remove" and not self.name:
            raise ValueError("remove needs the filter's name")


def filters(payload: Filters, engine: "Engine", caller: Caller) -> Result:
    folder = (caller.cwd / Path(payload.project or ".").expanduser()).resolve()
    if engine.restricted and payload.project and project_of(folder) != engine.project:
        raise PayloadError(f"{folder} is another project. Ask the user to run `capsule filters` there.")
    if caller.confined and not folder.is_relative_to(caller.cwd.resolve()):
        raise PayloadError(f"{folder} is outside the workspace. Send this call to the capsule tool.")
    if payload.operation in ("add", "remove"):
        return _change_user_filters(payload, engine)
    if payload.operation == "untrust":
        # Trust outlasts a file that has been deleted.
        revoke([File(each / files.PROJECT_FILE, b"") for each in folders_up(folder)], engine.state)
        own = files.project_files(folder)
        return trust.revoke(own, engine) if own else Result(f"No filters are trusted for {folder}.")
    if payload.operation == "trust":
        if not (own := files.project_files(folder)):
            raise PayloadError(f"There is no {files.PROJECT_FILE} for {folder}.")
        return trust.grant(own, engine, caller)
    found = _found(folder, engine, caller)
    return _test(found, payload.name) if payload.operation == "test" else _list(found)


def _found(folder: Path, engine: "Engine", caller: Caller) -> list[tuple[str, Filter]]:
    found = []
    for project in files.project_files(folder):
        caller.require(Effect.READ, project.path, project.path.resolve())
        source = "project" if is_trusted(project, engine.state.path) else "project, not trusted"
        found += [(source, rule) for rule in files.filters_in(project)]
    if user := files.user_file(engine):
        found += [("user", rule) for rule in files.filters_in(user)]
    return found


def _list(found: list[tuple[str, Filter]]) -> Result:
    rows = [
        {"name": rule.name, "source": source, "match_command": rule.match_command or rule.match or ""}
        for source, rule in found
    ]
    lines = [f"{row['name']} ({row['source']}): {row['match_command'] or 'every command'}" for row in rows]
    return Result("\n".join(lines) or "No filters.", data={"filters": rows})


def _test(found: list[tuple[str, Filter]], name: str | None) -> Result:
    rules = [rule for _, rule in found if name is None or rule.name == name.lower()]
    if name and not rules:
        raise PayloadError(
            f"There is no filter {name!r}. The filters are: {', '.join(r.name for _, r in found) or 'none'}."
        )
    failures = [failure for rule in rules for failure in rule.failed_tests()]
    passed = sum(len(rule.tests) for rule in rules) - len(failures)
    text = "\n".join([*failures, f"{passed} passed, {len(failures)} failed"])
    return Result(text, data={"passed": passed, "failures": failures}, exit_code=int(bool(failures)))


def _change_user_filters(payload: Filters, engine: "Engine") -> Result:
    name = (payload.name or "").lower()
    if payload.operation == "add":
        rule = structure(payload.filter, Filter)
        if failures := rule.failed_tests():
            raise PayloadError(f"The filter was not added, as its tests fail: {'; '.join(failures)}")
        name = rule.name
    with engine.state.lock("filters"):
        file = files.user_file(engine)
        names = [rule.name for rule in files.filters_in(file)] if file else []
        entries = dict(zip(names, json.loads(file.data)["filters"], strict=True)) if file else {}
        if payload.operation == "add":
            entries[name] = payload.filter
        elif entries.pop(name, None) is None:
            raise PayloadError(f"You have no filter {name!r}. Yours are: {', '.join(names) or 'none'}.")
        files.save(files.USER_FILE, {"filters": list(entries.values())}, engine)
    return Result(f"{'Added' if payload.operation == 'add' else 'Removed'} the filter {name}.")


ACTION = Action(
    "filters",
    Filters,
    filters,
    effects=Effect.READ | Effect.WRITE,
    effects_of=lambda payload: Effect.READ if payload.operation in ("list", "test") else Effect.WRITE,
    group="Output",
)
