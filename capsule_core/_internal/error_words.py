"""The one list of words by which Capsule tells that a line reports an error."""

import re

ERROR_WORDS = (
    "error", "fail", "fatal", "exception", "panic", "traceback", "assert", "critical", "severe", "problem", "not ok",
    "abort", "killed", "segmentation", "timed out", "timeout", "denied", "refused", "corrupt", "mismatch",
    "cannot", "can't", "could not", "unable", "not found", "no such", "missing", "invalid", "undefined", "unexpected",
    "fehler", "erreur", "✗", "✘", "✖", "×",
)  # fmt: skip
"""In lower case. Each also counts as part of a longer word, as in `KeyError` or `failures`."""

_EXAMINED_CHARS = 2_000
_FAILURE_COUNT = r"(?i)\b[1-9]\d* (?:failed|failing|failures?|errors?)\b|^(?:FAILED \(|# fail [1-9])"


def reports_error(line: str) -> bool:
    """Say whether a line has an error word, `err` for short, or pytest's mark `E`. A warning is no error."""
    lowered = line[:_EXAMINED_CHARS].lower()
    has_word = any(map(lowered.__contains__, ERROR_WORDS))
    return has_word or line.startswith("E ") or ("err" in lowered and re.search(r"err\b", lowered) is not None)


def counts_failures(line: str) -> bool:
    """Say whether a line gives a number of failures, as the verdict of a test run or a linter does."""
    return re.search(_FAILURE_COUNT, line[:300]) is not None


def reports_problem(line: str) -> bool:
    """Say whether a line reports an error or a warning."""
    return reports_error(line) or "warn" in line[:_EXAMINED_CHARS].lower()
