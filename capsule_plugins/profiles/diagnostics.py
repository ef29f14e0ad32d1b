"""Compilers and linters: each distinct error stays where it is, and the warnings follow as a digest."""

from collections import defaultdict
from collections.abc import Sequence

from capsule_plugins.profiles.diagnostic_formats import (
    Diagnostic,
    explanation,
    is_lint,
    kind_of,
    particulars,
    read_diagnostics,
)
from capsule_plugins.profiles.draft import Draft, counted, listed
from capsule_plugins.profiles.frames import is_library

# Up to this many errors all keep their own line, and this many warnings with no error keep everything.
_FEW_ERRORS = 8
_FEW_WARNINGS = 5
# A rule with more distinct messages than this is a flood, of which the first few are shown.
_FLOOD = 12
_FIRST_OF_FLOOD = 3
_BODIES = 15
_NOTES = 3
_PLACES_IN_FULL = 12
_MOST_PLACES = 40

Notes = Sequence[Diagnostic]


def fold(draft: Draft) -> bool:
    reports: list[tuple[Diagnostic, list[Diagnostic]]] = []
    for diagnostic in read_diagnostics(draft):
        if diagnostic.severity != "note":
            reports.append((diagnostic, []))
        elif reports and _follows(draft, (reports[-1][1] or reports[-1][:1])[-1], diagnostic):
            reports[-1][1].append(diagnostic)
    errors = [report for report in reports if report[0].severity == "error"]
    warnings = [report for report in reports if report[0].severity == "warning"]
    _fold_errors(draft, errors)
    if len(warnings) > _FEW_WARNINGS or (errors and warnings and warnings[0][0].head.start < errors[-1][0].head.start):
        for warning, notes in warnings:
            _hide(draft, warning, notes, "warnings")
        last, notes = reports[-1]
        digest = _digest([warning for warning, _ in warnings], brief=bool(errors))
        draft.note([last, *notes][-1].body.stop, digest)
    else:
        draft.keep(index for warning, _ in warnings for index in warning.lines)
    for diagnostic, _ in reports:
        if diagnostic.heading is not None and diagnostic.head.start not in draft.hidden:
            draft.keep([diagnostic.heading], essential=True)
    for diagnostic, _ in reports:
        if diagnostic.heading is not None:
            draft.hide([diagnostic.heading], draft.hidden.get(diagnostic.head.start, ""))
    return bool(reports)


def _follows(draft: Draft, earlier: Diagnostic, note: Diagnostic) -> bool:
    return not any(draft.lines[earlier.body.stop : note.prelude.start])


def _hide(draft: Draft, diagnostic: Diagnostic, notes: Notes, label: str) -> None:
    for each in (diagnostic, *notes):
        draft.hide(each.lines, label)


def _fold_errors(draft: Draft, errors: Sequence[tuple[Diagnostic, Notes]]) -> None:
    lines = draft.lines
    kinds: dict[str, dict[tuple[str, ...], list[tuple[Diagnostic, Notes]]]] = defaultdict(dict)
    for error, notes in errors:
        details = () if is_lint(error.message) else filter(None, explanation(lines, error.body))
        cause = (error.message, *details)
        kinds[kind_of(error.message)].setdefault(cause, []).append((error, notes))
    distinct = sum(map(len, kinds.values()))
    for rank, causes in enumerate(kinds.values()):
        groups = list(causes.values())
        flood = groups[_FIRST_OF_FLOOD:] if len(groups) > _FLOOD else []
        for place, ((first, notes), *repeats) in enumerate(groups[: len(groups) - len(flood)]):
            explained = distinct <= _BODIES or (not place and rank < _BODIES and not is_lint(first.message))
            # Errors of one wording may differ only in their bodies.
            explained |= sum(group[0][0].message == first.message for group in groups[:_FLOOD]) > 1
            _show(draft, first, notes, explained=explained)
            again = []
            for error, error_notes in repeats:
                if len(errors) <= _FEW_ERRORS and error.place != first.place and not is_library(error.path):
                    draft.keep(error.head, essential=True)
                else:
                    again.append(error)
                _hide(draft, error, error_notes, "repeated errors")
            if again := [error for error in again if error.place != first.place and error.line]:
                draft.note(_end_of_shown(draft, first, notes), f"same error also at {_places(again)}")
        if flood:
            rest = [error for group in flood for error, _ in group]
            for error, notes in (report for group in flood for report in group):
                _hide(draft, error, notes, "repeated errors")
            last, notes = groups[_FIRST_OF_FLOOD - 1][0]
            note = f"{len(rest)} more errors like this{_differences(last, rest)}, at {_places(rest)}"
            draft.note(_end_of_shown(draft, last, notes), note)


