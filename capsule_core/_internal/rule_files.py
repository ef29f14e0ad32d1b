"""Rules that are data: a folder with one TOML file for each program, and a sample of its output beside it."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any

from capsule_core._internal.error_words import reports_problem
from capsule_core._internal.errors import SettingsError
from capsule_core._internal.lazy_pattern import pattern

if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence
    from pathlib import Path

    from capsule_core.rules import Draft

# A line that matches patterns of several kinds is of the first.
_KINDS = ("noise", "products", "steps", "results")
_LISTS = (*_KINDS, "programs", "unless_args")
# Fewer matches than this may be chance.
_FEWEST_LINES = 4
_FEW_RESULTS = 25
_MOST_RESULTS = 200
_NAME = pattern(r"[\w.+-]+")
_REGEX_TOKEN = pattern(r"(?s)\\(?:N\{[^}]*\}|[xuU]\w*|\d+|.)|\[\^?\]?(?:\\.|[^\]])*\]|\{[\d,]*\}|\(\?[a-z#-]|.")

RuleFile = dict[str, Any]
"""A file's keys, all present and checked. Each pattern is paired with its cue: text that every match holds."""


class RuleFiles:
    """The `*.toml` files of a folder, to be given to a `Rule` as its *apply*. They are read on first use."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._files: list[RuleFile] | None = None

    def __call__(self, draft: Draft) -> None:
        """Omit the open lines that the files match, except those that say how the command ended."""
        if self._files is None:
            self._files = [_read(path) for path in self._paths()]
        found = _find([file for file in self._files if _suits_command(file, draft)], draft)
        if len(found) < _FEWEST_LINES and not draft.hidden:
            return
        kinds = {index: found[index][0] for index in sorted(found)}
        draft.keep(_wanted_results(draft, [index for index, kind in kinds.items() if kind == "results"]))
        endings = set(_failed_steps(draft, kinds) if draft.capture.failed else _last_product(kinds))
        for index in kinds.keys() - endings:
            draft.hide([index], found[index][1])

    def check(self) -> list[str]:
        """List what is wrong: a bad file, a missing sample, or a pattern that matches no line of its sample."""
        problems = []
        try:
            for path in self._paths():
                file, sample = _read(path), path.with_suffix(".txt")
                if not sample.is_file():
                    problems.append(f"{path} has no sample. Save some of the program's output as {sample.name}.")
                    continue
                lines = sample.read_text(encoding="utf-8-sig", errors="replace").splitlines()
                problems += [
                    f"In {path}, the pattern '{source}' matches no whole line of {sample.name}."
                    for kind in _KINDS
                    for source, cue in file[kind]
                    if not any(cue in line and re.fullmatch(source, line) for line in lines)
                ]
        except SettingsError as error:
            problems.append(str(error))
        return problems

    def _paths(self) -> list[Path]:
        names = sorted(self.folder.iterdir()) if self.folder.is_dir() else []
        if paths := [path for path in names if path.suffix.lower() == ".toml"]:
            return paths
        raise SettingsError(f"There is no rule file (*.toml) in {self.folder}. Is the folder part of the package?")


def _read(path: Path) -> RuleFile:
    """Parse and check one file."""
    import tomllib

    try:
        file = {key.lower(): value for key, value in tomllib.loads(path.read_text(encoding="utf-8-sig")).items()}
    except ValueError as error:
        raise SettingsError(f"{path} is not TOML in UTF-8: {error}.") from None
    if unknown := file.keys() - {"label", *_LISTS}:
        raise SettingsError(f"{path} has the unknown key {min(unknown)}. The keys are label, {', '.join(_LISTS)}.")
    if not isinstance(file.get("label"), str):
        raise SettingsError(f'{path} needs a label that says what the lines are, such as label = "build steps".')
    for key in _LISTS:
        items = file.setdefault(key, [])
        if not isinstance(items, list) or not all(isinstance(item, str) for item in items):
            raise SettingsError(f"In {path}, {key} must be a list of strings, such as {key} = ['…'].")
    for kind in _KINDS:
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


def _find(files: Sequence[RuleFile], draft: Draft) -> dict[int, tuple[str, str]]:
    """Give the kind and the label of each open line that matches."""
    lines = list(draft.open_lines())
    found: dict[int, tuple[str, str]] = {}
    for kind in _KINDS:
        for file in files:
            for source, cue in file[kind]:
                if cue in draft.text and (cued := [(index, line) for index, line in lines if cue in line]):
                    matches = re.compile(source).fullmatch
                    found = {index: (kind, file["label"]) for index, line in cued if matches(line)} | found
    return found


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
