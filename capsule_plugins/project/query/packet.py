"""Choose what a query shows, and lay it out. A packet takes a piece only if all of it stays within the budget."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from capsule_plugins.project.project import Project
from capsule_plugins.project.query.budget import Budget, Cost
from capsule_plugins.project.query.excerpts import Match, Span, excerpt
from capsule_plugins.project.query.ranking import Results


class Piece(NamedTuple):
    """The lines of one match that a packet shows."""

    match: Match
    spans: Sequence[Span]
    text: str
    cost: Cost

    @property
    def is_cut(self) -> bool:
        return list(self.spans) != [(self.match.first, self.match.last)]


def _inside(inner: Match, outer: Match) -> bool:
    return inner.file == outer.file and outer.first <= inner.first and inner.last <= outer.last


def heading(path: str) -> str:
    return f"== {path}\n"


class Packet:
    """The pieces of code that a query shows."""

    def __init__(self, project: Project, budget: Budget, reserved: Cost, mentions: Mapping[int, str]) -> None:
        """Start with *reserved* spent on preface and footer.

        A file's line in *mentions* is paid for until it has code.
        """
        self._project, self._budget, self._reserved = project, budget, reserved
        self._mentions = {file: budget.cost(line) for file, line in mentions.items()}
        self.pieces: list[Piece] = []

    def shows(self, match: Match) -> bool:
        return any(_inside(match, piece.match) and not piece.is_cut for piece in self.pieces)

    def offer(self, match: Match, spans: Sequence[Span]) -> bool:
        """Take these lines of *match*, in place of any pieces within it, if there is room."""
        if not spans or any(_inside(match, piece.match) and match != piece.match for piece in self.pieces):
            return False
        kept, text = [piece for piece in self.pieces if not _inside(piece.match, match)], self._text(match, spans)
        used = self._total(kept)
        if not self._budget.allows(used.plus(Cost(len(text) / 8, len(text)))):
            return False  # Too long at any price, so not worth counting.
        pieces = [*kept, Piece(match, spans, text, self._budget.cost(text))]
        if fits := self._budget.allows(self._total(pieces)):
            self.pieces = pieces
        return fits

    def in_order(self, files: Sequence[int], wanted: Sequence[Match]) -> list[Piece]:
        """Give the pieces by file and line, but start with the first of *wanted* that is shown, and with its file."""
        lead = next((piece for match in wanted for piece in self.pieces if _inside(match, piece.match)), None)
        files = [lead.match.file, *files] if lead else files
        return sorted(self.pieces, key=lambda piece: (piece != lead, files.index(piece.match.file), piece.match.first))

    def render(self, pieces: Sequence[Piece]) -> str:
        parts, current = [], None
        for piece in pieces:
            if piece.match.file != current:
                current = piece.match.file
                parts.append(heading(self._project.index.paths[current]))
            parts.append(piece.text)
        return "".join(parts)

    def _total(self, pieces: list[Piece]) -> Cost:
        shown = {piece.match.file for piece in pieces}
        headings = [self._budget.cost(heading(self._project.index.paths[file])) for file in shown]
        mentions = [cost for file, cost in self._mentions.items() if file not in shown]
        return functools.reduce(Cost.plus, [self._reserved, *headings, *mentions, *(piece.cost for piece in pieces)])

    def _text(self, match: Match, spans: Sequence[Span]) -> str:
        # A whole body shows its own name, but not its class's.
        label = match.name if match.is_part else match.owner
        if list(spans) != [(match.first, match.last)]:
            label = f"{match.name} (cut from {match.first}-{match.last})".lstrip()
        labels = [f" {label}" if label else "", *[""] * (len(spans) - 1)]
        return "".join(
            f"@{first}-{last}{label}\n{self._project.text(match.file, first, last)}\n"
            for (first, last), label in zip(spans, labels, strict=True)
        )


_THRIFT = 0.8
"""Matches are taken by likelihood over size to this power: 0 would ignore size, 1 is utility per token."""
_HEADING_CHARS = 100
_EXCERPT_WORTH, _EXCERPT_CHARS = 0.4, 900
_SURE_CHARS = 3000
"""The best match goes first if it is no longer than this. A longer one has to earn its room."""


class _Option(NamedTuple):
    is_sure: bool
    value: float
    match: Match
    is_whole: bool


def _options(project: Project, match: Match, results: Results, longest: int, is_best: bool) -> Iterator[_Option]:
    def value(worth: float, size: int) -> float:
        return worth * match.likelihood / float(size + _HEADING_CHARS) ** _THRIFT  # type: ignore[no-any-return]

    for shape in dict.fromkeys([results.wholes.get(match, match), match]):
        size = len(project.text(shape.file, shape.first, shape.last))
        if size <= longest:
            yield _Option(is_best and size <= _SURE_CHARS, value(1, size), shape, True)
    if is_best or size > min(longest, 1.5 * _EXCERPT_CHARS):
        yield _Option(is_best and size > longest, value(_EXCERPT_WORTH, min(size, _EXCERPT_CHARS)), match, False)


def pack(packet: Packet, project: Project, matches: list[Match], results: Results, longest: int) -> None:
    """Offer the matches to *packet* by worth: whole if at most *longest* characters and there is room, else cut."""
    options = [each for match in matches for each in _options(project, match, results, longest, match == matches[0])]
    for _, _, match, is_whole in sorted(options, key=lambda option: option[:2], reverse=True):
        if packet.shows(match) or (is_whole and packet.offer(match, [(match.first, match.last)])):
            continue
        # The best match is cut down for as long as it takes to fit.
        is_best, room = match == matches[0], min(longest, _EXCERPT_CHARS)
        while (is_best or not is_whole) and room >= 50 and all(piece.match != match for piece in packet.pieces):
            packet.offer(match, excerpt(project, match, results.term_weights, results.task, room))
            room = room // 2 if is_best else 0
