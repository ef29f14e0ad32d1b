"""Tells a program's output, which may be folded, from text that the agent asked to see."""

import re

from capsule_core import Capture

# Below this, markers and the recovery line eat what a fold could save.
SMALLEST_CHARS = 700
SEARCHERS = frozenset({"grep", "egrep", "rg", "findstr", "select-string"})
# What the agent read is shown whole up to these sizes.
_HUGE_LOG_CHARS = 8_000
_HUGE_DATA_CHARS = 20_000
_SMALLEST_SUCCESS_CHARS = 3_000
_ENUMERATORS = frozenset({"git", "du", "df", "wc", "stat", "ps", "last"})
_HELPERS = frozenset({"cd", "echo", "sort", "uniq", "head", "tail", "cut", *SEARCHERS})
_LOG_FILE = r"(?i)(?:[._-]log|\.out|\.err|/syslog|/messages)(?:\.\d+|\.txt)?$|(?:^|/)log/"
_DATA_FILE = r"(?i)\.(?:json|jsonl|ndjson|geojson|har|csv|tsv)$"


def size(capture: Capture) -> int:
    return sum(map(len, capture.lines)) + len(capture.lines)


def _is_huge_file(capture: Capture, pattern: str, chars: int) -> bool:
    """Whether all that the agent read is files with such names, and much of them."""
    if size(capture) < chars or capture.kinds != {"read"}:
        return False
    files = [capture.path] if capture.path else []
    for invocation in capture.invocations:
        if invocation.program not in ("cd", "echo", "wc"):
            files += [arg for arg in (*invocation.args, *invocation.inputs) if "." in arg or "/" in arg]
    return bool(files) and all(re.search(pattern, file) for file in files)


def is_program_output(capture: Capture) -> bool:
    """False if any of it is source, hits or a diff, or lines that the agent has picked out already."""
    if capture.tool in ("edit", "write", "plan", "agent") or capture.kinds != {"other"}:
        return False
    return size(capture) >= _HUGE_LOG_CHARS or not any(
        each.piped and each.program in SEARCHERS and "-v" not in each.args for each in capture.invocations
    )


def is_answer(capture: Capture) -> bool:
    """Whether lines that look alike are probably what the command was run for, such as commits or files' sizes."""
    enumerates = capture.programs & _ENUMERATORS and capture.programs <= _ENUMERATORS | _HELPERS
    return not capture.failed and (bool(enumerates) or size(capture) < _SMALLEST_SUCCESS_CHARS)


def is_data(capture: Capture) -> bool:
    return size(capture) >= SMALLEST_CHARS and (
        is_program_output(capture) or _is_huge_file(capture, _DATA_FILE, _HUGE_DATA_CHARS)
    )


def is_huge_log(capture: Capture) -> bool:
    return _is_huge_file(capture, _LOG_FILE, _HUGE_LOG_CHARS)
