"""Single lines about checks and runs, which commands and reports share."""

from collections.abc import Iterator

from capsule_plugins.kit.formatting import counted
from capsule_plugins.research.plan.checks import CheckResult, Evaluation
from capsule_plugins.research.record.history import Attempt

_SHOWN_FILES = 8


def mark(passed: object, error: object) -> str:
    """Give the word for how a check came out."""
    if error:
        return "ERROR"
    return "pass" if passed else "FAIL"


def check_line(check: CheckResult) -> str:
    """Give a check's result as one indented line."""
    line = f"  {mark(check.passed, check.error):5} {check.id}: {check.detail}"
    return f"{line}: {check.error}" if check.error else line


def control_line(check: CheckResult) -> str:
    """Say how a prediction came out under the negative control, with its values."""
    return f"Under the negative control, {check.id}: {check.detail}" + (f": {check.error}" if check.error else "")


def evaluation_lines(evaluation: Evaluation) -> Iterator[str]:
    """Give a line for each check, each prediction under the control, and each fault."""
    yield from map(check_line, evaluation.checks)
    yield from map(control_line, evaluation.control)
    yield from (f"Broken: {fault}." for fault in evaluation.faults)


def size_in_words(size: int) -> str:
    for unit, factor in (("GB", 10**9), ("MB", 10**6), ("kB", 10**3)):
        if size >= factor:
            return f"{size / factor:.1f} {unit}"
    return counted(size, "byte")


def other_files_line(attempt: Attempt) -> str:
    """List what a run wrote outside results/, or give nothing."""
    if not (attempt.end and attempt.end.other_file_count):
        return ""
    sizes = list(attempt.end.other_files.items())[:_SHOWN_FILES]
    rest = attempt.end.other_file_count - len(sizes)
    listed = ", ".join(f"{name} ({size_in_words(size)})" for name, size in sizes) + (
        f" and {rest:,} more" if rest else ""
    )
    return f"Also written, and kept in runs/{attempt.name}: {listed}."
