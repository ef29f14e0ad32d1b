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
_PASS_KINDS = ("passed", "started", "packages", "progress", "examples")
_NAMES_OF_FACTORING = ("log", "records", "table", "count", "env", "network")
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
    ]


def rules(state: State | None = None) -> list[Rule]:
    """List the rules, the most specific first. *state* caches the parsed rule files."""

    def rule(name: str, priority: int, apply: Callable[[Draft], None]) -> Rule:
        return Rule(name, partial(_if_enough_is_open, apply), priority=priority, when=scope.is_open_to_rules)

    return [
        Rule("pytest", _pytest, priority=-10, when=scope.may_hold_pytest),
        rule("test", -20, partial(_other_runners, runner_files(state))),
        rule("diagnostic", -30, _diagnostics),
        rule("build", -40, partial(_build, RuleFiles(RULE_FOLDERS / "build", cache=state))),
        rule("deps", -50, RuleFiles(RULE_FOLDERS / "deps", cache=state)),
        rule("findings", -60, _findings),
        rule("trace", -70, _traces),
        Rule("generic", _factor, priority=-90, when=_is_repetitive, aliases=_NAMES_OF_FACTORING),
    ]


def runner_files(state: State | None = None) -> PatternFiles:
    """Give the files that know the lines of test runners other than pytest."""
    return PatternFiles(RULE_FOLDERS / "test", (*_PASS_KINDS, "failed"), cache=state)


def _if_enough_is_open(apply: Callable[[Draft], None], draft: Draft) -> None:
    text = draft.open_text() if draft.hidden or draft.kept else draft.text
    if draft.requested or len(text) >= _SMALLEST_REST_CHARS:
        apply(draft)


# When a format applies unasked


def _is_huge_diff(capture: Capture) -> bool:
    if not capture.room or scope.size(capture) < _HUGE_DIFF_CHARS or not capture.kinds <= {"diff", "other"}:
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


def _is_repetitive(capture: Capture) -> bool:
    return scope.is_data(capture) or scope.is_huge_log(capture)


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


def _pytest(draft: Draft) -> None:
    from capsule_plugins.profiles.runners import pytest

    pytest.apply(draft)


def _other_runners(files: PatternFiles, draft: Draft) -> None:
    found = files.find(draft)
    if kinds := {index: each.kind for index, each in found.items() if each.kind in _PASS_KINDS}:
        from capsule_plugins.profiles.runners import passes

        passes.apply(draft, kinds)
    for index, each in found.items():
        if each.kind == "failed":
            draft.name_failure(index, each.match[1] if each.match.lastindex else "")


def _diagnostics(draft: Draft) -> None:
    from capsule_plugins.profiles.diagnostics import parse

    if diagnostics := parse.read_diagnostics(draft):
        from capsule_plugins.profiles.diagnostics import rule

        rule.apply(draft, diagnostics)


def _build(files: RuleFiles, draft: Draft) -> None:
    if draft.essential:
        from capsule_plugins.profiles import make

        make.keep_folders_of_errors(draft)
    files(draft)


def _findings(draft: Draft) -> None:
    from capsule_plugins.profiles.diagnostics import findings

    findings.apply(draft)


def _traces(draft: Draft) -> None:
    from capsule_plugins.profiles import traces

    traces.apply(draft)


def _factor(draft: Draft) -> None:
    draft.factor(range(len(draft.lines)))
