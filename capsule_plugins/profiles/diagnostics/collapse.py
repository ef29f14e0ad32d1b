"""The rule for compilers and linters: each distinct error stays in place, and the warnings follow as a digest."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence

from capsule_core.rules import Draft, pattern
from capsule_plugins._support.wording import counted
from capsule_plugins.profiles.diagnostics.parse import Diagnostic, explanation
from capsule_plugins.profiles.lines import MOST_NAMES, PLACES_IN_FULL, is_library, listed, places

# Up to this many errors all keep their own line, and this many warnings with no error keep everything.
_FEW_ERRORS = 8
_FEW_WARNINGS = 5
# A kind with more distinct messages than this is a flood, of which the first few are shown.
_FLOOD = 30
_FLOOD_OF_LINT = 12
_FIRST_OF_FLOOD = 3
_BODIES = 15
_NOTES = 3
_FEW_MESSAGES = 6

Notes = Sequence[Diagnostic]
Report = tuple[Diagnostic, Notes]
# A check's code before the message (`E501`, `Style/Alias:`, `[rawtypes]`), and below, after it.
_CODE = pattern(r"(?:\[Correctable\] )?([A-Z]+\d{2,}|\w+/[\w/]+(?=:))|\[([a-z-]+)\] |  . (\w+\([\w-]+\)):")
_LINT_CODE = pattern(r"(?!TS|CS)[A-Z]+\d{3,}\b")
_TRAILING_CODE = pattern(r"(?:\[([\w=+,./-]+)\]|\(([\w-]+)\)| {2}([\w@/-]+))$")
_QUOTED = r"""‘[^’]{0,200}’|`[^`']{0,200}[`']|'[^']{0,200}'|"[^"]{0,200}\""""
_PARTICULARS = pattern(rf"{_QUOTED}|\d+")
_NAMES = pattern(rf"{_QUOTED}|\b[^\W\d_][^\W_]*+(?:[._]\w++)++")


def apply(draft: Draft, diagnostics: Sequence[Diagnostic]) -> None:
    """Collapse repeated errors, and replace the warnings by a digest unless they are few."""
    reports: list[tuple[Diagnostic, list[Diagnostic]]] = []
    for diagnostic in diagnostics:
        if diagnostic.severity != "note":
            reports.append((diagnostic, []))
        elif reports and _follows(draft, (reports[-1][1] or reports[-1][:1])[-1], diagnostic):
            reports[-1][1].append(diagnostic)
    errors = [report for report in reports if report[0].severity == "error"]
    warnings = [report for report in reports if report[0].severity == "warning"]
    _collapse_errors(draft, errors)
    if len(warnings) > _FEW_WARNINGS or (errors and warnings and warnings[0][0].head.start < errors[-1][0].head.start):
        for warning, notes in warnings:
            _hide(draft, warning, notes, "warnings")
        last, notes = reports[-1]
        draft.note([last, *notes][-1].body.stop, _digest(draft.lines, [warning for warning, _ in warnings]))
    else:
        draft.keep(index for warning, _ in warnings for index in warning.lines)
    for diagnostic, _ in reports:
        if diagnostic.heading is not None and diagnostic.head.start not in draft.hidden:
            draft.keep([diagnostic.heading], essential=True)
    for diagnostic, _ in reports:
        if diagnostic.heading is not None:
            draft.hide([diagnostic.heading], draft.hidden.get(diagnostic.head.start, ""))


def _follows(draft: Draft, earlier: Diagnostic, note: Diagnostic) -> bool:
    """Say whether a note belongs to the message before it."""
    # mypy's notes belong to a message only on its own line. A compiler's point elsewhere, and have a column.
    belongs = note.place == earlier.place or not draft.lines[note.head.start].startswith(f"{note.place}: ")
    return belongs and not any(draft.lines[earlier.body.stop : note.prelude.start])


def _hide(draft: Draft, diagnostic: Diagnostic, notes: Notes, label: str) -> None:
    for each in (diagnostic, *notes):
        draft.hide(each.lines, label)


def _collapse_errors(draft: Draft, errors: Sequence[Report]) -> None:
    """Show the first error with each cause, or of a flood the first few, and list the places of the rest."""
    kinds = _by_kind_and_cause(draft.lines, errors)
    few_causes = sum(map(len, kinds)) <= _BODIES
    for rank, causes in enumerate(kinds):
        lint = _is_lint(causes[0][0][0].message)
        flooded = len(causes) > (_FLOOD_OF_LINT if lint else _FLOOD)
        shown = causes[:_FIRST_OF_FLOOD] if flooded else causes
        wordings = Counter(cause[0][0].message for cause in causes)
        for place, cause in enumerate(shown):
            first, notes = cause[0]
            leads_kind = not place and rank < _BODIES and not lint
            # Errors of one wording may differ only in their bodies.
            _show(draft, first, notes, explained=few_causes or leads_kind or wordings[first.message] > 1)
            _collapse_repeats(draft, cause, few=len(errors) <= _FEW_ERRORS)
        if flooded:
            _collapse_flood(draft, shown[-1][0], [report for cause in causes[len(shown) :] for report in cause])


