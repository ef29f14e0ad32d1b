"""Choose the lines of a passage that show why it was found."""

from typing import NamedTuple

from capsule_plugins.knowledge.index import terms
from capsule_plugins.knowledge.search.query import Query


class Snippet(NamedTuple):
    first_line: int
    last_line: int
    text: str
    """Whole lines as they were indexed, or a part of one line with `…` where it was cut."""


def choose(query: Query, text: str, first_line: int, size: int, *, partial: bool) -> Snippet:
    """Give the lines of a passage that match the query best, in *size* characters."""
    lines = text.split("\n")
    weights = {term.text: term.weight for term in query.terms}
    if weights:
        held = [weights.keys() & terms.terms_of(line).split() for line in lines]
    else:
        weights = {query.text: 1.0}
        held = [{query.text} if query.text in line else set() for line in lines]
    start, end = _best_window(lines, held, weights, size)
    while start and len("\n".join(lines[start - 1 : end])) <= size:
        start -= 1
    while end - start > 1 and not lines[end - 1].strip():
        end -= 1
    while end - start > 1 and not lines[start].strip():
        start += 1
    shown = "\n".join(lines[start:end])
    at = _best_offset(shown, query, weights, size) if len(shown) > size else 0
    before, after = ("…" if partial or at > 0 else ""), ("…" if partial or at + size < len(shown) else "")
    return Snippet(first_line + start, first_line + end - 1, before + shown[at : at + size] + after)


def _best_window(lines: list[str], held: list[set[str]], weights: dict[str, float], size: int) -> tuple[int, int]:
    """Give the first span of lines within *size* whose terms weigh most. *held* has the terms of each line."""

    def window_from(start: int) -> tuple[int, int]:
        end, length = start + 1, len(lines[start])
        while end < len(lines) and (length := length + len(lines[end]) + 1) <= size:
            end += 1
        return start, end

    def worth(window: tuple[int, int]) -> float:
        start, end = window
        anywhere = sum(weights[term] for term in set().union(*held[start:end]))
        return round(anywhere + sum(weights[term] for term in held[start]) / 4, 6)

    starts = [at for at, found in enumerate(held) if found][:60] or [0]
    return max(map(window_from, starts), key=worth)


def _best_offset(line: str, query: Query, weights: dict[str, float], size: int) -> int:
    def worth(word: str) -> float:
        return sum(weights.get(term, 0) for term in set(terms.terms_of(word).split()))

    at = line.find(query.text)
    if at < 0:
        best = max(terms.WORD.finditer(line), key=lambda word: worth(word[0]), default=None)
        at = best.start() if best else 0
    at = max(0, min(at - size // 4, len(line) - size))
    space = line.find(" ", at, at + size // 8)
    return space + 1 if at and space >= 0 else at
