"""Run one call of `project`."""

from collections import Counter
from collections.abc import Callable
from typing import Any

import attrs

from capsule_core import Caller, Effect, Engine, Result
from capsule_plugins.kit.workspace import workspace_root
from capsule_plugins.project.impact import listing
from capsule_plugins.project.impact.operation import impact
from capsule_plugins.project.impact.payload import TestsCall
from capsule_plugins.project.index import cache
from capsule_plugins.project.index.database import Contents
from capsule_plugins.project.index.scanning import HOLDS_SECRET, UNPARSABLE, Changes
from capsule_plugins.project.payload import Find, ProjectCall
from capsule_plugins.project.project import Project
from capsule_plugins.project.query.budget import Budget
from capsule_plugins.project.query.operation import query
from capsule_plugins.project.settings import ProjectSettings

_CHARS_PER_TOKEN = 8
"""More than any code has, so that by default tokens are the limit."""


def find(payload: Find, engine: Engine, caller: Caller) -> Result:
    """Give the code that matches a task best, and the tests of the first match, which a fix usually adds to."""
    found = project(payload.call, engine, caller)
    if found.data["weak"] or not found.data["spans"]:
        return found
    path, first, last = found.data["spans"][0]
    call = TestsCall(targets=(f"{path}:{(first + last) // 2}",), max_files=3, max_tests=5, example=True)
    tests = listing.run(call, engine, caller)
    text = f"{found.text}\ntests {tests.text}"
    if not tests.data["tests"] or len(text) > (caller.host.max_chars or len(text)):
        return found
    return attrs.evolve(found, text=text, data={**found.data, "tests": tests.data["tests"]})


def project(payload: ProjectCall, engine: Engine, caller: Caller) -> Result:
    """Do the payload's operation."""
    return _collect(payload, engine) if payload.operation == "gc" else _on_root(payload, engine, caller)


def _on_root(payload: ProjectCall, engine: Engine, caller: Caller) -> Result:
    project = Project(workspace_root(caller, payload.root), engine, caller, fast=payload.fast_cache)
    caller.require(Effect.READ, project.root)
    if payload.operation == "status":
        result = _status(project)
    elif payload.operation == "scan":
        result = _scan(project)
    else:
        result = _answer(query if payload.operation == "query" else impact, project, payload)
    return attrs.evolve(result, data={"root": str(project.root), **result.data})


def _answer(how: Callable[[Project, ProjectCall, Budget], Result], project: Project, payload: ProjectCall) -> Result:
    max_chars = payload.max_chars or payload.max_tokens * _CHARS_PER_TOKEN
    max_chars = min(max_chars, project.caller.host.max_chars or max_chars)
    budget = Budget(payload.max_tokens, max_chars, project.engine.count_tokens)
    result = project.fresh_answer(lambda: how(project, payload, budget))
    skipped = _describe(project.index.contents, project.changes)[1]["skipped"]
    skipped = dict(Counter(skipped) + Counter(changing=len(project.outdated)))
    return attrs.evolve(result, data={**result.data, "skipped": skipped})


def _describe(contents: Contents, changes: Changes) -> tuple[list[str], dict[str, Any]]:
    notes = Counter(record.note for record in contents.records.values())
    files, unparsable = notes.pop("", 0) + notes.pop(HOLDS_SECRET, 0) + notes[UNPARSABLE], notes.pop(UNPARSABLE, 0)
    skipped = dict((notes + changes.passed_over).most_common())
    lines = [f"Skipped: {', '.join(f'{count:,} {why}' for why, count in skipped.items())}."] if skipped else []
    if unparsable:
        lines.append(f"Unparsable in part, and indexed in windows there: {unparsable:,}.")
    if "UTF-16" in skipped:
        lines.append("Save a UTF-16 file as UTF-8 to have it indexed.")
    return lines, {"indexed": files, "unparsable": unparsable, "skipped": skipped}


def _scan(project: Project) -> Result:
    project.refresh()
    index, changes = project.index, project.changes
    lines, data = _describe(index.contents, changes)
    data |= {
        "symbols": int(index.live[index.symbols["file"]].sum()),
        "imports": len(index.graph.imported),
        "parsed": changes.parsed,
        "reused": data["indexed"] - changes.parsed,
        "removed": changes.removed,
        "saved": project.home is not None,
    }
    head = (
        "{root}: {parsed:,} parsed, {reused:,} reused, {removed:,} removed. "
        "Files: {indexed:,}. Symbols: {symbols:,}. Imports: {imports:,}."
    ).format(root=project.root, **data)
    if not project.home:
        lines.append(f"The index was not saved: {project.engine.state.path} cannot be written. Run `capsule doctor`.")
    return Result("\n".join([head, *lines]), data=data)


def _status(project: Project) -> Result:
    engine = project.engine
    stored = cache.stored(engine.state, *(engine.spool_states() if engine.state.read_only else ()))
    own = [each for each in stored if each.name == cache.name_for(project.root, each.state)]
    if not own:
        return Result(f"{project.root}: not indexed. The first query or scan does that.", data={"state": "absent"})
    contents, changes, complete = project.inspect()
    lines, data = _describe(contents, changes)
    pending = len(changes.stale) + len(changes.gone)
    word = "interrupted" if not complete else "stale" if pending else "fresh"
    rest = f"; the next call reads or drops {pending:,}" if pending else ""
    head = f"{project.root}: {word}{rest}. Files: {data['indexed']:,}, in {cache.size_text(own)}."
    return Result("\n".join([head, *lines]), data={"state": word, "pending": pending, "bytes": own[0].size, **data})


def _collect(payload: ProjectCall, engine: Engine) -> Result:
    limits: dict[str, Any] = {f"cache_{name}": value for name, value in payload.limits.items()}
    removed = cache.collect(cache.reachable(engine), attrs.evolve(engine.settings(ProjectSettings), **limits))
    kept = cache.reachable(engine)
    return Result(
        f"Indexes removed: {len(removed)} ({cache.size_text(removed)}). Kept: {len(kept)} ({cache.size_text(kept)}).",
        data={"removed": len(removed), "kept": len(kept), "bytes": sum(each.size for each in kept)},
    )
