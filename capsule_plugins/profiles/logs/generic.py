"""The rule for programs that no other rule knows: it hides only lines that repeat one another."""

import re
from collections import Counter, defaultdict

from capsule_core.plugin import Invocation
from capsule_core.rules import Draft, pattern, reports_problem
from capsule_plugins.profiles.lines import starts_with_place
from capsule_plugins.profiles.logs.outliers import NO_DIGITS, unseen_names
from capsule_plugins.profiles.logs.templates import Group, by_template, collapse_groups
from capsule_plugins.profiles.scope import is_wanted_list

# A short series may be the very result that a script was run for, unless the script failed.
_FEWEST_ALIKE = 40
_FEWEST_ALIKE_IN_FAILURE = 15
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
# A counter, a duration or an aside: numbers that are not what a line has to say about its item.
_INCIDENTAL = pattern(r"^\W*+\d++(?:/\d++|%|[).])|\d[\d.]{0,12}+ ?(?:[mµn]?s|sec)\b|\(\d[\d.]*+ ?[kKMG]?i?B?\)")
_NUMBER = pattern(r"(?<![\w.-])-?\d")
_LAST_LINES_OF_FAILURE = 5
_LARGEST_SHARE_OF_NAMES = 0.6
_SHORTEST_PASSAGE_CHARS = 160
_FEWEST_OPENING_LETTERS = 12
_SMALLEST_REPEATED_SHARE = 0.15


def apply(draft: Draft) -> None:
    """Collapse lines that differ only in numbers or in one name, and passages that are printed again."""
    if is_wanted_list(draft.capture):
        return
    fewest = _FEWEST_ALIKE_IN_FAILURE if draft.capture.failed else _FEWEST_ALIKE
    series = _numbered_groups(draft, fewest)
    items = _named_groups(draft, fewest, without={index for group in series for index, _ in group})
    collapse_groups(draft, [*series, *items], fewest=fewest // 3, label="similar lines")
    _hide_repeated_passages(draft)


def _numbered_groups(draft: Draft, fewest: int) -> list[Group]:
    """Find the lines that differ only in their numbers, or in the file that the program is busy with."""
    remaining = list(draft.open_lines())
    copies_files = len(remaining) > _MANY_LINES and any(map(_copies_files, draft.capture.invocations))
    series: dict[str, Group] = defaultdict(list)
    for index, line in remaining:
        on_a_file = _ON_A_FILE.match(line)
        if on_a_file and not reports_problem(verb := on_a_file[1] or "->"):
            series[verb].append((index, _sort_of_file(on_a_file[2] or on_a_file[3])))
        elif copies_files and " " not in line:
            series["/"].append((index, _sort_of_file(line)))
        else:
            series[" ".join(_HASH.sub("", line).translate(NO_DIGITS).split())].append((index, line.split()))
    alike = [group for group in series.values() if len(group) >= fewest // 3 and _is_routine(group)]
    mostly_alike = sum(map(len, alike)) >= max(fewest, min(len(remaining) / 2, _MANY_LINES))
    return alike if mostly_alike else []


def _sort_of_file(path: str) -> tuple[str, str]:
    """Give the fields by which only a file of a rare sort stands out, such as a key among sources."""
    _, dot, extension = path.rstrip("'\". ").rpartition("/")[2].rpartition(".")
    return "file", extension if dot else "folder" if path.endswith("/") else "plain"


def _copies_files(invocation: Invocation) -> bool:
    options = " ".join(arg for place, arg in enumerate(invocation.args) if not place or arg.startswith("-"))
    return invocation.program in _COPIERS and not re.search(_COPIERS[invocation.program], options)


def _is_routine(group: Group) -> bool:
    """Say whether a group is progress. Bare numbers are data, paths a listing, and places in files findings."""
    first = " ".join(group[0][1])
    if not _WORD.search(first) and "%" not in first:
        return False
    if all(fields == group[0][1] for _, fields in group):
        return True
    is_path = " " not in first and ("/" in first or "." in first)
    return not is_path and not (len(group) <= _MANY_LINES and starts_with_place(first))


def _named_groups(draft: Draft, fewest: int, *, without: set[int]) -> list[Group]:
    """Find the lines that differ only in a name, where a list of the names says as much."""
    lines = [(index, line) for index, line in draft.open_lines() if index not in without]
    if draft.capture.failed:
        del lines[-_LAST_LINES_OF_FAILURE:]
    # Such lines agree in their first word or their last, which is far quicker to find out than their template.
    firsts = [line.lstrip().partition(" ")[0].translate(NO_DIGITS) for _, line in lines]
    lasts = [line.rpartition(" ")[2].translate(NO_DIGITS) for _, line in lines]
    common = {word for word, count in (Counter(firsts) | Counter(lasts)).items() if count >= fewest}
    entries = [
        (index, _INCIDENTAL.sub("", line).split())
        for (index, line), first, last in zip(lines, firsts, lasts, strict=True)
        if first in common or last in common
    ]
    return [group for group in by_template(entries) if len(group) >= fewest and _names_say_all(group, fewest)]


def _names_say_all(group: Group, fewest: int) -> bool:
    rows = [fields for _, fields in group]
    varied = [values for column in zip(*rows, strict=True) if len(values := set(column)) > 1]
    if len(varied) != 1 or any(map(_NUMBER.search, varied[0])) or starts_with_place(rows[0][0]):
        return False
    names = unseen_names([[value] for value in varied[0]], [])
    are_listed = len(names) >= max(fewest, 0.9 * len(varied[0]))
    return are_listed and sum(map(len, names)) < _LARGEST_SHARE_OF_NAMES * sum(len(" ".join(row)) for row in rows)


def _hide_repeated_passages(draft: Draft) -> None:
    """Hide a passage that the output has shown already. Its first line stays, to say which passage it is."""
    lines = draft.lines
    repeated: list[int] = []
    firsts: dict[str, int] = {}
    end = 0
    for index, line in draft.open_lines():
        first = firsts.setdefault(line, index) if index >= end else index
        if first == index or sum(map(str.isalpha, line[:100])) < _FEWEST_OPENING_LETTERS:
            continue
        end = index + 1
        while (
            (earlier := first + end - index) < index
            and end < len(lines)
            and lines[end] == lines[earlier]
            and draft.is_open(end)
            and earlier not in draft.hidden
        ):
            end += 1
        if sum(map(len, lines[index + 1 : end])) >= _SHORTEST_PASSAGE_CHARS:
            repeated += range(index + 1, end)
    # Source that a script printed repeats itself too, though seldom much.
    if repeated and sum(len(lines[index]) for index in repeated) >= _SMALLEST_REPEATED_SHARE * len(draft.open_text()):
        draft.hide(repeated, "continues as above")
