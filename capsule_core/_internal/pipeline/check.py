"""Hold every selection, a plugin's too, to one rule: a view lacks only noise, or what can be rebuilt from it."""

import itertools
from collections.abc import Iterable, Sequence

import attrs

from capsule_core._internal.capture import Capture
from capsule_core._internal.patterns import pattern
from capsule_core._internal.selection import Message, Selection

# An error or a verdict as programs announce one. A test that is named `test_error` is neither.
_NEVER_NOISE = pattern(
    r"^(?:E  |FAIL|ERROR|[Ee]rror\b|Ran \d|OK\b|not ok\b|[\w.]*(?:Error|Exception)\b)|\d (?:passed|failed)"
    r"|(?:^|[ \[])(?:FAILED|FATAL|ERROR)(?:$|[ :\]])|(?:^|: )(?:(?:fatal )?error|fatal|panic|warning)(?:\[\w+\])?: "
)
_CUES = ("E  ", "FA", "ERROR", "rror", "Ran ", "OK", "not ok", "Exception", "ed", "fatal", "panic", "warning")
_WORD = pattern(r"\w+")
_CLIPPED = pattern(r"\[… [\d,]+ characters omitted")
_MINIFIED_CHARS = 1_000


def checked(capture: Capture, selection: Selection, *, may_lose: bool) -> Selection | None:
    """Put back what a selection may not leave out. Give `None` for a summary that lacks anything.

    *may_lose* says that a summary was asked for, or that the output cannot arrive whole.
    """
    lines = capture.lines
    if selection.summary is not None:
        return selection if may_lose or _words(lines) <= _words([selection.summary]) else None
    reworded = {at: text for at, text in selection.reworded.items() if 0 <= at < len(lines)}
    hidden = {at: label for at, label in selection.hidden.items() if 0 <= at < len(lines)}
    if not may_lose:
        in_notes = _words(note for at in selection.notes for note in selection.notes_at(at))
        reworded = {at: text for at, text in reworded.items() if _says_as_much(lines[at], text, in_notes)}
        patch = patch_lines(lines) if hidden else set()
        hidden = {at: label for at, label in hidden.items() if label and at not in patch}
    if "other" in capture.kinds:
        hidden = {at: label for at, label in hidden.items() if not _is_never_noise(lines[at])}
    equal = [group for claimed in selection.equal if len(group := _truly_equal(lines, claimed, hidden)) > 1]
    return attrs.evolve(selection, hidden=hidden, reworded=reworded, equal=equal or ())


def patch_lines(lines: Sequence[str]) -> set[int]:
    """Give the lines of all patches in an output. They are source, whichever program printed them."""
    if not any(map(str.startswith, lines, itertools.repeat("@@ -"))):
        return set()
    from capsule_core.patches import read_patch

    return {index for file in read_patch(lines).files for index in range(file.start, file.end)}


def _is_never_noise(line: str) -> bool:
    return any(map(line.__contains__, _CUES)) and _NEVER_NOISE.search(line) is not None


def _words(texts: Iterable[str]) -> set[str]:
    return set(_WORD.findall("\n".join(texts)))


def _says_as_much(line: str, text: str, in_notes: set[str]) -> bool:
    """Say whether each word of a line is still there, unless it is minified text and the cut is marked."""
    if len(line) > _MINIFIED_CHARS and _CLIPPED.search(text):
        return True
    return _words([line]) - _words([text]) <= in_notes


def _truly_equal(lines: Sequence[str], messages: Sequence[Message], hidden: dict[int, str]) -> list[Message]:
    """Give the first message, and those that are its lines with another place and name. Padding does not count."""

    def around_place(message: Message) -> list[list[str]]:
        before, place, after = "\n".join(lines[at] for at in message.lines).partition(message.place)
        parts = [before, *after.split(message.name)] if message.name else [before, after]
        return [part.split() for part in parts] if place else []

    valid = [each for each in messages if each.place and all(0 <= at < len(lines) for at in each.lines)]
    if not valid or not hidden.keys().isdisjoint(valid[0].lines) or not (first := around_place(valid[0])):
        return []
    return [valid[0], *(each for each in valid[1:] if around_place(each) == first)]
