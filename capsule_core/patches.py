"""Find the files and hunks of unified diffs, by line index, among whatever else was printed."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

_HUNK = re.compile(r"@@ -(\d{1,9})(?:,(\d{1,9}))? \+(\d{1,9})(?:,(\d{1,9}))? @@")
_GIT_HEADERS = (
    "index ", "old mode ", "new mode ", "new file mode ", "deleted file mode ", "similarity index ",
    "dissimilarity index ", "rename from ", "rename to ", "copy from ", "copy to ", "Binary files ",
)  # fmt: skip


class Hunk(NamedTuple):
    """The numbers of an `@@` line, and what follows it."""

    old_start: int
    old_count: int
    new_start: int
    new_count: int
    added: int
    deleted: int
    body: range
    is_whole: bool
    """Whether the body has as many lines as the header counts."""


class FilePatch(NamedTuple):
    """One file's part of a diff: the lines from *start* up to *end*."""

    start: int
    end: int
    headers: Sequence[str]
    hunks: Sequence[Hunk]


class Patch(NamedTuple):
    """All the files of the diffs in an output."""

    files: Sequence[FilePatch]
    malformed: bool
    """A hunk does not hold the lines that its header counts, or is a merge's combined hunk."""


def find_hunks(lines: Sequence[str]) -> Iterator[Hunk]:
    """Give each hunk, with or without a file's header above it."""
    for index, line in enumerate(lines):
        if line.startswith("@@ -") and (hunk := _read_hunk(lines, index)):
            yield hunk


def read_patch(lines: Sequence[str]) -> Patch:
    """Give each file that has a header, with its hunks."""
    files: list[FilePatch] = []
    malformed = False
    index = 0
    while index < len(lines):
        start = index
        index = _end_of_headers(lines, start)
        if index == start:
            malformed |= lines[index].startswith(("@@ -", "@@@ -"))
            index += 1
            continue
        headers, hunks = lines[start:index], []
        while hunk := _read_hunk(lines, index):
            hunks.append(hunk)
            malformed |= not hunk.is_whole
            index = hunk.body.stop
        malformed |= headers[-1].startswith("+++ ") and not hunks
        files.append(FilePatch(start, index, headers, hunks))
    return Patch(files, malformed)


def _end_of_headers(lines: Sequence[str], index: int) -> int:
    if lines[index].startswith("diff --git "):
        index += 1
        while index < len(lines) and lines[index].startswith(_GIT_HEADERS):
            index += 1
    elif lines[index].startswith("diff -") and _has_names(lines, index + 1):
        index += 1
    return index + 2 if _has_names(lines, index) else index


def _has_names(lines: Sequence[str], index: int) -> bool:
    return index + 1 < len(lines) and lines[index].startswith("--- ") and lines[index + 1].startswith("+++ ")


def _read_hunk(lines: Sequence[str], start: int) -> Hunk | None:
    """Read the hunk whose `@@` line has this index, if there is one."""
    if start >= len(lines) or not (header := _HUNK.match(lines[start])):
        return None
    old_start, old_count, new_start, new_count = (int(number or 1) for number in header.groups())
    old = new = added = deleted = 0
    end = start + 1
    while end < len(lines):
        mark = lines[end][:1] or " "
        if mark != "\\":
            if mark not in " +-" or (old >= old_count and new >= new_count):
                break
            old += mark != "+"
            new += mark != "-"
            added += mark == "+"
            deleted += mark == "-"
        end += 1
    is_whole = (old, new) == (old_count, new_count)
    return Hunk(old_start, old_count, new_start, new_count, added, deleted, range(start + 1, end), is_whole)