def _show(draft: Draft, error: Diagnostic, notes: Notes, *, explained: bool) -> None:
    lines = draft.lines
    draft.keep(error.head, essential=True)
    # Of an include or instantiation chain, only the steps in the project's own files say where to look.
    draft.keep(index for index in error.prelude if not is_library(lines[index][:200]))
    draft.hide(error.prelude, "library headers")
    if explained:
        draft.keep(error.body)
        own = [note for note in notes if len(notes) <= _NOTES or not is_library(note.path)]
        for note in own[: 2 * _NOTES] or notes[:2]:
            draft.keep(note.head if is_library(note.path) else range(note.head.start, note.body.stop))
    draft.hide(error.body, "details")
    for note in notes:
        draft.hide(note.lines, "notes")


def _end_of_shown(draft: Draft, error: Diagnostic, notes: Notes) -> int:
    shown = (index for each in (error, *notes) for index in each.lines if index in draft.kept)
    return max(shown, default=error.head.start) + 1


def _places(diagnostics: Sequence[Diagnostic], most: int = _MOST_PLACES) -> str:
    places = list(dict.fromkeys((each.path, each.line) for each in diagnostics))
    if len(places) <= _PLACES_IN_FULL:
        return listed([f"{path}:{line}" for path, line in places], most)
    files: dict[str, list[str]] = defaultdict(list)
    for path, line in places[:most]:
        files[path].append(line)
    rest = f", and {len(places) - most} more" if len(places) > most else ""
    return ", ".join(f"{path}:{','.join(numbers)}" for path, numbers in files.items()) + rest


def _differences(shown: Diagnostic, rest: Sequence[Diagnostic]) -> str:
    """The names by which the messages of one rule differ."""
    known = set(particulars(shown.message))
    names = dict.fromkeys(
        name for each in rest for name in particulars(each.message) if name not in known and not name.isdigit()
    )
    return f" (for {listed(list(names), _MOST_PLACES)})" if names else ""


def _digest(warnings: Sequence[Diagnostic], *, brief: bool) -> str:
    """The first warnings of each rule with their places, and a count of the others."""
    kinds: dict[str, list[Diagnostic]] = defaultdict(list)
    for warning in warnings:
        kinds[kind_of(warning.message)].append(warning)
    rows = [f"{counted(len(warnings), 'warning')} from above:"]
    for alike in kinds.values():
        firsts = list({each.message: each for each in reversed(alike)}.values())
        firsts.sort(key=lambda each: each.head.start)
        shown = firsts if len(firsts) <= (2 if brief else 6) else firsts[: 1 if brief else _FIRST_OF_FLOOD]
        rows += [f"{each.place}: {each.message.removeprefix('warning: ')}" for each in shown]
        rest = [each for each in alike if each not in shown]
        if rest and brief:
            rows[-1] += f" (and {len(rest)} more)"
        elif rest:
            rows.append(f"  and {len(rest)} more{_differences(shown[-1], rest)} at {_places(rest, _PLACES_IN_FULL)}")
    return "\n".join(rows)
