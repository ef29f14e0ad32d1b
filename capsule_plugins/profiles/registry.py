"""List the built-in profiles and rules, in the order in which they run.

A profile reads the whole output as one format, such as a diff or JSON. A rule works on the lines that those before
it left open. Each module is imported only when an output gets that far, which keeps a cold hook quick.
"""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from capsule_core import Profile
from capsule_core.rules import PatternFiles, Rule, RuleFiles, is_program_output
from capsule_plugins.profiles import scope

if TYPE_CHECKING:
    from collections.abc import Callable

    from capsule_core import Capture, Selection
    from capsule_core.plugin import State
    from capsule_core.rules import Draft

    Select = Callable[[Capture], Selection | None]

RULE_FOLDERS = Path(__file__).with_name("rules")
_PASS_KINDS = ("passed", "started", "packages", "progress", "examples", "rspec_total")
_TITLE_KINDS = ("indented_failure", "flat_failure", "numbered_failure")
_SMALLEST_REST_CHARS = 300
_HUGE_SEARCH_CHARS = 8_000
_HUGE_DIFF_CHARS = 120_000


def profiles() -> list[Profile]:
    """List the formats. Each has a test for when it applies unasked."""

    def profile(name: str, priority: int, when: Callable[[Capture], bool], select: Select) -> Profile:
        return Profile(name, lambda capture: select(capture) if when(capture) else None, priority, select, final=True)

    return [
        profile("diff", 90, _is_huge_diff, _diff)._replace(on_request=_diff_or_signal_lines),
        profile("git-log", 85, partial(_runs_git, {"log"}), _git_log),
        profile("git", 80, partial(_runs_git, {"blame", "status", "commit"}), _git_status),
        profile("json", 75, _looks_like_json, _json),
        profile("grep", 72, _is_huge_search, _search),
        profile("listing", 71, _looks_like_listing, _listing),
        profile("table", 70, _looks_like_table, _table),
    ]


def rules(state: State | None = None) -> list[Rule]:
    """List the rules, the most specific first. *state* caches the parsed rule files."""

    def rule(name: str, priority: int, apply: Callable[[Draft], None], fewest_lines: int = 1, *aliases: str) -> Rule:
        apply = partial(_if_enough_is_open, apply, fewest_lines)
        return Rule(name, apply, priority=priority, when=scope.is_open_to_rules, aliases=aliases)

    return [
        Rule("pytest", _pytest, priority=-10, when=scope.may_hold_pytest),
        rule("test", -20, partial(_other_runners, runner_files(state))),
        rule("diagnostic", -30, _diagnostics),
        rule("build", -40, partial(_build, RuleFiles(RULE_FOLDERS / "build", cache=state))),
        rule("deps", -50, RuleFiles(RULE_FOLDERS / "deps", cache=state)),
        rule("records", -60, _records, 20),
        rule("trace", -70, _traces),
        rule("log", -80, _log, 30),
        rule("generic", -90, _generic, 15, "count", "env", "network"),
    ]


def runner_files(state: State | None = None) -> PatternFiles:
    """Give the files that know the lines of test runners other than pytest."""
    return PatternFiles(RULE_FOLDERS / "test", (*_PASS_KINDS, *_TITLE_KINDS), cache=state)


def _if_enough_is_open(apply: Callable[[Draft], None], fewest_lines: int, draft: Draft) -> None:
    text = draft.open_text() if draft.hidden or draft.kept else draft.text
    if draft.requested or (len(text) >= _SMALLEST_REST_CHARS and text.count("\n") >= fewest_lines):
        apply(draft)


# When a format applies unasked


def _is_huge_diff(capture: Capture) -> bool:
    if scope.size(capture) < _HUGE_DIFF_CHARS or not capture.kinds <= {"diff", "other"}:
        return False
    return any(line.startswith(("diff --git ", "+++ ")) for line in capture.lines)


def _runs_git(subcommands: set[str], capture: Capture) -> bool:
    return any(each.program == "git" and not subcommands.isdisjoint(each.args[:5]) for each in capture.invocations)


