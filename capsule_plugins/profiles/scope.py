"""Tell which outputs the built-in profiles and rules may shorten: not the text that the agent asked to see."""

import re

from capsule_core import Capture
from capsule_core.rules import is_program_output

# Below this, markers and the recovery line eat what a rule could save.
SMALLEST_CHARS = 700
_SEARCHERS = frozenset({"grep", "egrep", "rg", "findstr", "select-string"})
# What the agent read is shown whole up to these sizes.
_HUGE_LOG_CHARS = 8_000
_HUGE_DATA_CHARS = 20_000
_LOG_FILE = r"(?i)(?:[._-]log|\.out|\.err|/syslog|/messages)(?:\.\d+|\.txt)?$|(?:^|/)log/"
_DATA_FILE = r"(?i)\.(?:json|jsonl|ndjson|geojson|har|csv|tsv)$"


def size(capture: Capture) -> int:
    """Count the characters of an output."""
    return sum(map(len, capture.lines)) + len(capture.lines)


def _is_huge_file(capture: Capture, pattern: str, chars: int) -> bool:
    """Say whether the agent read at least *chars* characters, all from files whose names match *pattern*."""
    if capture.kinds != {"read"} or size(capture) < chars:
        return False
    files = [capture.path] if capture.path else []
    for invocation in capture.invocations:
        if invocation.program not in ("cd", "echo", "wc"):
            files += [arg for arg in (*invocation.args, *invocation.inputs) if "." in arg or "/" in arg]
    return bool(files) and all(re.search(pattern, file) for file in files)


def is_open_to_rules(capture: Capture) -> bool:
    """Say whether this is a program's output of some size, or a long log file that was read."""
    return (is_program_output(capture) and size(capture) >= SMALLEST_CHARS) or is_huge_log(capture)


def may_hold_pytest(capture: Capture) -> bool:
    """Say whether to look for pytest's report. Its ends are clear enough to find it even in `git diff && pytest`."""
    runs_pytest = "pytest" in capture.programs and not capture.programs & _SEARCHERS
    return size(capture) >= SMALLEST_CHARS if runs_pytest else is_open_to_rules(capture)


def is_data(capture: Capture) -> bool:
    """Say whether this may be shortened as JSON or factored: a program printed it, or it is a long data file."""
    return size(capture) >= SMALLEST_CHARS and (
        is_program_output(capture) or _is_huge_file(capture, _DATA_FILE, _HUGE_DATA_CHARS)
    )


def is_huge_log(capture: Capture) -> bool:
    """Say whether the agent read a long log file."""
    return _is_huge_file(capture, _LOG_FILE, _HUGE_LOG_CHARS)
