"""The `impact` and `refactor` operations: where a change lands and what it touches, without any body."""

import hashlib
import json
from collections.abc import Iterable
from typing import Any

from capsule_core import PayloadError, Result
from capsule_core.plugin import recovery_line
from capsule_plugins.project.impact.affected import affected
from capsule_plugins.project.impact.targets import Target, targets_of
from capsule_plugins.project.index.chunks import NO_SYMBOL
from capsule_plugins.project.index.roles import Role
from capsule_plugins.project.payload import ProjectCall
from capsule_plugins.project.project import Project
from capsule_plugins.project.query.budget import ANY_ID, Budget, Cost
from capsule_plugins.project.query.neighbours import neighbours
from capsule_plugins.project.query.ranking import find
from capsule_plugins.project.query.task import Task

Entry = dict[str, Any]
_GUESSES = 3
_SHORT_HASH = 8


def impact(project: Project, payload: ProjectCall, budget: Budget) -> Result:
    """Give the targets' spans and hashes, with the files and tests that a change to them touches."""
    index = project.index
    targets, note = _choose(project, payload)
    files = list(dict.fromkeys(target.file for target in targets))
    reach = affected(project, targets)
    using = set(index.file_of[reach.uses].tolist())
    # Tests have a list of their own. Of the other importers, those that spell the name come first.
    links = [link for link in neighbours(project, files, payload) if project.visible(index.paths[link.file])]
    linked = [link.file for link in links if link.is_importer]
    if payload.depth and payload.direction != "dependencies":
        linked += sorted(reach.unimported, key=index.paths.__getitem__)
    importers = [file for file in dict.fromkeys(linked) if index.roles[file] != Role.TEST]
    importers.sort(key=lambda file: file not in using)

    def named(rows: Iterable[int]) -> list[str]:
        return [path for row in rows if project.visible(path := index.paths[row])]

    manifest: dict[str, Any] = {
        "targets": [entry for target in targets for entry in _target_entries(project, target, payload)],
        "importers": named(importers),
        "dependencies": named(link.file for link in links if not link.is_importer),
        "tests": named(reach.tests.likely),
        "possible_tests": named(reach.tests.possible),
        "other_mentions": named(reach.mentions),
    }
    if payload.operation == "refactor":
        manifest["uses"] = _use_entries(project, reach.uses, targets)
    touched = [entry["path"] for key in ("targets", "uses") for entry in manifest.get(key, ())]
    manifest["sha256"] = {path: index.contents.records[path].sha256 for path in touched}

    # A target's file hash is given whole, since an edit can take it as `expected_sha256`.
    short_hashes = {path: digest[:_SHORT_HASH] for path, digest in manifest["sha256"].items()}
    sections = {"targets": _entry_lines(manifest["targets"], manifest["sha256"], payload.max_files)}
    if "uses" in manifest:
        sections["uses"] = _entry_lines(manifest["uses"], short_hashes, payload.max_files)
    sections["tests"] = manifest["tests"][: payload.max_tests]
    spare_tests = min(payload.max_tests - len(sections["tests"]), payload.max_files)
    for key in ("importers", "dependencies"):
        if payload.direction in ("both", key):
            sections[key] = manifest[key][: payload.max_files]
    for key, most in (("possible_tests", spare_tests), ("other_mentions", payload.max_files)):
        if manifest[key]:
            sections[key] = manifest[key][:most]
    capsule_id = project.keep(_proof(project, manifest))
    text = _fitted(f"{project.root_line(payload.root)}{note}", sections, manifest, budget, capsule_id)
    return Result(text, data={**manifest, "capsule_id": capsule_id}, capsule_id=capsule_id)


def _choose(project: Project, payload: ProjectCall) -> tuple[list[Target], str]:
    """Give the targets, and a note if they are guessed from a task in words."""
    try:
        return targets_of(project, payload.target or payload.query), ""
    except PayloadError:
        task = Task(payload.query)
        if payload.target or task.is_lookup or "," in task.text or not (results := find(project, task)):
            raise
    index, targets = project.index, []
    for match in results.matches[:_GUESSES]:
        rows = [row for row in index.symbols_in(match.file) if index.names[row] == match.name]
        if match.likelihood > 0.2:
            targets.append(Target(match.file, next((r for r in rows if index.symbol(r).last >= match.last), None)))
    note = f"Targets are {'weak guesses' if results.is_weak else 'guessed'} from the query.\n"
    return list(dict.fromkeys(targets)), note