def _looks_like_json(capture: Capture) -> bool:
    if not any(line.lstrip().startswith(("{", "[")) for line in capture.lines[:8]):
        return False
    asked_as_json = any("--json" in each.args for each in capture.invocations)
    return asked_as_json or scope.is_data(capture) or scope.is_huge_log(capture)


def _is_huge_search(capture: Capture) -> bool:
    return capture.kinds == {"search"} and scope.size(capture) >= _HUGE_SEARCH_CHARS


def _looks_like_listing(capture: Capture) -> bool:
    is_tree = any("├─" in line for line in capture.lines[:30]) and is_program_output(capture)
    return (capture.kinds == {"list"} or is_tree) and scope.size(capture) >= scope.SMALLEST_CHARS


def _looks_like_table(capture: Capture) -> bool:
    """Say whether one of the first lines is divided like a line in the middle."""
    lines = capture.lines
    if len(lines) < 20:
        return False
    pairs = [(top.strip(), row.strip()) for top in lines[:3] for row in lines[len(lines) // 2 :][:3]]
    alike = any(
        ("  " in top and "  " in row) or any(top.count(mark) == row.count(mark) > 1 for mark in "\t|,;")
        for top, row in pairs
    )
    return alike and scope.is_data(capture)


# Imports on demand


def _diff(capture: Capture) -> Selection | None:
    from capsule_plugins.profiles.git import diff

    return diff.select(capture)


def _diff_or_signal_lines(capture: Capture) -> Selection:
    from capsule_plugins.profiles.git import diff

    return diff.select(capture) or diff.signal_lines(capture)


def _git_log(capture: Capture) -> Selection | None:
    from capsule_plugins.profiles.git import log

    return log.select(capture)


def _git_status(capture: Capture) -> Selection | None:
    from capsule_plugins.profiles.git import status

    return status.select(capture)


def _json(capture: Capture) -> Selection | None:
    from capsule_plugins.profiles.data import json_document

    return json_document.select(capture)


def _search(capture: Capture) -> Selection | None:
    from capsule_plugins.profiles import search

    return search.select(capture)


def _listing(capture: Capture) -> Selection | None:
    from capsule_plugins.profiles import listing

    return listing.select(capture)


def _table(capture: Capture) -> Selection | None:
    from capsule_plugins.profiles.data import tables

    return tables.select(capture)


def _pytest(draft: Draft) -> None:
    from capsule_plugins.profiles.runners import pytest

    pytest.apply(draft)


def _other_runners(files: PatternFiles, draft: Draft) -> None:
    found = files.find(draft)
    if kinds := {index: each.kind for index, each in found.items() if each.kind in _PASS_KINDS}:
        from capsule_plugins.profiles.runners import passes

        passes.apply(draft, kinds)
    if titles := {index: each for index, each in found.items() if each.kind in _TITLE_KINDS and draft.is_open(index)}:
        from capsule_plugins.profiles.runners import failures

        failures.apply(draft, titles)


def _diagnostics(draft: Draft) -> None:
    from capsule_plugins.profiles.diagnostics import parse

    if diagnostics := parse.read_diagnostics(draft):
        from capsule_plugins.profiles.diagnostics import collapse

        collapse.apply(draft, diagnostics)


def _build(files: RuleFiles, draft: Draft) -> None:
    if draft.essential:
        from capsule_plugins.profiles import make

        make.keep_folders_of_errors(draft)
    files(draft)


def _records(draft: Draft) -> None:
    from capsule_plugins.profiles.logs import records

    records.apply(draft)


def _traces(draft: Draft) -> None:
    from capsule_plugins.profiles import traces

    traces.apply(draft)


def _log(draft: Draft) -> None:
    from capsule_plugins.profiles.logs import entries

    entries.apply(draft)


def _generic(draft: Draft) -> None:
    from capsule_plugins.profiles.logs import generic

    generic.apply(draft)
