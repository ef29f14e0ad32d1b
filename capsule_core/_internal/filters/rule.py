"""One filter: its declaration, and what it does to an output."""

import itertools
import re
import time
from collections.abc import Callable
from typing import Any

import attrs

from capsule_core._internal.capture import Capture
from capsule_core._internal.errors import SettingsError
from capsule_core._internal.options import option
from capsule_core._internal.patterns import compile_pattern, matches_command
from capsule_core._internal.pipeline.truncate import error_lines
from capsule_core._internal.selection import Selection
from capsule_core._internal.text import terminal_lines

_SECONDS_PER_OUTPUT = 1.5
_LONGEST_REWORDED_LINE = 10_000
_LONGEST_RESULT = 1_000_000
_CAUSES_KEPT = 5
Patterns = str | tuple[str, ...]


@attrs.frozen(kw_only=True)
class Replace:
    pattern: str
    replacement: str = ""
    flags: str = "gi"


@attrs.frozen(kw_only=True)
class MatchOutput:
    pattern: str
    message: str = ""
    unless: str | None = None


@attrs.frozen(kw_only=True)
class FilterTest:
    input: str
    name: str = ""
    expected: str | tuple[str, ...] = ()
    absent: Patterns = ()


@attrs.frozen(kw_only=True)
class Filter:
    """The steps run in the order of these fields."""

    name: str = option("Lower-case letters, digits and hyphens, up to 64.")
    description: str = option("For people.", default="")
    match_command: str | None = option("A pattern for the command or its profile.", default=None)
    match: str | None = option("Another name for match_command.", default=None)
    strip_ansi: bool = option("Accepted; colour is always removed.", default=True)
    replace: tuple[Replace, ...] = option("Rewrite each line.", default=())
    match_output: tuple[MatchOutput, ...] = option("A hit in a success replaces the whole output.", default=())
    strip_lines_matching: Patterns = option("Hide lines that match.", default=())
    keep_lines_matching: Patterns = option("Hide lines that match none of these.", default=())
    include: Patterns = option("As keep_lines_matching.", default=())
    exclude: Patterns = option("As strip_lines_matching.", default=())
    truncate_lines_at: int | None = option("Clip longer lines.", default=None, minimum=1)
    tail_lines: int | None = option("Keep only this many last lines.", default=None, minimum=1)
    max_lines: int = option("Keep only this many first lines.", default=200, minimum=1)
    preserve_duplicates: bool = option("Do not collapse a line that repeats the one before.", default=False)
    on_empty: str | None = option("What to say if a success leaves no line.", default=None)
    preserve_trailing_newline: bool = option("End the result of a test as its input ends.", default=False)
    filter_stderr: bool = option("Accepted; both streams are always filtered together.", default=True)
    tests: tuple[FilterTest, ...] = option("Examples that must hold.", default=())

    def __attrs_post_init__(self) -> None:
        if not re.fullmatch(r"[a-z0-9][a-z0-9-]{0,63}", self.name):
            raise ValueError(f"the name {self.name[:70]!r} must be lower-case letters, digits and hyphens, up to 64")
        steps = (self.strip_lines_matching, self.keep_lines_matching, self.include, self.exclude)
        patterns = [self.match_command, self.match, *(each for step in steps for each in _listed(step))]
        patterns += [step.pattern for step in self.replace]
        patterns += [each for step in self.match_output for each in (step.pattern, step.unless)]
        for pattern in filter(None, patterns):
            compile_pattern(pattern)

    def claims(self, command: str, profile_name: Callable[[], str]) -> bool:
        pattern = self.match_command or self.match
        return not pattern or matches_command([pattern], command) or matches_command([pattern], profile_name())

    def select(self, capture: Capture) -> Selection:
        """Apply the steps. A failure is never replaced by a message, and keeps its first error lines and its last."""
        clock = _Clock(self.name, time.thread_time() + _SECONDS_PER_OUTPUT)
        lines = [self._reworded(line, clock) for line in capture.lines]
        if not capture.failed and (message := self._message("\n".join(lines), clock)) is not None:
            return Selection(summary=f"[filter {self.name}: {message}]", notes={0: message})
        hidden = self._hidden(lines, clock)
        if (width := self.truncate_lines_at) is not None:
            lines = [line if len(line) <= width else f"{line[:width]}…" for line in lines]
        if capture.failed:
            errors = error_lines(capture)
            for at in [*errors[:_CAUSES_KEPT], *errors[-1:]]:
                hidden.pop(at, None)
                lines[at] = capture.lines[at]
        elif self.on_empty is not None and all(at in hidden or not line.strip() for at, line in enumerate(lines)):
            return Selection(summary=f"[filter {self.name}: {self.on_empty}]", notes={0: self.on_empty})
        reworded = {at: line for at, line in enumerate(lines) if line != capture.lines[at] and at not in hidden}
        notes = {len(lines): f"lines reworded by filter {self.name}"} if reworded else {}
        return Selection(hidden=hidden, reworded=reworded, notes=notes)

    def failed_tests(self) -> list[str]:
        """Run the inline tests, which see the filter's text without Capsule's markers."""
        failures = []
        for number, test in enumerate(self.tests, 1):
            result = self._plain_result(test.input)
            if isinstance(test.expected, str):
                wrong = [] if result.rstrip("\n") == test.expected.rstrip("\n") else [f"expected {test.expected!r}"]
            else:
                wrong = [f"{part!r} is missing" for part in test.expected if part not in result]
            wrong += [f"{part!r} should be absent" for part in _listed(test.absent) if part in result]
            if wrong:
                failures.append(f"{self.name}, test {test.name or number}: {', '.join(wrong)}; got {result[:200]!r}")
        return failures

    def _plain_result(self, text: str) -> str:
        lines = terminal_lines(text.encode(errors="replace").decode())
        selection = self.select(Capture(lines=lines, numbers=range(1, len(lines) + 1)))
        if selection.summary is not None:
            return selection.notes_at(0)[0]
        kept = [selection.reworded.get(at, line) for at, line in enumerate(lines) if at not in selection.hidden]
        return "\n".join(kept) + ("\n" if self.preserve_trailing_newline and text.endswith("\n") else "")

    def _reworded(self, line: str, clock: "_Clock") -> str:
        for step in self.replace:
            # Replacing searches once for each match, and each step can multiply the length.
            if len(line) <= _LONGEST_REWORDED_LINE and len(line) * len(step.replacement) <= _LONGEST_RESULT:
                clock.check()
                line = _substitute(step, line)
        return line

    def _message(self, text: str, clock: "_Clock") -> str | None:
        for step in self.match_output:
            if clock.finds([f"(?m){step.pattern}"], text) and not (
                step.unless and clock.finds([f"(?m){step.unless}"], text)
            ):
                return step.message
        return None

    def _hidden(self, lines: list[str], clock: "_Clock") -> dict[int, str]:
        dropping = [*_listed(self.strip_lines_matching), *_listed(self.exclude)]
        required = [_listed(step) for step in (self.keep_lines_matching, self.include) if step]
        kept = [
            at
            for at, line in enumerate(lines)
            if not clock.finds(dropping, line) and all(clock.finds(patterns, line) for patterns in required)
        ]
        kept = kept[-(self.tail_lines or len(kept)) :][: self.max_lines]
        hidden = dict.fromkeys(set(range(len(lines))).difference(kept), f"filter {self.name}")
        if not self.preserve_duplicates:
            hidden |= {at: "repeats" for before, at in itertools.pairwise(kept) if lines[at] == lines[before]}
        return hidden


