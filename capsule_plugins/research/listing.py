"""List and search the capsules of a workspace. These go through the index, and import little."""

import os
from typing import Any

from capsule_core import Caller, CapsuleError, Effect, Engine, Result
from capsule_plugins.kit.formatting import counted, printable
from capsule_plugins.kit.workspace import read_refusal
from capsule_plugins.research.errors import ResearchError
from capsule_plugins.research.record import git
from capsule_plugins.research.record.index import Index, Row
from capsule_plugins.research.record.workspace import Workspace, id_of

_READ_FILES = ("capsule.toml", "prereg.toml", "QUESTION.md", "REPORT.md", "results/results.json")
_PRIVATE_FIELDS = ("decided",)


def open_workspace(engine: Engine, caller: Caller, *, create: bool = False) -> Workspace:
    """Find the caller's workspace. With *create*, its own folder will do."""
    workspace = Workspace.find(caller.cwd, engine, create=create)
    if caller.confined and not workspace.capsules.resolve().is_relative_to(caller.cwd.resolve()):
        raise ResearchError(f"{workspace.capsules} is outside this tool's workspace. Use the capsule tool.")
    caller.require(Effect.READ, workspace.capsules)
    return workspace


def refusal(workspace: Workspace, folder: str, name: str, caller: Caller) -> str | None:
    """Say why the caller may not read this capsule."""
    for file in _READ_FILES:
        if reason := read_refusal(workspace.capsules / folder / name / file, workspace.engine, caller):
            return f"{name}/{file} {reason}, so this tool does not read the capsule."
    return None


def _readable(workspace: Workspace, rows: list[Row], caller: Caller) -> list[Row]:
    # One question for all, in plain strings, since a list may have thousands of rows.
    folders = [os.path.normpath(f"{workspace.capsules}/{row['folder']}/{row['name']}") for row in rows]
    names = [os.sep + os.path.normpath(file) for file in _READ_FILES]
    if (
        not caller.refusals(Effect.READ, [folder + name for folder in folders for name in names])
        and not caller.confined
    ):
        return rows
    return [row for row in rows if not refusal(workspace, row["folder"], row["name"], caller)]


def in_folder(workspace: Workspace, rows: list[Row], folder: str) -> list[Row]:
    """Keep the rows of the capsules in a folder, at any depth."""
    path = workspace.subfolder(folder)
    if path == workspace.capsules:
        return rows
    if not path.is_dir():
        raise ResearchError(f"There is no folder {folder} under capsules/. `capsule tree` shows them all.")
    prefix = f"{path.relative_to(workspace.capsules).as_posix()}/"
    return [row for row in rows if f"{row['folder']}/".startswith(prefix)]


def _label(row: Row) -> str:
    parts = [row["label"]]
    if row["revisions"]:
        parts.append(counted(row["revisions"], "revision"))
    if row.get("submitted"):
        parts.append("submitted")
    return ", ".join(parts)


def _lines(rows: list[Row]) -> list[str]:
    labels = [_label(row) for row in rows]
    width = max(map(len, labels), default=0)
    return [
        f"{row['id'] or row['name']}  {label:{width}}  {' '.join(row['title'].split())}"
        + (f"  [{row['folder']}]" if row["folder"] else "")
        + (f"\n      {row['snippet']}" if row.get("snippet", row["title"]) != row["title"] else "")
        for row, label in zip(rows, labels, strict=True)
    ]


def _public(rows: list[Row]) -> list[Row]:
    for row in rows:
        for field in _PRIVATE_FIELDS:
            row.pop(field, None)
    return rows


def _gone(workspace: Workspace, rows: list[Row]) -> list[dict[str, Any]]:
    """List the capsules that were deleted. One that is on another git branch is not."""
    removed = [{key: trace.get(key) for key in ("id", "title", "label")} for trace in workspace.removed()]
    vanished = workspace.mirrored_ids() - {row["id"] for row in (*rows, *removed)}
    vanished -= {old for row in rows for old in row.get("former_ids", ())}
    if vanished:
        on_branches = git.files_on_branches(workspace.capsules, "ledger.jsonl")
        vanished -= {id_of(name.split("/")[-2]) for name in on_branches if "/" in name}
    return [*removed, *({"id": each, "title": "", "label": "gone without `rm`"} for each in sorted(vanished))]


def _gone_line(gone: list[dict[str, Any]]) -> list[str]:
    named = ", ".join(f"{each['id']} ({each['label']})" for each in gone[-10:])
    return [f"{len(gone):,} removed: {'..., ' if len(gone) > 10 else ''}{named}"] if gone else []


def list_capsules(workspace: Workspace, folder: str, status: str | None, limit: int | None, caller: Caller) -> Result:
    every = Index(workspace).rows()
    matching = [row for row in in_folder(workspace, every, folder) if status in (None, row["status"])]
    rows, gone = _readable(workspace, matching[-limit:] if limit else matching, caller), _gone(workspace, every)
    lines = _lines(rows) or ["No capsule matches." if every else "No capsules yet. Start with `capsule new TITLE`."]
    if len(rows) < len(matching):
        lines.append(f"The newest {len(rows):,} of {len(matching):,}; limit shows more.")
    ids = [row["id"] for row in rows]
    if len(set(ids)) < len(ids):
        lines.append("Two capsules have one id. `capsule renumber NAME` gives one of them the next.")
    return Result("\n".join([*lines, *_gone_line(gone)]), data={"capsules": _public(rows), "removed": gone})


def tree(workspace: Workspace) -> Result:
    rows = Index(workspace).rows()
    leaves = {
        (*row["folder"].split("/"), row["name"]) if row["folder"] else (row["name"],): f"  {_label(row)}"
        for row in rows
    }
    for folder in workspace.groups(frozenset("/".join(parts) for parts in leaves)):
        leaves[tuple(folder.split("/"))] = "/"
    lines = ["capsules/", *(f"{'  ' * len(parts)}{parts[-1]}{rest}" for parts, rest in sorted(leaves.items()))]
    text = "\n".join([*lines, *_gone_line(_gone(workspace, rows))])
    return Result(text, data={"capsules": _public(rows)})


def search(workspace: Workspace, query: str, limit: int, caller: Caller) -> Result:
    rows = _readable(workspace, Index(workspace).search(query, limit), caller)
    text = "\n".join(_lines(rows)) or "No research capsule has all of those words."
    return Result(text, data={"capsules": _public(rows)})


def search_hits(query: str, limit: int, engine: Engine, caller: Caller) -> str | None:
    try:
        found = search(open_workspace(engine, caller), query, limit, caller)
    except CapsuleError:
        return None
    return f"Research capsules:\n{printable(found.text)}" if found.data["capsules"] else None


def reindex(workspace: Workspace) -> Result:
    rows = Index(workspace).rebuild()
    broken = [row["title"] for row in rows if row["status"] == "unreadable"]
    lines = [f"Indexed {counted(len(rows) - len(broken), 'capsule')}.", *(f"Unreadable: {each}" for each in broken)]
    return Result("\n".join(lines), data={"indexed": len(rows) - len(broken), "unreadable": broken})
