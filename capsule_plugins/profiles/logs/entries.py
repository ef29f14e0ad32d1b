"""The rule for logs: lines with a time or a level."""

from itertools import pairwise

from capsule_core.rules import Draft, pattern
from capsule_plugins.profiles.lines import may_hold
from capsule_plugins.profiles.logs.templates import Group, by_template, collapse_groups
from capsule_plugins.profiles.scope import is_wanted_list

_CUES = (":0", ":1", ":2", ":3", ":4", ":5", "TRACE", "DEBUG", "INFO", "NOTICE", "WARN", "ERROR", "FINE")
# The look-behind steps over the year in an access log's `25/Dec/2026:10:00:00`.
_TIME = pattern(r"(?:\d{4}-\d\d-\d\d[T ])?(?<!/\d\d)(\d\d):(\d\d):(\d\d)(?:[.,]\d+)?")
_LEVEL = pattern(r"\W{0,2}(?:TRACE|DEBUG|INFO|NOTICE|WARN|WARNING|ERROR|FINE)\b")
_ANY_LEVEL = pattern(r"\b(?:(?i:trace|debug|info|notice)\b|WARN|ERROR)")
_SHORTEST_WITHOUT_LEVELS = 12_000
_TIME_WITHIN = 100
_FEWEST_LINES = 30
_FEWEST_ALIKE = 6
_MOST_PAUSES = 3
_TIMES_THE_USUAL = 5


def apply(draft: Draft) -> None:
    """Collapse the entries that share a template."""
    if len(draft.lines) < _FEWEST_LINES or not may_hold(draft, _CUES) or _is_dated_list(draft):
        return
    entries: Group = []
    clock: dict[int, int] = {}
    for index, line in draft.open_lines():
        if time := _TIME.search(line, 0, _TIME_WITHIN):
            clock[index] = 3600 * int(time[1]) + 60 * int(time[2]) + int(time[3])
            entries.append((index, _TIME.sub("0", line).split()))
        elif _LEVEL.match(line):
            entries.append((index, line.split()))
    if len(entries) < _FEWEST_LINES:
        return
    draft.keep(_around_pauses(clock))
    collapse_entries(draft, entries)


def _is_dated_list(draft: Draft) -> bool:
    """Say whether this lists files, commits or jobs: they have times too, but no levels, and are seldom long."""
    is_short = not draft.capture.failed and len(draft.text) < _SHORTEST_WITHOUT_LEVELS
    return is_wanted_list(draft.capture) or (is_short and not _ANY_LEVEL.search(draft.text))


def _around_pauses(clock: dict[int, int]) -> list[int]:
    """Find the lines on both sides of the few silences that are far longer than the log's usual step."""
    steps = sorted((clock[later] - clock[earlier], earlier, later) for earlier, later in pairwise(clock))
    if len(steps) <= _MOST_PAUSES:
        return []
    least = _TIMES_THE_USUAL * max(1, steps[len(steps) * 9 // 10][0])
    return [index for seconds, *pair in steps[-_MOST_PAUSES:] if seconds >= least for index in pair]


def collapse_entries(draft: Draft, entries: Group) -> bool:
    """Collapse log entries, each given as its index and its words. Say whether any was hidden."""
    return collapse_groups(draft, by_template(entries), fewest=_FEWEST_ALIKE, label="similar log lines")
