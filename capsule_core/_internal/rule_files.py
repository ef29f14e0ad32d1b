"""Rules that are data: a folder with one TOML file for each program, and a sample of its output beside it."""

from __future__ import annotations

import contextlib
import hashlib
import itertools
import json
import os
import re
from typing import TYPE_CHECKING, Any

from capsule_core._internal.error_words import reports_problem
from capsule_core._internal.errors import SettingsError
from capsule_core._internal.patterns import pattern
from capsule_core._internal.text import terminal_lines

if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence
    from pathlib import Path

    from capsule_core._internal.state import State
    from capsule_core.rules import Draft

_CACHE_VERSION = 1
_CONDITIONS = ("programs", "unless_args")
# Fewer matches than this may be chance.
_FEWEST_LINES = 4
_FEW_RESULTS = 25
_MOST_RESULTS = 200
_NAME = pattern(r"[\w.+-]+")
_REGEX_TOKEN = pattern(r"(?s)\\(?:N\{[^}]*\}|[xuU]\w*|\d+|.)|\[\^?\]?(?:\\.|[^\]])*\]|\{[\d,]*\}|\(\?[a-z#-]|.")

RuleFile = dict[str, Any]
"""A file's keys, all present and checked. Each pattern is paired with its cue: text that every match holds."""


class Found:
    """What a pattern made of a line: its *kind*, its file's *label*, and the *match*."""

    def __init__(self, kind: str, label: str, match: re.Match[str]) -> None:
        self.kind, self.label, self.match = kind, label, match


class PatternFiles:
    """A folder of `*.toml` files that sort lines into *kinds*: each kind is a key with a list of patterns.

    A line that matches several kinds is of the first. The files are read on first use.
    With `engine.state` as *cache*, they are parsed only when one has changed, rather than by every cold hook.
    """

    def __init__(self, folder: Path, kinds: Sequence[str], *, cache: State | None = None) -> None:
        self.folder, self._kinds, self._cache = folder, kinds, cache
        self._files: list[RuleFile] | None = None

    def find(self, draft: Draft) -> dict[int, Found]:
        """Give the open lines that a pattern matches whole, by index and in order."""
        if self._files is None:
            self._files = self._load()
        files = [file for file in self._files if _suits_command(file, draft)]
        lines, text = list(draft.open_lines()), draft.open_text()
        found: dict[int, Found] = {}
        for kind, file in itertools.product(self._kinds, files):
            for source, cue in file[kind]:
                if cue in text:
                    fullmatch = re.compile(source).fullmatch
                    for index, line in lines:
                        if cue in line and index not in found and (match := fullmatch(line)):
                            found[index] = Found(kind, file["label"], match)
        return dict(sorted(found.items()))

    def check(self) -> list[str]:
        """List what is wrong: a bad file, a missing sample, or a pattern that matches no line of its sample."""
        try:
            return [problem for entry in self._entries() for problem in self._check(self.folder / entry.name)]
        except SettingsError as error:
            return [str(error)]

    def _check(self, path: Path) -> list[str]:
        file, sample = _read(path, self._kinds), path.with_suffix(".txt")
        if not sample.is_file():
            return [f"{path} has no sample. Save some of the program's output as {sample.name}."]
        lines = terminal_lines(sample.read_text(encoding="utf-8-sig", errors="replace"))
        return [
            f"In {path}, the pattern '{source}' matches no whole line of {sample.name}."
            for kind in self._kinds
            for source, cue in file[kind]
            if not any(cue in line and re.fullmatch(source, line) for line in lines)
        ]

    def _load(self) -> list[RuleFile]:
        """Give the files from the cache, or else parse them and cache them."""
        stamps = [[entry.name, entry.stat().st_mtime_ns, entry.stat().st_size] for entry in self._entries()]
        key = {"version": _CACHE_VERSION, "folder": str(self.folder), "kinds": list(self._kinds), "stamps": stamps}
        name = f"rules-{hashlib.sha256(bytes(self.folder)).hexdigest()[:8]}.json"
        if self._cache:
            with contextlib.suppress(OSError, ValueError, TypeError):
                cached_key, cached = json.loads(self._cache.read(name) or b"")
                if cached_key == key:
                    return list(cached)
        files = [_read(self.folder / entry.name, self._kinds) for entry in self._entries()]
        if self._cache:
            # A sandbox may not be allowed to write.
            with contextlib.suppress(OSError):
                self._cache.write(name, json.dumps([key, files]).encode(), transient=True)
        return files

    def _entries(self) -> list[os.DirEntry[str]]:
        entries = os.scandir(self.folder) if self.folder.is_dir() else ()
        if files := [entry for entry in entries if entry.name.lower().endswith(".toml")]:
            return sorted(files, key=lambda entry: entry.name)
        raise SettingsError(f"There is no rule file (*.toml) in {self.folder}. Is the folder part of the package?")


