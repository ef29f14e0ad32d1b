"""The `tests` action: the test files and tests that a change can fail, in a form for a runner's command."""

import posixpath
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from capsule_core import Caller, Effect, Engine, PayloadError, Result
from capsule_plugins.kit.formatting import with_footer
from capsule_plugins.kit.workspace import workspace_root
from capsule_plugins.project.impact.affected import Tests, tests_for
from capsule_plugins.project.impact.changes import Changes, changes_in
from capsule_plugins.project.impact.example import example
from capsule_plugins.project.impact.names import own_name
from capsule_plugins.project.impact.payload import TestsCall
from capsule_plugins.project.impact.targets import Target, spelling_any, targets_of
from capsule_plugins.project.index.chunks import NO_SYMBOL
from capsule_plugins.project.index.roles import Role
from capsule_plugins.project.index.words import terms_of
from capsule_plugins.project.project import Project

_LEADING_FILES = 3
_FAR_BEHIND = 3.0
"""A test whose log odds are this much below the best one's is not worth its line."""
_MOST_TARGETS_NAMED = 6
_TEST_NAME = re.compile(r"(?i:test)|(?:Example|Fuzz)(?![a-z])")
_TEST_MARK = re.compile(r"(?m)^\s*(?:@\w*Test\b|#\[[\w:]*test\b|(?:TYPED_)?TEST\w*\()")
_NAMED_BY_FOLDER = ("__init__", "__main__", "index", "main", "mod", "lib")


def run(payload: TestsCall, engine: Engine, caller: Caller) -> Result:
    """Answer one call of `tests`."""
    project = Project(workspace_root(caller, payload.root), engine, caller)
    caller.require(Effect.READ, project.root)
    return project.fresh_answer(lambda: _answer(project, payload))


def _answer(project: Project, payload: TestsCall) -> Result:
    index = project.index
    changes = _asked_for(project, payload.targets) if payload.targets else changes_in(project)
    ranked = tests_for(project, [*changes.targets, *changes.users])
    likely, possible = ([file for file in each if project.visible(index.paths[file])] for each in ranked[:2])
    unresolved = _naming(project, _search_words(project, changes), but=set(likely))
    data: dict[str, Any] = {
        "root": str(project.root),
        "targets": [*dict.fromkeys(_label(project, each) for each in changes.targets), *changes.unindexed],
        "files": [index.paths[file] for file in likely],
        "tests": _single_tests(project, ranked, likely[: min(_LEADING_FILES, payload.max_files)], payload.max_tests),
        "unresolved": [index.paths[file] for file in unresolved],
        "possible": [index.paths[file] for file in possible if file not in unresolved],
    }
    where = "" if project.root == project.caller.cwd else f"root {project.root}\n"
    best = data["tests"][0] if payload.example and data["tests"] else None
    shown = example(project, best["path"], best["line"]) if best else ""
    return Result(with_footer(where + _text(data, payload), shown), data=data)


def _asked_for(project: Project, texts: Sequence[str]) -> Changes:
    """Resolve the targets. The name of a field, an option or a variable stands for the code that spells it."""
    changes = Changes([], [], [])
    for text in dict.fromkeys(texts):
        try:
            changes.targets.extend(targets_of(project, text))
        except PayloadError:
            users = spelling_any(project, [text])
            if not users and not (text.strip() and _naming(project, {text}, but=set())):
                raise
            changes.users.extend(users)
            changes.unindexed.append(text)
    return changes


def _label(project: Project, target: Target) -> str:
    path = project.index.paths[target.file]
    return path if target.symbol is None else f"{path}:{project.index.names[target.symbol]}"


