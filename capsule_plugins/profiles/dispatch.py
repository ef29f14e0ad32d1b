"""Decides which families look at an output. A family's module is imported only once one of its cues is seen.

There are two sorts of family. A *format* (a diff, JSON, a table) is the whole output, and has `select(capture)`.
A *fold* (tests, a build, a log) can share an output with others, and has `fold(draft)`. The first fold that
recognises something names the profile, and those after it work on the lines that it left open.
"""

from __future__ import annotations

import importlib
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from capsule_core import Profile
from capsule_plugins.profiles.foldable import SEARCHERS, SMALLEST_CHARS, is_data, is_huge_log, is_program_output, size

if TYPE_CHECKING:
    from types import ModuleType

    from capsule_core import Capture, Selection

_SMALLEST_REST_CHARS = 300
_HUGE_SEARCH_CHARS = 8_000
_HUGE_DIFF_CHARS = 120_000
_GIT_COMMANDS = ("blame", "status", "commit")


class _Fold(NamedTuple):
    name: str
    module: str
    cues: str
    """If the fold has anything to do, the output holds one of these strings, which `|` separates."""
    fewest_lines: int = 1

    def is_cued(self, text: str) -> bool:
        return text.count("\n") >= self.fewest_lines and any(cue in text for cue in self.cues.split("|"))


_FOLDS = (
    _Fold("pytest", "pytest_report", "%]\n|\nE  |test session starts|warnings summary"),
    _Fold("test", "runners", "ok\n|ok |OK|PASS|assed|\t.: |FAIL|ERROR: |ailure|failing|✓|✔|√|●|.........."),
    _Fold("diagnostic", "diagnostics", "error|arning|ERROR|WARNING|.py:|.go:|.rb:|.kt:| SC|--> |,-[|╭─[|✖|⚠|━\n|"
          "undefined r"),
    _Fold("build", "builds", "\n-- |%] |] Build|] Compil|[INFO]| directory| -c |\nchecking | v0.| v1.|> Task |"
          "copying |  CC |[built]| DONE "),
    _Fold("deps", "installers", "ownload|Collecting |satisfied|npm |Unpacking |Fetching |Get:|% (|.whl|Pull |Using |"
          "Locking |\nConf "),
    _Fold("records", "records", "", 20),
    _Fold("trace", "traces", 'File "|  at |\tat |goroutine |:in |#1 |(node:'),
    _Fold("log", "logs", ":0|:1|:2|:3|:4|:5|INFO|DEBUG|TRACE|WARN|ERROR|NOTICE|FINE", 30),
    _Fold("generic", "generic", "", 15),
)  # fmt: skip
# Names that have no rules of their own, but that callers may ask for.
_ALIASES = ("count", "env", "network")


def profiles() -> list[Profile]:
    formats = [
        Profile("diff", _huge_diff, 90, _diff_on_request),
        Profile("git-log", partial(_git, "git_log", ("log",)), 85, partial(_format_on_request, "git_log")),
        Profile("git", partial(_git, "git", _GIT_COMMANDS), 80, partial(_format_on_request, "git")),
        Profile("json", _json, 75, partial(_format_on_request, "json_data")),
        Profile("grep", _huge_search, 72, partial(_format_on_request, "search")),
        Profile("listing", _listing, 71, partial(_format_on_request, "listing")),
        Profile("table", _table, 70, partial(_format_on_request, "tables")),
    ]
    folds = [
        Profile(fold.name, partial(_fold_from, place), -10 * (place + 1), _fold_on_request)
        for place, fold in enumerate(_FOLDS)
    ]
    return [
        *(each._replace(final=True) for each in (*formats, *folds)),
        *(Profile(name, _unasked, -100, _fold_on_request) for name in _ALIASES),
    ]


def _load(module: str) -> ModuleType:
    return importlib.import_module(f"{__package__}.{module}")


def _select(module: str, capture: Capture) -> Selection | None:
    selection: Selection | None = _load(module).select(capture)
    return selection


def _huge_diff(capture: Capture) -> Selection | None:
    if size(capture) < _HUGE_DIFF_CHARS or not capture.kinds <= {"diff", "other"}:
        return None
    has_files = any(line.startswith(("diff --git ", "+++ ")) for line in capture.lines)
    return _select("diffs", capture) if has_files else None


def _git(module: str, subcommands: tuple[str, ...], capture: Capture) -> Selection | None:
    asked = any(
        each.program == "git" and any(arg in subcommands for arg in each.args[:5]) for each in capture.invocations
    )
    return _select(module, capture) if asked else None


def _json(capture: Capture) -> Selection | None:
    if not any(line.lstrip("\ufeff \t").startswith(("{", "[")) for line in capture.lines[:8]):
        return None
    asked_as_json = any("--json" in each.args for each in capture.invocations)
    readable = asked_as_json or is_data(capture) or is_huge_log(capture)
    return _select("json_data", capture) if readable else None


def _huge_search(capture: Capture) -> Selection | None:
    return _select("search", capture) if capture.kinds == {"search"} and size(capture) >= _HUGE_SEARCH_CHARS else None


def _listing(capture: Capture) -> Selection | None:
    if size(capture) < SMALLEST_CHARS:
        return None
    is_tree = any("├─" in line for line in capture.lines[:30]) and is_program_output(capture)
    return _select("listing", capture) if capture.kinds == {"list"} or is_tree else None


def _table(capture: Capture) -> Selection | None:
    lines = capture.lines
    if len(lines) < 20:
        return None
    pairs = [(top.strip(), row.strip()) for top in lines[:3] for row in lines[len(lines) // 2 :][:3]]
    alike = any(
        ("  " in top and "  " in row) or any(top.count(mark) == row.count(mark) > 1 for mark in "\t|,;")
        for top, row in pairs
    )
    return _select("tables", capture) if alike and is_data(capture) else None


def _fold_from(place: int, capture: Capture) -> Selection | None:
    if size(capture) < SMALLEST_CHARS:
        return None
    if is_program_output(capture) or is_huge_log(capture):
        folds = _FOLDS[place:]
    elif place == 0 and "pytest" in capture.programs and not capture.programs & SEARCHERS:
        # In a chain such as `git diff && pytest`, only pytest's report has ends clear enough to tell it apart.
        folds = _FOLDS[:1]
    else:
        return None
    text = "\n".join(capture.lines) + "\n"
    if not folds[0].is_cued(text):
        return None
    draft = _load("draft").Draft(capture, text)
    if not _load(folds[0].module).fold(draft):
        return None
    text = draft.open_text()
    for fold in folds[1:]:
        if len(text) >= _SMALLEST_REST_CHARS and fold.is_cued(text) and _load(fold.module).fold(draft):
            text = draft.open_text()
    selection: Selection = draft.selection()
    return selection


def _fold_on_request(capture: Capture) -> Selection:
    """Whichever fold is named, all of them run: one output can hold several families."""
    draft = _load("draft").Draft(capture, "\n".join(capture.lines) + "\n")
    for fold in _FOLDS:
        _load(fold.module).fold(draft)
    selection: Selection = draft.selection()
    return selection


def _format_on_request(module: str, capture: Capture) -> Selection:
    return _select(module, capture) or _fold_on_request(capture)


def _diff_on_request(capture: Capture) -> Selection:
    selection: Selection = _select("diffs", capture) or _load("diffs").signal_lines(capture)
    return selection


def _unasked(capture: Capture) -> None:
    return None