class RuleFiles(PatternFiles):
    """A folder of files that say which lines to omit. Give it to a `Rule` as its *apply*."""

    def __init__(self, folder: Path, *, cache: State | None = None) -> None:
        super().__init__(folder, ("noise", "products", "steps", "results"), cache=cache)

    def __call__(self, draft: Draft) -> None:
        """Omit the open lines that the files match, except those that say how the command ended."""
        found = self.find(draft)
        if len(found) < _FEWEST_LINES and not draft.hidden:
            return
        kinds = {index: each.kind for index, each in found.items()}
        draft.keep(_wanted_results(draft, [index for index, kind in kinds.items() if kind == "results"]))
        endings = set(_failed_steps(draft, kinds) if draft.capture.failed else _last_product(kinds))
        for index, each in found.items():
            if index not in endings:
                draft.hide([index], each.label)


def _read(path: Path, kinds: Sequence[str]) -> RuleFile:
    """Parse and check one file."""
    import tomllib

    try:
        file = {key.lower(): value for key, value in tomllib.loads(path.read_text(encoding="utf-8-sig")).items()}
    except ValueError as error:
        raise SettingsError(f"{path} is not TOML in UTF-8: {error}.") from None
    lists = (*kinds, *_CONDITIONS)
    if unknown := file.keys() - {"label", *lists}:
        raise SettingsError(f"{path} has the unknown key {min(unknown)}. The keys are label, {', '.join(lists)}.")
    if not isinstance(file.setdefault("label", f"{path.stem} steps"), str):
        raise SettingsError(f'In {path}, label must be a string, such as label = "build steps".')
    for key in lists:
        items = file.setdefault(key, [])
        if not isinstance(items, list) or not all(isinstance(item, str) for item in items):
            raise SettingsError(f"In {path}, {key} must be a list of strings, such as {key} = ['…'].")
    for kind in kinds:
        for source in file[kind]:
            try:
                re.compile(source)
            except re.error as error:
                raise SettingsError(f"In {path}, the pattern '{source}' is invalid: {error}.") from None
        file[kind] = [(source, cue_of(source)) for source in file[kind]]
    return file


def cue_of(regex: str) -> str:
    """Give the longest text outside all groups that every match of *regex* holds. It may be empty.

    A pattern is only compiled for an output that holds its cue.
    """
    runs = [""]
    depth = 0
    for token in _REGEX_TOKEN.findall(regex):
        # Flags and comments change what the other characters mean.
        if token.startswith("(?") or (token == "|" and not depth):
            return ""
        depth += (token == "(") - (token == ")")
        is_plain = len(token) == 1 and token not in "()^$.*+?"
        is_escaped = len(token) == 2 and token[0] == "\\" and not token[1].isalnum()
        if not depth and (is_plain or is_escaped):
            runs[-1] += token[-1]
            continue
        if token[0] in "*?{":
            runs[-1] = runs[-1][:-1]
        runs.append("")
    return max(runs, key=len)


def _suits_command(file: RuleFile, draft: Draft) -> bool:
    capture = draft.capture
    if file["programs"] and capture.programs.isdisjoint(file["programs"]) and not draft.requested:
        return False
    return not any(
        word in file["unless_args"] for each in capture.invocations for word in (*each.args, *each.variables)
    )


def _failed_steps(draft: Draft, kinds: dict[int, str]) -> Iterator[int]:
    """Give the steps that a problem follows, and the one that never ended."""
    for index, kind in kinds.items():
        after = index + 1
        if kind == "noise" or after in kinds or after in draft.hidden:
            continue
        if after == len(draft.lines) or reports_problem(draft.lines[after]):
            yield index


def _last_product(kinds: dict[int, str]) -> list[int]:
    """Give the last step, if it names what was built."""
    return [index for index in list(kinds)[-1:] if kinds[index] == "products"]


def _wanted_results(draft: Draft, results: list[int]) -> list[int]:
    """Of many results, give those that the command names. If it names none, any of them may be the point."""
    if len(results) <= _FEW_RESULTS:
        return results
    asked = set(_NAME.findall(draft.capture.command.lower())) - {"install", "-", "in", "up", "go"}
    named = [index for index in results if asked & set(_NAME.findall(draft.lines[index].lower()))]
    return named or results[:_MOST_RESULTS]
