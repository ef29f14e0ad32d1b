"""Picks the passing tests that are worth a look: the slow ones, and those that had something to say."""

from collections.abc import Sequence
from itertools import pairwise

from capsule_core.rules import pattern
from capsule_plugins.profiles.wording import is_trouble

_DURATION = pattern(r"(?<![\w.])(\d{1,9}(?:\.\d+)?) ?(m?)s(?:ec)?\b")
_TAP_DURATION = pattern(r" +duration_ms: (\d{1,9})")
# A warning, a retry, or words in brackets at the end of the line.
_REMARK = pattern(r"(?i:warn(?:ing)?:|\bflaky\b|\bretr(?:y|ied|ies) ?[x#]?\d)| \([^()]*?[a-z]{3} [^()]*+\)$")
_END_CHARS = 80
_SLOW_SECONDS = 0.25
_TIMES_THE_MEDIAN = 5
_MOST_SLOW = 3
_MOST_REMARKS = 5


def notable(lines: Sequence[str], passed: Sequence[int]) -> list[int]:
    seconds = {index: _seconds(lines, index) for index in passed}
    ranked = sorted(passed, key=seconds.__getitem__)
    least = max(_SLOW_SECONDS, _TIMES_THE_MEDIAN * seconds[ranked[len(ranked) // 2]])
    slow = [index for index in ranked[-_MOST_SLOW:] if seconds[index] >= least]
    remarks = [index for index in passed if _REMARK.search(lines[index][-_END_CHARS:])]
    # An unindented line between two indented passes was printed by the second test.
    printed = [
        index
        for before, index in pairwise(passed)
        if index == before + 2 and _is_printed(lines[index - 1], lines[index])
    ]
    return [*slow, *(index for few in (remarks, printed) if len(few) <= _MOST_REMARKS for index in few)]


def _is_printed(line: str, result: str) -> bool:
    return line[:1].isalnum() and result[:1].isspace() and not is_trouble(line)


def _seconds(lines: Sequence[str], index: int) -> float:
    """Nought where no time is given: some runners give one only for slow tests."""
    if index + 2 < len(lines) and (detail := _TAP_DURATION.match(lines[index + 2])):
        return int(detail[1]) / 1000
    times = _DURATION.findall(lines[index][-_END_CHARS:])
    return float(times[-1][0]) / (1000 if times[-1][1] else 1) if times else 0
