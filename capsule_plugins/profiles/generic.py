"""The fold for programs that no other knows: it hides long runs of lines that say one thing of many items."""

import re
from collections import defaultdict

from capsule_core import Invocation
from capsule_plugins.profiles import echoes
from capsule_plugins.profiles.draft import Draft
from capsule_plugins.profiles.lazy import pattern
from capsule_plugins.profiles.rarity import NO_DIGITS, unseen_names
from capsule_plugins.profiles.templates import Group, by_template, fold_groups
from capsule_plugins.profiles.wording import is_trouble

# A short series may be the very result that a script was run for, unless the script failed.
_FEWEST_ALIKE = 40
_FEWEST_ALIKE_IN_FAILURE = 15
_SMALLEST_SUCCESS_CHARS = 3_000
_LAST_LINES_OF_FAILURE = 5
_ENUMERATORS = frozenset({"git", "du", "df", "wc", "stat"})
_HELPERS = frozenset({"cd", "sort", "uniq", "head", "tail"})
_MOST_FINDINGS = 100
_PLACE = pattern(r"[^\s:(]*\.[A-Za-z]\w*[:(]\d")
_HASH = pattern(r"\b[0-9a-f]{8}(?:[0-9a-f-]*+)\b")
_WORD = pattern(r"[^\W\d_]{2}")
# One line for each file handled: `copying a -> b`, `  inflating: a`, `removed 'a'`, `'a' -> 'b'`.
_ON_A_FILE = pattern(
    r"\s*+(?:([A-Za-z-]++(?<=ing)|removed|renamed):? ++(?:directory )?\S*[/.]\S++(?: -> \S++| \([^()]*\))?"
    r"|'[^']++' (->) '[^']++') *$"
)
# A counter or a duration: numbers that are not what a line has to say about its item.
_INCIDENTAL = pattern(r"^\W*+\d++(?:/\d++|%|[).])|\d[\d.]{0,12}+ ?(?:[mµn]?s|sec)\b|\(\d++\.\d++\)$")
_NUMBER = pattern(r"(?<![\w.-])-?\d")


def fold(draft: Draft) -> bool:
    if _is_answer(draft):
        return False
    fewest = _FEWEST_ALIKE_IN_FAILURE if draft.capture.failed else _FEWEST_ALIKE
    series = _series(draft, fewest)
    in_series = {index for group in series for index, _ in group}
    items = _items(draft, fewest, without=in_series)
    return fold_groups(draft, [*series, *items], fewest=fewest // 3, label="similar lines") | echoes.fold(draft)


def _is_answer(draft: Draft) -> bool:
    """Whether the lines are probably what the command was run for, such as tags or the sizes of files."""
    capture = draft.capture
    enumerates = capture.programs & _ENUMERATORS and capture.programs <= _ENUMERATORS | _HELPERS
    return not capture.failed and (bool(enumerates) or len(draft.text) < _SMALLEST_SUCCESS_CHARS)


def _series(draft: Draft, fewest: int) -> list[Group]:
    """Lines that differ only in their numbers, or in the file that they are busy with."""
    remaining = list(draft.open_lines())
    copies_files = len(remaining) > _MOST_FINDINGS and any(map(_copies_files, draft.capture.invocations))
    series: dict[str, Group] = defaultdict(list)
    for index, line in remaining:
        on_a_file = _ON_A_FILE.match(line)
        if on_a_file and not is_trouble(verb := on_a_file[1] or on_a_file[2]):
            series[verb].append((index, ["file"]))
        elif copies_files and " " not in line:
            series["/"].append((index, ["file"]))
        else:
            series[" ".join(_HASH.sub("", line).translate(NO_DIGITS).split())].append((index, line.split()))
    alike = [group for group in series.values() if len(group) >= fewest // 3 and _is_routine(draft, group)]
    mostly_alike = sum(map(len, alike)) >= max(fewest, min(len(remaining) / 2, _MOST_FINDINGS))
    return alike if mostly_alike else []


def _copies_files(invocation: Invocation) -> bool:
    """Whether a program names each file as it goes, rather than being asked which files there are."""
    flags = " ".join(arg for place, arg in enumerate(invocation.args) if not place or arg.startswith("-"))
    lists = {"tar": r"--list|(?<!\S)-?[a-zA-Z]*t", "rsync": r"--dry-run|--list-only|(?<!\S)-[a-zA-Z]*n"}
    return invocation.program in lists and not re.search(lists[invocation.program], flags)


def _is_routine(draft: Draft, group: Group) -> bool:
    """Bare numbers are data, bare paths a listing, and each place in a file is something to mend."""
    first = " ".join(group[0][1])
    if not _WORD.search(first) and "%" not in first:
        return False
    is_path = " " not in first and ("/" in first or "." in first)
    return all(fields == group[0][1] for _, fields in group) or not (
        is_path or (len(group) <= _MOST_FINDINGS and _PLACE.match(first))
    )


def _items(draft: Draft, fewest: int, without: set[int]) -> list[Group]:
    """Lines that differ only in a name, where a list of the names says as much in far less."""
    entries = [(index, _INCIDENTAL.sub("", line).split()) for index, line in draft.open_lines() if index not in without]
    if draft.capture.failed:
        del entries[-_LAST_LINES_OF_FAILURE:]
    return [group for group in by_template(entries) if len(group) >= fewest and _names_say_all(draft, group)]


def _names_say_all(draft: Draft, group: Group) -> bool:
    rows = [fields for _, fields in group]
    varied = [values for column in zip(*rows, strict=True) if len(values := set(column)) > 1]
    if len(varied) != 1 or any(map(_NUMBER.search, varied[0])) or _PLACE.match(draft.lines[group[0][0]].strip()):
        return False
    names = unseen_names([[value] for value in varied[0]], [])
    return len(names) >= max(_FEWEST_ALIKE_IN_FAILURE, 0.9 * len(varied[0])) and sum(map(len, names)) < 0.6 * sum(
        len(" ".join(row)) for row in rows
    )