@attrs.frozen
class _Clock:
    """Each search is linear, but a file can hold many and an output many lines. A busy machine does not count."""

    filter_name: str
    deadline: float

    def check(self) -> None:
        if time.thread_time() > self.deadline:
            raise SettingsError(f"The filter {self.filter_name} took too long. Give it fewer or simpler patterns.")

    def finds(self, patterns: list[str], text: str) -> bool:
        for pattern in patterns:
            self.check()
            if compile_pattern(pattern).search(text):
                return True
        return False


def _listed(patterns: Patterns) -> list[str]:
    return [patterns] if isinstance(patterns, str) else list(patterns)


def _substitute(step: Replace, line: str) -> str:
    def replacement(match: Any) -> str:
        def group(reference: re.Match[str]) -> str:
            name = reference[1]
            if name == "$":
                return "$"
            if name[0] == "<":
                return str(match.groupdict().get(name[1:-1]) or "")
            number = 0 if name == "&" else int(name)
            return (match.group(number) or "") if number <= match.re.groups else reference[0]

        return re.sub(r"\$([$&]|\d|<\w+>)", group, step.replacement.encode(errors="replace").decode())

    pattern = compile_pattern(step.pattern, ignore_case="i" in step.flags)
    if not pattern.search(line):
        return line
    return str(pattern.sub(replacement, line, count=0 if "g" in step.flags else 1))
