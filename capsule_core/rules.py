"""Rules omit the noise in a program's output. All rules, from every plugin, work on one `Draft`.

A plugin lists its rules in the hook `capsule_rules`. See docs/extending/rules.md.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from capsule_core._internal.error_words import ERROR_WORDS, reports_error, reports_problem
from capsule_core._internal.patterns import pattern
from capsule_core._internal.pipeline.check import patch_lines
from capsule_core._internal.pipeline.shapes import notable_rows
from capsule_core._internal.rule_files import Found, PatternFiles, RuleFiles
from capsule_core._internal.selection import Message, Selection
from capsule_core._internal.shell import SEARCHERS

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator, Sequence

    from capsule_core import Capture

__all__ = [
    "ERROR_WORDS",
    "Draft",
    "Found",
    "Message",
    "PatternFiles",
    "Rule",
    "RuleFiles",
    "has_test_count",
    "is_program_output",
    "is_separator",
    "is_whole",
    "notable_rows",
    "pattern",
    "reports_error",
    "reports_problem",
]

# Any gap may tempt the reader into a turn to expand it, which costs more than a few lines do.
_WORTHWHILE_CHARS = 500
_LONG_GREP_CHARS = 8_000
_TIME = r"\d{4}-\d\d-\d\dT[\d:.]{8,20}Z"
# What is put before each line by valgrind, Ant, npm, BuildKit, CI logs, Compose, and Turborepo or pnpm.
_MARGIN = pattern(
    r"^(?:==\d+==| {2,8}\[(?:javac?|junit|exec)\]|npm (?:error|ERR!)|#\d+ \d+\.\d+"
    rf"|(?:[^\t]*+\t[^\t]*+\t\ufeff?)?{_TIME}|[a-z][\w.-]*[-_]\d+ +\|"
    r"|[\w@/.-]++[: ](?:build|test|lint|typecheck|check)[\w-]*+:)(?: |$)"
)
_LINES_TRIED_FOR_MARGIN = 10
_SEPARATOR = pattern(r"([-=*_─━])\1{14,}+$")
_TEST_COUNT = pattern(r"\d (?:passed|failed)")


def is_program_output(capture: Capture) -> bool:
    """Say whether an output holds no source, search hits, listing or diff, and no lines picked out with grep."""
    if capture.tool in ("edit", "write", "plan", "agent") or capture.kinds != {"other"}:
        return False
    grepped = any(each.piped and each.program in SEARCHERS and "-v" not in each.args for each in capture.invocations)
    return not grepped or sum(len(line) + 1 for line in capture.lines) >= _LONG_GREP_CHARS


def is_whole(capture: Capture) -> bool:
    """Say whether all lines are there. A giant output is only sampled, and totals taken from it would be untrue."""
    return not capture.lines or capture.numbers[-1] == len(capture.lines)


def is_separator(line: str) -> bool:
    """Say whether a line is only a long row of dashes or the like."""
    return _SEPARATOR.match(line) is not None


def has_test_count(line: str) -> bool:
    """Say whether a line counts passes or failures, as in `3 failed`."""
    return "ed" in line and _TEST_COUNT.search(line) is not None


class Rule:
    """A named way to omit noise, which combines with all others.

    *apply* makes its decisions on a `Draft`. Rules run in order of *priority*, the highest first; Capsule's own are
    below 0. *when* picks the outputs that the rule sees, unless a caller asks for a profile by name. The first rule
    that decides on a line gives its *name* to the view, and a caller may ask for that name or for one of *aliases*.
    """

    def __init__(
        self,
        name: str,
        apply: Callable[[Draft], object],
        *,
        priority: int = 0,
        when: Callable[[Capture], bool] = is_program_output,
        aliases: Sequence[str] = (),
    ) -> None:
        self.name, self.apply, self.priority, self.when, self.aliases = name, apply, priority, when, aliases


class Draft:
    """The selection that the rules build together. Lines are named by their index in `lines`.

    A line is open until a rule hides or keeps it, and the first rule to do so decides. Open lines are shown.
    The lines of a patch are kept from the start: they are source, whichever program printed them.
    """

    def __init__(self, capture: Capture, *, requested: bool = False) -> None:
        self.capture = capture
        self.requested = requested
        """Whether the caller asked for a profile by name."""
        self.lines = _without_margins(capture.lines)
        """The lines without a margin such as valgrind's `==12==`. The view keeps the margin."""
        self.text = "\n".join(self.lines) + "\n"
        self.hidden: dict[int, str] = {}
        """The label of each hidden line. Read this, `kept` and `essential`; change them through the methods."""
        self._patch_lines = patch_lines(self.lines)
        self.kept = set(self._patch_lines)
        self.essential: set[int] = set()
        self._notes: dict[int, list[str]] = {}
        self._reworded: dict[int, str] = {}
        self._equal: list[Sequence[Message]] = []
        self._factorable: set[int] = set()
        self._failures: dict[int, str] = {}
        self._worthwhile_chars = _WORTHWHILE_CHARS
        self._open_text = -1, ""

    @property
    def _decided(self) -> int:
        return len(self.hidden) + len(self.kept)

    def is_open(self, index: int) -> bool:
        """Say whether no rule has decided on a line yet."""
        return index not in self.hidden and index not in self.kept

    def open_lines(self) -> Iterator[tuple[int, str]]:
        """Give the index and the text of each open line that is not empty."""
        hidden, kept = self.hidden, self.kept
        return ((i, line) for i, line in enumerate(self.lines) if line and i not in hidden and i not in kept)

    def open_text(self) -> str:
        """Give the open lines as one text, with a line end before the first as well as after each."""
        if self._open_text[0] != self._decided:
            self._open_text = self._decided, "".join([f"\n{line}" for _, line in self.open_lines()]) + "\n"
        return self._open_text[1]

    def hide(self, indexes: Iterable[int], label: str) -> None:
        """Omit those of these lines that are open, as noise. *label* says in the gap's marker what they are."""
        for index in indexes:
            if index not in self.kept:
                self.hidden.setdefault(index, label)

    def keep(self, indexes: Iterable[int], *, essential: bool = False) -> None:
        """Protect these lines from later rules. *Essential* lines go last if the view must be truncated."""
        shown = [index for index in indexes if index not in self.hidden]
        self.kept.update(shown)
        if essential:
            self.essential.update(shown)

    def factor(self, indexes: Iterable[int]) -> None:
        """Let Capsule say once what these lines repeat, in a way from which each can be rebuilt."""
        self._factorable.update(indexes)

    def list_places(self, messages: Sequence[Message]) -> None:
        """Show the first of these messages with the places of the others. One that differs in more stays whole."""
        self._equal.append(messages)
        self.keep(index for message in messages for index in message.lines)

    def name_failure(self, index: int, name: str) -> None:
        """Say that a line names a failed test. It is always shown, and a rerun is compared by these names."""
        self._failures[index] = name
        self.keep([index], essential=True)

    def note(self, index: int, text: str) -> None:
        """Show *text* in brackets before the line with this index, or with `len(lines)` after the last."""
        self._notes.setdefault(index, []).append(text)

    def run(self, rule: Rule) -> bool:
        """Apply a rule, and say whether it hid, kept or factored any line."""
        before = self._decided + len(self._factorable)
        rule.apply(self)
        return self._decided + len(self._factorable) > before

    def merge(self, selection: Selection) -> None:
        """Take over what a profile has selected, as far as the lines are still open."""
        self.kept -= self._patch_lines.intersection(selection.hidden)
        for index, label in selection.hidden.items():
            self.hide([index], label)
        self._reworded = {**selection.reworded, **self._reworded}
        self.keep(selection.reworded)
        self.keep(selection.essential, essential=True)
        self._equal += selection.equal
        self.factor(selection.factorable)
        self._failures.update(selection.failures)
        for index in selection.notes:
            for text in selection.notes_at(index):
                self.note(index, text)
        # The profile has judged for itself that its gaps pay.
        self._worthwhile_chars = 0
        self._open_text = -1, ""

    def selection(self) -> Selection:
        """Give the result. If the view may be cut, open lines that report a problem or count tests become essential."""
        printed = self.capture.lines
        at_risk = self.open_lines() if self.capture.room else ()
        essential = self.essential | {
            index for index, line in at_risk if reports_problem(printed[index]) or has_test_count(line)
        }
        pays = self._equal or sum(len(self.lines[index]) for index in self.hidden) >= self._worthwhile_chars
        hidden = self._hidden_with_filler() if pays else {}
        notes = self._notes_outside(hidden) if pays else {}
        if notes and not is_whole(self.capture):
            end = len(self.lines)
            notes[end] = (*notes.get(end, ()), "the counts above cover only a sample of this output")
        return Selection(
            hidden=hidden,
            essential=essential,
            notes=notes,
            reworded=self._reworded,
            equal=self._equal,
            factorable=self._factorable.intersection(range(len(printed))) - self._patch_lines,
            failures={index: name for index, name in self._failures.items() if 0 <= index < len(printed)},
        )

    def _hidden_with_filler(self) -> dict[int, str]:
        """Add the blank lines after each gap, and a separator between two gaps, which would cost a second marker."""
        hidden = dict(self.hidden)
        for index in sorted(self.hidden):
            after = index + 1
            while after < len(self.lines) and after not in hidden and self._is_filler(after):
                hidden[after] = hidden[index]
                after += 1
        return hidden

    def _is_filler(self, index: int) -> bool:
        line = self.lines[index]
        return not line.strip() or (index + 1 in self.hidden and index not in self.kept and is_separator(line))

    def _notes_outside(self, hidden: dict[int, str]) -> dict[int, tuple[str, ...]]:
        """Move each note to the end of the gap that it is in, which it would otherwise split."""
        notes: dict[int, tuple[str, ...]] = {}
        place = 0
        for index in sorted(self._notes):
            place = max(place, index)
            while place in hidden and place - 1 in hidden:
                place += 1
            notes[place] = (*notes.get(place, ()), *self._notes[index])
        return notes


def _without_margins(lines: Sequence[str]) -> Sequence[str]:
    tried = lines[:: len(lines) // _LINES_TRIED_FOR_MARGIN + 1]
    return [_MARGIN.sub("", line) for line in lines] if any(map(_MARGIN.match, tried)) else lines
