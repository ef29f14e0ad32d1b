"""The profile for `git log` in its default format."""

from collections.abc import Sequence
from itertools import pairwise

from capsule_core import Capture, Selection
from capsule_core.rules import pattern

_COMMIT = pattern(r"commit ([0-9a-f]{40,64})( \(.*\))?$")
_AUTHOR = pattern(r"Author: (.*) <([^<>]*)>$")
_DATE = pattern(r"Date: +\w{3} (\w{3} \d+) [\d:]{8} (\d{4}) [+-]\d{4}$")
_STAT = pattern(r" (\S[^|]*+)\| +(\d+) ([+-]+)$")
_ONE_FILE = pattern(r" 1 file changed(?:, (\d+) insertions?\(\+\))?(?:, (\d+) deletions?\(-\))?$")
_FEWEST_COMMITS = 5
_MOST_COMMITS = 300
_HASH_DIGITS = 10


def select(capture: Capture) -> Selection | None:
    """Rewrite a log with a line for each commit. No message or file name is dropped."""
    lines, numbers = capture.lines, capture.numbers
    starts = [index for index, line in enumerate(lines) if line.startswith("commit ") and _COMMIT.match(line)]
    if len(starts) < _FEWEST_COMMITS or capture.kinds != {"other"} or any(line.startswith("diff --") for line in lines):
        return None
    end = starts[_MOST_COMMITS] if len(starts) > _MOST_COMMITS else len(lines)
    if numbers[end - 1] != end or (end < len(lines) and (capture.failed or len(capture.invocations) > 1)):
        return None
    # The newest commit stays as git wrote it, with its full hash and time.
    out = [*lines[: starts[1]], "[older commits, one a line: hash, day, author, subject]"]
    authors: set[str] = set()
    for start, stop in pairwise([*starts[1:_MOST_COMMITS], end]):
        out += _compact(lines[start:stop], authors)
    if end < len(lines):
        out.append(f"[lines {numbers[end]}-{numbers[-1]} omitted: older commits]")
    return Selection(summary="\n".join(out))


def _compact(commit: Sequence[str], authors: set[str]) -> list[str]:
    """Put a commit's header on one line. One in another format comes back as it is."""
    merge = commit[1:2] if commit[1:2] and commit[1].startswith("Merge: ") else []
    rest = [line for line in commit[1 + len(merge) :] if line.strip()]
    title = _COMMIT.match(commit[0])
    if not (title and len(rest) > 2 and (author := _AUTHOR.match(rest[0])) and (date := _DATE.match(rest[1]))):
        return list(commit)
    name = author[1] if author[0] in authors else f"{author[1]} <{author[2]}>"
    authors.add(author[0])
    head = f"{title[1][:_HASH_DIGITS]}{title[2] or ''} {date[1]} {date[2]} {name}: {rest[2].strip()}"
    body = rest[3:]
    if len(body) > 1 and (stat := _STAT.match(body[-2])) and (total := _ONE_FILE.match(body[-1])):
        body[-2:] = [f" {stat[1].rstrip()} | {stat[2]} (+{total[1] or 0} -{total[2] or 0})"]
    return [head, *(f"    {line}" for line in merge), *body]
