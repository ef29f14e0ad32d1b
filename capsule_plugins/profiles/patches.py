"""Finds the files and hunks of unified diffs, by line index, among whatever else was printed."""

import re
from collections.abc import Sequence
from typing import NamedTuple

_HUNK = re.compile(r"@@ -(\d{1,9})(?:,(\d{1,9}))? \+(\d{1,9})(?:,(\d{1,9}))? @@")
_GIT_HEADERS = (
    "index ", "old mode ", "new mode ", "new file mode ", "deleted file mode ", "similarity index ",
    "dissimilarity index ", "rename from ", "rename to ", "copy from ", "copy to ", "Binary files ",
)  # fmt: skip


class Hunk(NamedTuple):
    old_start: int
    old_count: int
    new_start: int
    new_count: int
    added: int
    deleted: int


class FilePatch(NamedTuple):
    start: int
    end: int
    headers: Sequence[str]
    hunks: Sequence[Hunk]


class Patch(NamedTuple):
    files: Sequence[FilePatch]
    malformed: bool
    """A hunk does not hold the lines that its header counts, or is a merge's combined hunk."""


def read_patch(lines: Sequence[str]) -> Patch:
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
        while index < len(lines) and (header := _HUNK.match(lines[index])):
            hunk, index, whole = _read_hunk(lines, index + 1, header)
            hunks.append(hunk)
            malformed |= not whole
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


def _read_hunk(lines: Sequence[str], index: int, header: re.Match[str]) -> tuple[Hunk, int, bool]:
    """Give the hunk, the index after it, and whether it was whole."""
    old_start, old_count, new_start, new_count = (int(number or 1) for number in header.groups())
    old = new = added = deleted = 0
    while index < len(lines):
        mark = lines[index][:1] or " "
        if mark != "\\":
            if mark not in " +-" or (old >= old_count and new >= new_count):
                break
            old += mark != "+"
            new += mark != "-"
            added += mark == "+"
            deleted += mark == "-"
        index += 1
    hunk = Hunk(old_start, old_count, new_start, new_count, added, deleted)
    return hunk, index, (old, new) == (old_count, new_count)
