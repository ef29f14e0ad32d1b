"""Replace every match of a text or a pattern in one file's text, whatever its line endings."""

import bisect
import re
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import re2

from capsule_core import PayloadError
from capsule_core.plugin import compile_pattern
from capsule_plugins.files.operations import ending_near, with_line_feeds
from capsule_plugins.kit.document import printable, separator_of

_IN_A_WORD = re.compile(r"[\w$\u0300-\u036f]{2}")
_ESCAPE = re.compile(r"\\(?:(\d)|g<(\w+)>|(.)|\Z)", re.DOTALL)
_CHARACTERS = {"n": "\n", "t": "\t"}


class Span(NamedTuple):
    """Lines to keep to, and the column at which a match has to start. Both count from 1."""

    lines: range
    column: int | None = None


class Substitution:
    """What to find, and what to put there. A match that is a *word* neither starts nor ends inside one."""

    def __init__(self, find: str, put: str, *, regex: bool, word: bool) -> None:
        self._find, self._word = find.replace("\r\n", "\n"), word
        self._pattern = _compiled(self._find, word) if regex else None
        put = put.replace("\r\n", "\n")
        self._parts = _template(put, self._pattern) if self._pattern else [put]
        self.written = "".join(part for part in self._parts if isinstance(part, str))
        """The text that it brings into a file."""

    def is_in(self, text: str) -> bool:
        return any(self._matches(with_line_feeds(text, separator_of(text))))

    def apply(self, text: str, spans: Collection[Span] | None = None) -> tuple[str, int]:
        """Give the new text and the number of matches. With *spans*, only within those."""
        plain = with_line_feeds(text, separator_of(text))
        crlf = [found.start() - count for count, found in enumerate(re.finditer("\r\n", text))]
        size = plain.count("\n") + 1
        allowed = {(line, each.column) for each in spans or () for line in each.lines[:size]}
        pieces, done, line, line_start, counted_to = [], 0, 1, 0, 0
        for start, end, match in self._matches(plain):
            line_start = plain.rfind("\n", counted_to, start) + 1 or line_start
            line, counted_to = line + plain.count("\n", counted_to, start), start
            last = line + plain.count("\n", start, max(start, end - 1))
            is_named = (line, start - line_start + 1) in allowed
            if spans and not is_named and not all((each, None) in allowed for each in range(line, last + 1)):
                continue
            put = "".join(part if isinstance(part, str) else plain[slice(*match.span(part))] for part in self._parts)
            start, end = (at + bisect.bisect_left(crlf, at) for at in (start, end))
            pieces += [text[done:start], put.replace("\n", ending_near(text, start)) if "\n" in put else put]
            done = end
        return "".join([*pieces, text[done:]]), len(pieces) // 2

    def _matches(self, plain: str) -> Iterator[tuple[int, int, Any]]:
        if not self._pattern:
            start = plain.find(self._find)
            while start >= 0:
                end = start + len(self._find)
                if fits := self._fits(plain, start, end):
                    yield start, end, None
                start = plain.find(self._find, end if fits else start + 1)
            return
        last = -1
        for match in self._pattern.finditer(printable(plain)):
            start, end = match.span()
            # As in sed, no empty match follows another match or the last line.
            is_idle = start == end and (start == last or (start == len(plain) and plain[-1:] in ("", "\n")))
            if not is_idle and self._fits(plain, start, end):
                yield start, end, match
                last = end

    def _fits(self, plain: str, start: int, end: int) -> bool:
        return not (self._word and any(at and _IN_A_WORD.match(plain, at - 1) for at in (start, end)))


def _compiled(find: str, word: bool) -> Any:
    checked = compile_pattern(find, ignore_case=False)
    options = re2.Options()
    options.log_errors = False
    # As in sed and grep, `\s` and `[^x]` stay in their line, unless the pattern speaks of line ends.
    options.never_nl = not re.search(r"\n|(?<!\\)(?:\\\\)*\\n|\(\?[imU]*s", find)
    # Or `get|getter` would take the `get` of `getter`, and drop it as no word.
    options.longest_match = word and not re.search(r"[*+?}]\?", find)
    return re2.compile(f"(?m){checked.pattern}", options)


def _template(put: str, pattern: Any) -> list[str | int]:
    """Split *put* into its texts and the numbers of its groups."""
    parts: list[str | int] = []
    done = 0
    for escape in _ESCAPE.finditer(put):
        parts.append(put[done : escape.start()])
        done, group, character = escape.end(), escape[1] or escape[2], escape[3]
        if group:
            number = int(group) if group.isdecimal() else pattern.groupindex.get(group, -1)
            if not 0 <= number <= pattern.groups:
                raise PayloadError(f"put names the group {group}, which find does not have. A group is (...).")
            parts.append(number)
        elif character and (character in _CHARACTERS or not character.isalnum()):
            parts.append(_CHARACTERS.get(character, character))
        else:
            raise PayloadError(f"put has the unknown escape {escape[0]}. Write a backslash as \\\\.")
    if pattern.groups and not any(isinstance(part, int) for part in parts) and re.search(r"(?<!\\)\$\{?\d", put):
        raise PayloadError("put names a group as $1. Write \\1 for the group, or \\$1 for that very text.")
    return [*parts, put[done:]]
