"""Choose the lines of a file to show, within a size."""

import math
import re
from collections.abc import Iterable, Sequence

_CONTEXT_LINES = 3
_LONGEST_BLOCK = 60
_MOST_TERMS = 32
_MOST_HITS = 2_000
_WEAKEST_SHARE = 0.4
"""Lines that score under this share of the best one only hold the query's common words."""


def page(lines: Sequence[str], wanted: Iterable[int], max_chars: int, *, prefix_chars: int = 0) -> list[int]:
    """Give the leading indexes of *wanted* that fit, and always the first."""
    chosen: list[int] = []
    for index in wanted:
        max_chars -= prefix_chars + len(lines[index])
        if chosen and max_chars < 0:
            break
        chosen.append(index)
    return chosen


def terms_of(query: str) -> list[str]:
    """The whole query counts as a term too, so that a literal match comes first and punctuation can be found."""
    query = query.strip().casefold()
    return list(dict.fromkeys([query, *re.findall(r"\w+", query)]))[:_MOST_TERMS]


def ranked_hits(lines: Sequence[str], wanted: range, query: str) -> list[int]:
    """Give the indexes of the lines that match, the best first. Rare terms weigh most."""
    folded = [line.casefold() for line in lines]
    scores: dict[int, float] = {}
    for term in terms_of(query):
        hits = [index for index in wanted if term in folded[index]]
        whole_word = re.compile(rf"(?<![^\W_]){re.escape(term)}(?![^\W_])")
        for index in hits:
            weight = math.log(1 + len(wanted) / len(hits)) * (1 if whole_word.search(folded[index]) else 0.5)
            scores[index] = scores.get(index, 0) + weight
    floor = max(scores.values(), default=0) * _WEAKEST_SHARE
    return sorted((index for index in scores if scores[index] >= floor), key=lambda index: (-scores[index], index))


def around(lines: Sequence[str], wanted: range, hits: Sequence[int], max_chars: int) -> list[int]:
    """Give each hit with the block that it opens, or a few neighbours, or alone: the most that still fits."""
    chosen: set[int] = set()
    for hit in hits[:_MOST_HITS]:
        start, stop = max(wanted.start, hit - _CONTEXT_LINES), hit + _CONTEXT_LINES + 1
        for window in (range(start, max(stop, _block_end(lines, hit))), range(start, stop), range(hit, hit + 1)):
            fresh = [index for index in window if index < wanted.stop and index not in chosen]
            if (size := sum(len(lines[index]) for index in fresh)) <= max_chars:
                chosen.update(fresh)
                max_chars -= size
                break
    return sorted(chosen) or list(hits[:1])


def clipped(line: str, query: str, max_chars: int) -> str:
    """Give the stretch of an overlong line that holds the query, or its start."""
    found = (re.search(re.escape(term), line, re.IGNORECASE) for term in terms_of(query))
    start = max(0, next((match.start() for match in found if match), 0) - max_chars // 2)
    before, after = (
        f"[… {count:,} characters omitted …]" if count > 0 else "" for count in (start, len(line) - start - max_chars)
    )
    return before + line[start : start + max_chars] + after


def _block_end(lines: Sequence[str], opener: int) -> int:
    """The index after the lines that are indented under *opener*, with the bracket that closes them."""
    depth, end = _indent(lines[opener]), opener + 1
    for index in range(opener + 1, min(len(lines), opener + _LONGEST_BLOCK)):
        if text := lines[index].strip():
            indent = _indent(lines[index])
            if indent < depth or (indent == depth and text[0] not in "{)]}"):
                break
            end = index + 1
    return end


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())
