"""The profile for `git log` in its default format."""

from collections.abc import Sequence
from itertools import pairwise

from capsule_core import Capture, Selection
from capsule_core.rules import is_whole, pattern

_COMMIT = pattern(r"commit ([0-9a-f]{40,64})( \(.*\))?$")
_AUTHOR = pattern(r"Author: (.*) <([^<>]*)>$")
_DATE = pattern(r"Date: +(\S.*)")
_STAT = pattern(r" (\S[^|]*+)\| +(\d+) [+-]+$")
_FEWEST_COMMITS = 5


def select(capture: Capture) -> Selection | None:
    """Rewrite a log with one line for each commit's header, and each author's address once."""
    lines = capture.lines
    starts = [index for index, line in enumerate(lines) if line.startswith("commit ") and _COMMIT.match(line)]
    if len(starts) < _FEWEST_COMMITS or capture.kinds != {"other"} or any(line.startswith("diff --") for line in lines):
        return None
    if not is_whole(capture):
        return None
    out = [*lines[: starts[1]], "[older commits, one a line: hash, date, author, subject]"]
    addresses: dict[str, str] = {}
    for start, stop in pairwise([*starts[1:], len(lines)]):
        out += _compact(lines[start:stop], addresses)
    return Selection(summary="\n".join(out))


def _compact(commit: Sequence[str], addresses: dict[str, str]) -> list[str]:
    """Put a commit's header on one line. One in another format comes back as it is."""
    merge = commit[1:2] if commit[1:2] and commit[1].startswith("Merge: ") else []
    rest = [line for line in commit[1 + len(merge) :] if line.strip()]
    title = _COMMIT.match(commit[0])
    if not (title and len(rest) > 2 and (author := _AUTHOR.match(rest[0])) and (date := _DATE.match(rest[1]))):
        return list(commit)
    name = author[1] if addresses.get(author[1]) == author[2] else f"{author[1]} <{author[2]}>"
    addresses[author[1]] = author[2]
    head = f"{title[1]}{title[2] or ''} {date[1]} {name}: {rest[2].strip()}"
    body = rest[3:]
    if len(body) > 1 and body[-1].startswith(" 1 file changed, ") and (stat := _STAT.match(body[-2])):
        # The totals say exactly what the bar of one file draws.
        body[-2:] = [f" {stat[1].rstrip()} | {stat[2]},{body[-1]}"]
    return [head, *(f"    {line}" for line in merge), *body]
