"""Finds the lines of an unknown program that differ only in their numbers, or in the file that it is busy with."""

import re
from collections import defaultdict

from capsule_core import Invocation
from capsule_core.rules import pattern
from capsule_plugins.profiles.draft import Draft
from capsule_plugins.profiles.rarity import NO_DIGITS
from capsule_plugins.profiles.templates import Group
from capsule_plugins.profiles.wording import is_finding, is_trouble

_MANY_LINES = 100
_HASH = pattern(r"\b[0-9a-f]{8}(?:[0-9a-f-]*+)\b")
_WORD = pattern(r"[^\W\d_]{2}")
# One line for each file handled: `copying a -> b`, `  inflating: a`, `removed 'a'`, `'a' -> 'b'`.
_ON_A_FILE = pattern(
    r"[\s-]*+(?:([A-Za-z-]++(?<=ing)|removed|renamed):? ++(?:directory )?(\S*[/.]\S++)(?: -> \S++| \([^()]*\))?"
    r"|'([^']++)' -> '[^']++') *$"
)
# Programs that print a bare path for each file handled, with the options that ask them for a list instead.
_COPIERS = {"tar": r"--list|(?<!\S)-?[a-zA-Z]*t", "rsync": r"--dry-run|--list-only|(?<!\S)-[a-zA-Z]*n"}


def find_series(draft: Draft, fewest: int) -> list[Group]:
    remaining = list(draft.open_lines())
    copies_files = len(remaining) > _MANY_LINES and any(map(_copies_files, draft.capture.invocations))
    series: dict[str, Group] = defaultdict(list)
    for index, line in remaining:
        on_a_file = _ON_A_FILE.match(line)
        if on_a_file and not is_trouble(verb := on_a_file[1] or "->"):
            series[verb].append((index, _sort_of_file(on_a_file[2] or on_a_file[3])))
        elif copies_files and " " not in line:
            series["/"].append((index, _sort_of_file(line)))
        else:
            series[" ".join(_HASH.sub("", line).translate(NO_DIGITS).split())].append((index, line.split()))
    alike = [group for group in series.values() if len(group) >= fewest // 3 and _is_routine(group)]
    mostly_alike = sum(map(len, alike)) >= max(fewest, min(len(remaining) / 2, _MANY_LINES))
    return alike if mostly_alike else []


def _sort_of_file(path: str) -> tuple[str, str]:
    """Fields by which only a file of a rare sort stands out, such as a key among sources."""
    _, dot, extension = path.rstrip("'\". ").rpartition("/")[2].rpartition(".")
    return "file", extension if dot else "folder" if path.endswith("/") else "plain"


def _copies_files(invocation: Invocation) -> bool:
    options = " ".join(arg for place, arg in enumerate(invocation.args) if not place or arg.startswith("-"))
    return invocation.program in _COPIERS and not re.search(_COPIERS[invocation.program], options)


def _is_routine(group: Group) -> bool:
    """Bare numbers are data, bare paths a listing, and each place in a file is something to mend."""
    first = " ".join(group[0][1])
    if not _WORD.search(first) and "%" not in first:
        return False
    if all(fields == group[0][1] for _, fields in group):
        return True
    is_path = " " not in first and ("/" in first or "." in first)
    return not is_path and not (len(group) <= _MANY_LINES and is_finding(first))
