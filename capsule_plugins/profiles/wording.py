"""What every profile needs to know of a line, and the phrases that their notes share."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from capsule_core.rules import pattern

# Matched against lower-case text, which is several times quicker than ignoring case.
_TROUBLE = pattern(
    r"err(?:or|\b)|fail|fatal|warn|exception|panic|traceback|critical|severe|denied|refused|missing|cannot|can't"
    r"|could not|unable|not found|no such|invalid|time(?:d )?out|abort|killed|corrupt|mismatch|not ok|[✗✘✖×]"
)
_EXAMINED_CHARS = 2_000
_UNSTEADY = pattern(r"0x[0-9a-fA-F]{6,}|\d\d:\d\d:\d\d(?:[.,]\d+)?|duration_ms: [\d.]+")
_FINDING = pattern(r"[^\s:(]*\.[A-Za-z]\w*[:(]\d")
_RULE = pattern(r"([-=*_─━])\1{14,}+$")
PLACES_IN_FULL = 12
MOST_NAMES = 40
_TALLY = pattern(r"\d (?:passed|failed)")


def is_trouble(line: str) -> bool:
    """Whether a line has a word that reports a problem."""
    return _TROUBLE.search(line[:_EXAMINED_CHARS].lower()) is not None


def is_tally(line: str) -> bool:
    return "ed" in line and _TALLY.search(line) is not None


def steady(line: str) -> str:
    """The line without the addresses and times that differ between two failures with one cause."""
    return _UNSTEADY.sub("", line)


def is_finding(line: str) -> bool:
    """Whether a line starts with a place in a file."""
    return _FINDING.match(line) is not None


def is_rule(line: str) -> bool:
    return _RULE.match(line) is not None


def indent_of(line: str) -> int:
    return len(line) - len(line.lstrip())


def listed(items: Sequence[str], most: int, separator: str = ", ") -> str:
    """Join at most *most* items, and say how many others there are."""
    rest = f"{separator}and {len(items) - most} more" if len(items) > most else ""
    return separator.join(items[:most]) + rest


def places(found: Iterable[tuple[str, str]], most: int = MOST_NAMES) -> str:
    """Each path with its line. Of many, a path is given once, and past *most* only the files are named."""
    distinct = list(dict.fromkeys(found))
    if len(distinct) <= PLACES_IN_FULL:
        return ", ".join(f"{path}:{line}".rstrip(":") for path, line in distinct)
    files: dict[str, list[str]] = defaultdict(list)
    for path, line in distinct[:most]:
        files[path].append(line)
    rest = f", and {len(distinct) - most} more" if len(distinct) > most else ""
    if other_files := list(dict.fromkeys(path for path, _ in distinct if path not in files)):
        rest += f", also in {listed(other_files, MOST_NAMES)}"
    return ", ".join(f"{path}:{','.join(numbers)}" for path, numbers in files.items()) + rest
