"""The operations of an edit, applied to text. What they do not touch stays as it is, line endings included."""

import itertools
import json
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from capsule_core import PayloadError
from capsule_plugins.kit.document import ending_of, separator_of, split_lines, without_ending
from capsule_plugins.kit.formatting import first_few

MOST_OPERATIONS = 500
_SHAPES = {
    "l": ((int, int, str), '["l",first,last,text]'),
    "r": ((str, str), '["r",find,put]'),
    "d": ((str,), '["d",find]'),
    "b": ((str, str), '["b",anchor,text]'),
    "a": ((str, str), '["a",anchor,text]'),
    "p": ((str,), '["p",text]'),
    "e": ((str,), '["e",text]'),
}
_PLACES_NAMED = 5


class LineEdit(NamedTuple):
    """An operation that replaces a range of the baseline's lines."""

    first: int
    last: int
    text: str


class TextEdit(NamedTuple):
    """An operation that finds its place by text, or works at an end of the file."""

    code: str
    find: str
    put: str


class Operations(NamedTuple):
    """The operations on one file. One of the two lists is empty."""

    lines: list[LineEdit]
    texts: list[TextEdit]

    @classmethod
    def parse(cls, ops: Sequence[Sequence[Any]]) -> "Operations":
        if len(ops) > MOST_OPERATIONS:
            raise PayloadError(f"A file takes at most {MOST_OPERATIONS} ops, and {len(ops):,} were given.")
        parsed = [_parse(number, op) for number, op in enumerate(ops, 1)]
        lines = sorted(op for op in parsed if isinstance(op, LineEdit))
        texts = [op for op in parsed if isinstance(op, TextEdit)]
        if lines and texts:
            raise PayloadError("Line operations cannot be mixed with text operations. Use one kind for each file.")
        for above, below in itertools.pairwise(lines):
            if below.first <= above.last:
                raise PayloadError(
                    f"Lines {above.first}-{above.last} overlap lines {below.first}-{below.last}. Join the two ranges."
                )
        return cls(lines, texts)

    @property
    def written(self) -> str:
        """All the text that the operations put in."""
        return "".join([*(op.text for op in self.lines), *(op.put for op in self.texts)])

    def apply(self, text: str) -> str:
        if self.lines:
            return _replace_lines(text, self.lines)
        for number, op in enumerate(self.texts, 1):
            text = _edit_text(text, op, number)
        return text


def _parse(number: int, op: Sequence[Any]) -> LineEdit | TextEdit:
    code, values = str(op[0]).lower() if op else "", op[1:]
    if code not in _SHAPES or tuple(map(type, values)) != _SHAPES[code][0]:
        wanted = _SHAPES[code][1] if code in _SHAPES else "one of " + " ".join(each for _, each in _SHAPES.values())
        raise PayloadError(
            f"Op {number} is {json.dumps(op, default=str)[:80]}. Write it as {wanted}, in a list of ops."
        )
    if code == "l":
        if not 1 <= values[0] <= values[1]:
            raise PayloadError(
                f"Op {number} has lines {values[0]}-{values[1]}. Ranges start at 1 and include both ends; "
                "to insert, replace a line with itself and the new ones."
            )
        return LineEdit(*values)
    if code in ("p", "e"):
        return TextEdit(code, "", values[0])
    if not values[0]:
        raise PayloadError(f'Op {number} looks for empty text. Use ["p",text] or ["e",text] to add at either end.')
    return TextEdit(code, values[0], "" if code == "d" else values[1])


def _replace_lines(text: str, edits: list[LineEdit]) -> str:
    lines, line_break = split_lines(text), _break_in(text)
    if edits[-1].last > len(lines):
        raise PayloadError(
            f"Line {edits[-1].last} is past the end: the baseline has {len(lines)} lines. "
            'Correct the range, or use ["e",text] to append.'
        )
    if unterminated := edits[-1].last == len(lines) and not text.endswith(separator_of(text)):
        lines[-1] = without_ending(lines[-1]) + ending_near(text, len(text))
    for edit in reversed(edits):
        endings = [ending_of(line) for line in lines[edit.first - 1 : edit.last]]
        *new, rest = line_break.split(edit.text)
        if rest:
            new.append(rest)
        lines[edit.first - 1 : edit.last] = [line + endings[min(at, len(endings) - 1)] for at, line in enumerate(new)]
    if unterminated and lines:
        lines[-1] = without_ending(lines[-1])
    return "".join(lines)


