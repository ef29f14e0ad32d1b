"""The profile for large searches."""

import itertools
import re

from capsule_core import Capture, Selection

_PREFIX = re.compile(r"(?:([^\s:]+):)?(?:\d+[:-])?")
_LONGEST_HIT = 1_000
_MATCHES_PER_HIT = 3
_AROUND = 80


def select(capture: Capture) -> Selection | None:
    """Cut each hit in minified or generated text down to its matches.

    Every hit stays, even in test files: the agent goes on to read around them.
    """
    terms = _terms(capture)
    reworded: dict[int, str] = {}
    first_hits: dict[str | None, int] = {}
    for at, line in enumerate(capture.lines):
        if prefix := _PREFIX.match(line, 0, 400):
            first_hits.setdefault(prefix[1], at)
            if len(line) > _LONGEST_HIT:
                reworded[at] = _around_matches(line, prefix.end(), terms)
    # If the host's limit forces a cut, every file is still named.
    return Selection(reworded=reworded, essential=set(first_hits.values()))


def _terms(capture: Capture) -> list[str]:
    """Give the literal parts of what was searched for. The pattern itself may be in any dialect, or slow."""
    patterns = [capture.query]
    for invocation in capture.invocations[:3]:
        if invocation.program not in ("cd", "head", "tail", "sed", "sort"):
            patterns += [arg for arg in invocation.args if not arg.startswith("-") and arg != "grep"][:1]
    literals = re.findall(r"[\w :=-]{3,}", re.sub(r"\\[a-zA-Z]", "|", "|".join(patterns)))
    return [literal.strip() for literal in literals if literal.strip()][:20]


def _around_matches(line: str, start: int, terms: list[str]) -> str:
    matches = re.compile("|".join(map(re.escape, terms)) or "(?!)", re.IGNORECASE).finditer(line, start)
    spans = [match.span() for match in itertools.islice(matches, _MATCHES_PER_HIT)] or [(start, start + _AROUND)]
    text, shown_to = line[:start], start
    for first, last in spans:
        if first - _AROUND > shown_to:
            text += f"[… {first - _AROUND - shown_to:,} characters omitted …]"
            shown_to = first - _AROUND
        text += line[shown_to : last + _AROUND]
        shown_to = max(shown_to, last + _AROUND)
    return text + (f"[… {len(line) - shown_to:,} characters omitted]" if shown_to < len(line) else "")
