"""What every profile needs to know of a line, and the phrases that their notes share."""

from collections.abc import Sequence

from capsule_plugins.profiles.lazy import pattern

# Matched against lower-case text, which is several times quicker than ignoring case.
_TROUBLE = pattern(
    r"err(?:or|\b)|fail|fatal|warn|exception|panic|traceback|critical|severe|denied|refused|missing|cannot|can't"
    r"|could not|unable|not found|no such|invalid|time(?:d )?out|abort|killed|corrupt|mismatch|not ok|[✗✘✖×]"
)
_EXAMINED_CHARS = 2_000
_TALLY = pattern(r"\d (?:passed|failed)")


def is_trouble(line: str) -> bool:
    """Whether a line has a word that reports a problem."""
    return _TROUBLE.search(line[:_EXAMINED_CHARS].lower()) is not None


def is_tally(line: str) -> bool:
    return "ed" in line and _TALLY.search(line) is not None


def indent_of(line: str) -> int:
    return len(line) - len(line.lstrip())


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def listed(items: Sequence[str], most: int, separator: str = ", ") -> str:
    """Join at most *most* items, and say how many others there are."""
    rest = f"{separator}and {len(items) - most} more" if len(items) > most else ""
    return separator.join(items[:most]) + rest