def _by_kind_and_cause(lines: Sequence[str], errors: Sequence[Report]) -> list[list[list[Report]]]:
    kinds: dict[str, dict[tuple[str, ...], list[Report]]] = defaultdict(dict)
    for error, notes in errors:
        if _is_lint(error.message):
            kind, details = _kind_of(error.message), []
        else:
            # A type checker files quite different faults under one code.
            kind, details = _wording_of(error.message), list(filter(None, explanation(lines, error.body)))
        kinds[kind].setdefault((error.message, *details), []).append((error, notes))
    return [list(causes.values()) for causes in kinds.values()]


def _collapse_repeats(draft: Draft, cause: Sequence[Report], *, few: bool) -> None:
    (first, notes), *repeats = cause
    elsewhere = []
    for error, error_notes in repeats:
        if error.place != first.place:
            if few and not is_library(error.path):
                draft.keep(error.head, essential=True)
            elif error.line:
                elsewhere.append(error)
        _hide(draft, error, error_notes, "repeated errors")
    if elsewhere:
        draft.note(_end_of_shown(draft, first, notes), f"same error also at {_places(elsewhere)}")


def _collapse_flood(draft: Draft, last_shown: Report, flood: Sequence[Report]) -> None:
    for error, notes in flood:
        _hide(draft, error, notes, "repeated errors")
    rest = [error for error, _ in flood]
    note = f"{len(rest)} more errors like this{_differences(last_shown[0], rest)}, at {_places(rest)}"
    draft.note(_end_of_shown(draft, *last_shown), note)


def _show(draft: Draft, error: Diagnostic, notes: Notes, *, explained: bool) -> None:
    """Keep an error's own lines and, if it is to be *explained*, its body and notes."""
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
    elif len(error.body) == 1:  # Its marker would cost about as much.
        draft.keep(error.body)
    draft.hide(error.body, "details")
    for note in notes:
        draft.hide(note.lines, "notes")


def _end_of_shown(draft: Draft, error: Diagnostic, notes: Notes) -> int:
    shown = (index for each in (error, *notes) for index in each.lines if index in draft.kept)
    return max(shown, default=error.head.start) + 1


def _places(diagnostics: Sequence[Diagnostic], most: int = MOST_NAMES) -> str:
    return places(((each.path, each.line) for each in diagnostics), most)


def _differences(shown: Diagnostic, rest: Sequence[Diagnostic]) -> str:
    """List the names by which the other messages of a kind differ from the one shown."""
    known = set(_names_in(shown.message))
    names = dict.fromkeys(name for each in rest for name in _names_in(each.message) if name not in known)
    return f" (for {listed(list(names), MOST_NAMES)})" if names else ""


def _digest(lines: Sequence[str], warnings: Sequence[Diagnostic]) -> str:
    """Write the first warnings of each kind as they were printed, and the names and places of the others."""
    kinds: dict[str, list[Diagnostic]] = defaultdict(list)
    # MSBuild prints every warning twice, and a compiler those of a header for each file that includes it.
    distinct = {(each.place, *lines[each.head.start : each.head.stop]): each for each in warnings}
    for warning in distinct.values():
        kinds[_kind_of(warning.message)].append(warning)
    rows = [f"{counted(len(distinct), 'warning')} from above:"]
    for alike in kinds.values():
        shown = _first_of_each(alike, str)
        if len(shown) > _FEW_MESSAGES:
            samples = {*_first_of_each(alike, _wording_of)[:_FEW_MESSAGES], *shown[:_FIRST_OF_FLOOD]}
            shown = [each for each in shown if each in samples]
        for each in shown:
            head = "\n".join(lines[each.head.start : each.head.stop])
            rows.append(head if each.heading is None else f"{each.path} {'  '.join(re.split(' {2,}', head.strip()))}")
        if rest := [each for each in alike if each not in shown]:
            rows.append(f"  and {len(rest)} more{_differences(shown[-1], rest)} at {_places(rest, PLACES_IN_FULL)}")
    return "\n".join(rows)


def _first_of_each(warnings: Sequence[Diagnostic], key: Callable[[str], str]) -> list[Diagnostic]:
    firsts: dict[str, Diagnostic] = {}
    for warning in warnings:
        firsts.setdefault(key(warning.message), warning)
    return list(firsts.values())


def _kind_of(message: str) -> str:
    """Give a message's code, or else its wording without names and numbers."""
    if message.startswith("SC"):  # ShellCheck gives all its findings on a line at once.
        return " ".join(re.findall(r"SC\d+", message))
    code = _CODE.match(message) or _TRAILING_CODE.search(message[-70:])
    return code[code.lastindex or 0] if code else _wording_of(message)


def _wording_of(message: str) -> str:
    return _PARTICULARS.sub("…", message[:300])


def _is_lint(message: str) -> bool:
    """Say whether a message starts with a linter's code. Such a message says all that its body would."""
    return _LINT_CODE.match(message) is not None


def _names_in(message: str) -> list[str]:
    return _NAMES.findall(_TRAILING_CODE.sub("", message[:600]))