def _entry(project: Project, file: int, first: int, last: int, name: str) -> Entry:
    digest = hashlib.sha256(b"\n".join(project.lines(file)[first - 1 : last])).hexdigest()
    return {"path": project.index.paths[file], "first": first, "last": last, "name": name, "sha256": digest}


def _target_entries(project: Project, target: Target, payload: ProjectCall) -> list[Entry]:
    if not project.source(target.file):
        return []
    rows: Iterable[int] = project.index.symbols_in(target.file) if payload.operation == "refactor" else ()
    symbols = map(project.index.symbol, rows if target.symbol is None else [target.symbol])
    entries = [_entry(project, target.file, each.first, each.last, each.name) for each in symbols]
    return entries or [_entry(project, target.file, 1, len(project.lines(target.file)), "")]


def _use_entries(project: Project, chunks: list[int], targets: list[Target]) -> list[Entry]:
    index, entries = project.index, []
    own = set(targets)
    for file, first, last, row in index.chunks[chunks].tolist():
        if Target(file) not in own and Target(file, row) not in own and project.source(file):
            entries.append(_entry(project, file, first, last, "" if row == NO_SYMBOL else index.names[row]))
    homes = {index.paths[target.file] for target in targets}
    return sorted(
        entries, key=lambda each: (each["path"] not in homes, index.roles[index.row_of[each["path"]]], each["path"])
    )


def _entry_lines(entries: list[Entry], hashes: dict[str, str], max_files: int) -> list[str]:
    by_path: dict[str, list[Entry]] = {}
    for entry in entries:
        by_path.setdefault(entry["path"], []).append(entry)
    lines = []
    for path, group in list(by_path.items())[:max_files]:
        for n, entry in enumerate(group):
            head = "" if n else f"{path} sha256 {hashes[path]}\n"
            words = [f"{entry['first']}-{entry['last']}", entry["name"], f"#{entry['sha256'][:_SHORT_HASH]}"]
            lines.append(f"{head} {' '.join(filter(None, words))}")
    return lines


def _fitted(
    preface: str,
    sections: dict[str, list[str]],
    manifest: dict[str, Any],
    budget: Budget,
    capsule_id: str | None,
) -> str:
    """Give each section a line in turn, so that a long one cannot push out the others."""
    shown = dict.fromkeys(sections, 0)

    def render(footer: str) -> str:
        parts = []
        for key, lines in sections.items():
            total = len(manifest[key])
            count = "none" if not total else "" if shown[key] == total else f"{shown[key]} of {total}"
            parts += [f"{key.replace('_', ' ')}: {count}".rstrip(), *lines[: shown[key]]]
        return preface + "\n".join([*parts, footer]).rstrip()

    if not budget.fits(render(recovery_line(ANY_ID))):
        preface = ""
    used, taken = budget.cost(render(recovery_line(ANY_ID))).plus(Cost(len(sections), 4 * len(sections))), []
    for n in range(max(map(len, sections.values()))):
        for key, lines in sections.items():
            if shown[key] == n < len(lines) and budget.allows(more := used.plus(budget.cost(f"{lines[n]}\n"))):
                used, shown[key] = more, n + 1
                taken.append(key)
    while taken and not budget.fits(render(recovery_line(ANY_ID))):
        shown[taken.pop()] -= 1
    return render(recovery_line(capsule_id) if capsule_id else "")


def _proof(project: Project, manifest: dict[str, Any]) -> bytes:
    """Give the whole manifest as one JSON object a line, and then the targets' bodies."""
    lines = [json.dumps({"root": str(project.root)}, ensure_ascii=False)]
    for key, values in manifest.items():
        each = ({path: digest} for path, digest in values.items()) if isinstance(values, dict) else values
        lines += [json.dumps({key: value}, ensure_ascii=False) for value in each]
    bodies = [
        project.exhibit(project.index.row_of[entry["path"]], entry["first"], entry["last"], entry["name"])
        for entry in manifest["targets"]
    ]
    return "\n".join([*lines, ""]).encode(errors="replace") + b"".join(bodies)
