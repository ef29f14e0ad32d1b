"""Tell the prefix of each line (file, line number, diff mark) from its text."""

import functools
import itertools
import os
import re
from typing import Literal, NamedTuple

from capsule_core._internal.capture import Capture
from capsule_core._internal.shell import SEARCHERS, Invocation, operands

Shape = Literal["plain", "numbered", "hit", "context", "listed", "diff"]

_FILE = r"(?:[A-Za-z]:)?(?:[\w.@+-]*+[/\\])*+[\w.@+-]+"
_NUMBERED = r" *([1-9]\d{0,8})(?:[\t→](.*)|\s*)"
_HIT = rf"(?:({_FILE}):)??([1-9]\d{{0,8}}):(.*)"
_UNNUMBERED_HIT = r"((?:[\w.@+-]*+/)++[\w.@+-]+):(.*)"
_LISTED = r"(?!\d+-)((?:[\w.@+-]*+/(?!$))++)([\w.@+-]+/?)"
_PLAIN_READ = r"(?:cat|head(?: -n)? -?\d+|head|sed -n ([1-9]\d{0,8}),(?:\d+|\$)p) ([\w./@+][\w./@+-]*)"
_LISTING_OPTIONS = ("--files-with-matches", "--files-without-match", "--name-only")


class Row(NamedTuple):
    shape: Shape
    body: str
    path: str = ""
    """A hit's file, a listed name's folder, or a diff line's mark."""
    number: int = 0
    file: str = ""
    """Names the file in which `number` counts, if that is known."""


def parse_rows(capture: Capture) -> list[Row]:
    """Split each line into prefix and text. Only a prefix that the command asked for counts, as data can mimic one."""
    if len(capture.invocations) < 2 or capture.kinds == {"other"}:
        return _parse_part(capture)
    from capsule_core._internal.pipeline.chains import split_chain

    return [row for part in split_chain(capture) for row in _parse_part(part.capture)]


def _parse_part(capture: Capture) -> list[Row]:
    kinds, lines = capture.kinds, capture.lines
    if _numbers_lines(capture):
        file = _file_name(capture, capture.path or _file_read(capture)[0])
        rows = [
            Row("numbered", match[2] or "", "", int(match[1]), file) if match else Row("plain", line)
            for line, match in zip(lines, map(re.compile(_NUMBERED).fullmatch, lines), strict=True)
        ]
    elif (read := _file_read(capture))[0]:
        file = _file_name(capture, read[0])
        rows = [
            Row("plain", line, "", read[1] + number - 1, file)
            for number, line in zip(capture.numbers, lines, strict=True)
        ]
    else:
        rows = [Row("plain", line) for line in lines]
    if ("diff" in kinds or "git" in capture.programs) and any(row.body.startswith("@@ -") for row in rows):
        _parse_hunks(rows)
    if "search" in kinds:
        if capture.tool == "search" or _has_flag(capture, "n", "--line-number"):
            _parse_hits(rows, capture)
        if "read" not in kinds and all(row.shape == "plain" for row in rows):
            _parse_paths(rows, _UNNUMBERED_HIT, "hit")
    lists_files = "list" in kinds or capture.tool == "search" or _has_flag(capture, "lL", *_LISTING_OPTIONS)
    if lists_files and kinds & {"list", "search"} and "read" not in kinds:
        _parse_paths(rows, _LISTED, "listed")
    return rows


def _file_name(capture: Capture, path: str) -> str:
    return os.path.normpath(os.path.join(capture.cwd or "", path)) if path else ""  # noqa: PTH118


def _file_read(capture: Capture) -> tuple[str, int]:
    """Give the one file that a plain command printed, and the number of the first line."""
    if capture.first_line:
        return capture.path, capture.first_line
    if capture.failed or not capture.invocations or capture.invocations[0].redirected:
        return "", 0
    first, *rest = capture.invocations
    if _numbers_lines(capture):
        names = [arg for arg in first.args if not arg.startswith("-")]
        return (names[0], 1) if first.program in ("nl", "cat") and len(names) == 1 and _only_cut(rest) else ("", 0)
    is_plain = not rest and first.program in ("cat", "head", "sed")
    match = is_plain and re.fullmatch(_PLAIN_READ, " ".join([first.program, *first.args]))
    return (match[2], int(match[1] or 1)) if match else ("", 0)