def _edit_text(text: str, op: TextEdit, number: int) -> str:
    if op.code in ("p", "e"):
        start = end = 0 if op.code == "p" else len(text)
    else:
        start, end = _locate(text, op.find, number)
        start, end = {"b": (start, start), "a": (end, end)}.get(op.code, (start, end))
    return splice(text, start, end, op.put)


def splice(text: str, start: int, end: int, put: str) -> str:
    """Replace a stretch of *text*. The lines of *put* take the endings of those that go."""
    line_break = _break_in(text)
    # A file with no line ending yet takes the caller's.
    if line_break.search(text):
        endings = itertools.chain(line_break.findall(text, start, end), itertools.repeat(ending_near(text, end)))
        put = line_break.sub(lambda _: next(endings), put)
    return text[:start] + put + text[end:]


def _locate(text: str, find: str, number: int) -> tuple[int, int]:
    """Give the one place where *find* stands, whatever its line endings.

    `str.find` takes linear time, where a pattern takes minutes on repetitive text.
    """
    plain, wanted = (with_line_feeds(each, separator_of(text)) for each in (text, find))
    places: list[int] = []
    while len(places) <= _PLACES_NAMED and (at := plain.find(wanted, places[-1] + 1 if places else 0)) >= 0:
        places.append(at)
    if len(places) == 1:
        return offset_in(text, plain, places[0]), offset_in(text, plain, places[0] + len(wanted))
    about = f"Op {number} looks for {find[:60]!r}, which"
    if places:
        named = first_few([str(plain.count("\n", 0, at) + 1) for at in places], _PLACES_NAMED)
        raise PayloadError(f"{about} stands more than once (lines {named}). Include more of the text around it.")
    if near := _line_loosely_holding(plain, find):
        raise PayloadError(f"{about} differs in white space or letter case from line {near}. Copy it exactly.")
    raise PayloadError(f"{about} is not in the file. Read the file again, and copy the text exactly.")


def _break_in(text: str) -> re.Pattern[str]:
    """Give the pattern of a line ending in *text*. A lone CR is one only in a file that ends its lines so."""
    return re.compile(r"\r\n|\n|\r" if separator_of(text) == "\r" else r"\r?\n")


def with_line_feeds(text: str, separator: str) -> str:
    """Write each line ending as LF, in text from a file whose lines end in *separator*."""
    if "\r" not in text:
        return text
    text = text.replace("\r\n", "\n")
    return text.replace("\r", "\n") if separator == "\r" else text


def offset_in(text: str, plain: str, offset: int) -> int:
    """Convert an *offset* in *plain*, which is *text* with LF for every line ending, to one in *text*."""
    start, left = 0, offset
    while left and len(text) != len(plain):
        # A CRLF is two characters for one, so each stride falls short by those that it holds.
        start, left = start + left, text.count("\r\n", start, start + left + 1)
    return start + left


def _line_loosely_holding(plain: str, find: str) -> int | None:
    lines = ["".join(line.split()).casefold() for line in plain.split("\n")]
    wanted = "".join(find.split()).casefold()
    if not wanted or (at := "".join(lines).find(wanted)) < 0:
        return None
    return next(number for number, end in enumerate(itertools.accumulate(map(len, lines)), 1) if end > at)


def ending_near(text: str, offset: int) -> str:
    """Give the ending of the line at *offset*, or else of the last line that has one."""
    separator = separator_of(text)
    at = text.find(separator, offset)
    at = text.rfind(separator) if at < 0 else at
    return ending_of(text[max(0, at - 1) : at + 1]) or "\n"