def _single_tests(project: Project, ranked: Tests, files: list[int], most: int) -> list[dict[str, Any]]:
    """Pick the likeliest tests in *files*. They come file by file, and the best first in each."""
    index, chosen = project.index, dict[int, int]()
    chunks = np.flatnonzero(np.isin(index.file_of, files) & (index.chunks["symbol"] != NO_SYMBOL))
    best = None
    for chunk in chunks[np.lexsort((index.alphabetical[index.file_of[chunks]], -ranked.odds[chunks]))].tolist():
        file, _, _, row = index.chunks[chunk].item()
        if len(chosen) == most or (best is not None and ranked.odds[chunk] < best - _FAR_BEHIND):
            break
        if _is_test(project, file, row):
            chosen[row], best = file, ranked.odds[chunk] if best is None else best
    return [
        {"path": index.paths[file], "line": index.symbol(row).first, "name": _runners_name(project, file, row)}
        for row, file in sorted(chosen.items(), key=lambda each: files.index(each[1]))
    ]


def _is_test(project: Project, file: int, row: int) -> bool:
    """Tell a test from a helper, as the runners do: by its call, its name or a mark above it."""
    symbol = project.index.symbol(row)
    if symbol.kind not in ("test", "function") or not project.is_showable(file, symbol.first, symbol.last):
        return False
    is_named = project.index.roles[file] == Role.TEST and _TEST_NAME.match(own_name(project.index, row))
    return bool(symbol.kind == "test" or is_named or _TEST_MARK.search(project.text(file, symbol.first, symbol.last)))


def _runners_name(project: Project, file: int, row: int) -> str:
    name = project.index.names[row]
    return name.replace(".", "::") if project.index.paths[file].endswith((".py", ".rs")) else name


def _search_words(project: Project, changes: Changes) -> set[str]:
    """Give what a person would search the tests for: a symbol's name, a module's, or another file's."""
    index, words = project.index, set()
    in_part = {file for file, symbol in changes.targets if symbol is not None}
    for path in [*changes.unindexed, *(index.paths[file] for file, _ in changes.targets if file not in in_part)]:
        folder, name = posixpath.split(path)
        if (language := index.languages.of(path)) and not language.is_prose:
            name = posixpath.splitext(name)[0]
        words.add((posixpath.basename(folder) or name) if name in _NAMED_BY_FOLDER else name)
    return (words | {own_name(index, symbol) for _, symbol in changes.targets if symbol is not None}) - {""}


def _naming(project: Project, words: set[str], but: set[int]) -> list[int]:
    """Search the other test files, of any language, for *words*. The index only says which are worth reading."""
    index, found = project.index, set[int]()
    tests = set(np.flatnonzero(np.isin(index.roles, [Role.TEST, Role.TEST_SUPPORT]) & index.live).tolist()) - but
    for word in words:
        text, files = word.encode(errors="replace"), tests - found
        for part in re.findall(rb"[A-Z]?[a-z]+(?![a-z])", text):
            for term in terms_of(part):
                files &= set(index.file_of[index.find("body", np.array([term], np.uint32))[1]].tolist())
        found |= {file for file in files if (source := project.source(file)) and text in source.text}
    return sorted(found, key=lambda file: (index.roles[file], index.paths[file]))


def _text(data: dict[str, Any], payload: TestsCall) -> str:
    targets, files = data["targets"], data["files"]
    if not targets:
        return "No indexed file has changed since the last commit. Name a target, as in `capsule tests PATH:NAME`."
    lines = [] if targets == list(payload.targets) else [f"for {_some(targets, _MOST_TARGETS_NAMED, ', ')}"]
    for path in files[: payload.max_files]:
        lines += [path, *(f" {each['line']} {each['name']}" for each in data["tests"] if each["path"] == path)]
    if len(files) > payload.max_files:
        lines.append(f"[{len(files) - payload.max_files} less likely files; raise max_files]")
    if not files:
        lines.append("No chain of names leads there from a test.")
    room = max(payload.max_files - len(files), 3)
    if data["unresolved"]:
        lines.append(f"name it, but the use is unresolved: {_some(data['unresolved'], room, ' ')}")
    if data["possible"] and (not files or len(files) + len(data["possible"]) <= payload.max_files):
        lines.append(f"only import it: {_some(data['possible'], room, ' ')}")
    elif data["possible"]:
        lines.append(f"[{len(data['possible'])} more only import it]")
    return "\n".join(lines)


def _some(items: Sequence[str], most: int, separator: str) -> str:
    return separator.join(items[:most]) + (f" and {len(items) - most} more" if len(items) > most else "")