def _file_searched(capture: Capture) -> str:
    """Give the file of a search in one file, whose hits do not name it."""
    if not capture.invocations or _has_flag(capture, "efh", "--no-filename", "--heading"):
        return ""
    first, *rest = capture.invocations
    words = operands(first.args, valued=("-A", "-B", "-C", "-m"))
    is_alone = first.program in SEARCHERS and not first.wrappers and _only_cut(rest)
    return words[1] if is_alone and len(words) == 2 else ""


def _only_cut(followers: list[Invocation]) -> bool:
    return all(each.piped and each.program in ("sed", "head", "tail") for each in followers)


def _numbers_lines(capture: Capture) -> bool:
    return (capture.tool == "read" and not capture.first_line) or any(
        each.program == "nl" or (each.program == "cat" and {"-n", "--number"} & set(each.args))
        for each in capture.invocations
    )


def _has_flag(capture: Capture, letters: str, *long_forms: str) -> bool:
    """Say whether a search has one of these options. Those of a `git` or `find` around it do not count."""
    for each in capture.invocations:
        words = (each.program, *each.args) if each.program in ("git", "find", *SEARCHERS) else ()
        for word in itertools.dropwhile(lambda word: word not in SEARCHERS, words):
            if word in long_forms or (word[:1] == "-" and word[1:2] != "-" and not set(letters).isdisjoint(word)):
                return True
    return False


def _parse_paths(rows: list[Row], pattern: str, shape: Shape) -> None:
    prefixed = re.compile(pattern)
    for at, row in enumerate(rows):
        if row.shape == "plain" and (match := prefixed.fullmatch(row.body)):
            rows[at] = Row(shape, match[2], match[1])


def _parse_hits(rows: list[Row], capture: Capture) -> None:
    hit, context = re.compile(_HIT), re.compile(r"([1-9]\d{0,8})-(.*)")
    files = functools.cache(lambda path: _file_name(capture, path or capture.path or _file_searched(capture)))
    unparsed = rows.copy()
    for at, row in enumerate(rows):
        if row.shape == "plain" and (match := hit.fullmatch(row.body)):
            rows[at] = Row("hit", match[3], match[1] or "", int(match[2]), files(match[1]))
    # No two hits share a line. Times of day, as in `12:30:01`, only look like hits.
    if any(
        one.number and (one.path, one.number) == (other.path, other.number) for one, other in itertools.pairwise(rows)
    ):
        rows[:] = unparsed
        return
    # A context line is known by its neighbour: the same file, and the next or the previous number.
    for step, order in ((1, range(1, len(rows))), (-1, range(len(rows) - 2, -1, -1))):
        for at in order:
            known, row = rows[at - step], rows[at]
            if row.shape == "plain" and known.shape in ("hit", "context"):
                prefix = f"{known.path}-" if known.path else ""
                if known.path and row.body.startswith(f"{known.file}-"):
                    prefix = f"{known.file}-"  # A host may shorten the path of a hit, but not of its context.
                match = context.fullmatch(row.body, len(prefix)) if row.body.startswith(prefix) else None
                if match and int(match[1]) == known.number + step:
                    rows[at] = Row("context", match[2], known.path, int(match[1]), known.file)


def _parse_hunks(rows: list[Row]) -> None:
    from capsule_core.patches import find_hunks

    for hunk in find_hunks([row.body for row in rows]):
        for at in hunk.body:
            if rows[at].shape == "plain" and (mark := rows[at].body[:1]) in (" ", "+", "-"):
                rows[at] = Row("diff", rows[at].body[1:], mark)
