"""Choose what a query shows, and lay it out. A packet takes a piece only if all of it stays within the budget."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from capsule_plugins.project.index.segment import Floats
from capsule_plugins.project.project import Project
from capsule_plugins.project.query.budget import Budget, Cost
from capsule_plugins.project.query.excerpts import Match, Span, excerpt, line_chances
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
        self._heading_cost = functools.cache(lambda file: budget.cost(heading(project.index.paths[file])))
        self.pieces: list[Piece] = []

    def shows(self, match: Match) -> bool:
        return any(_inside(match, piece.match) and not piece.is_cut for piece in self.pieces)

    def touches(self, match: Match) -> bool:
        return any(_inside(match, piece.match) for piece in self.pieces)

    def has_room(self, match: Match, chars: int) -> bool:
        """Say whether so many characters of *match* could fit at any price. If not, they are not worth counting."""
        return self._budget.allows(self._total(self._outside(match)).plus(Cost(chars / 8, chars)))

    def offer(self, match: Match, spans: Sequence[Span]) -> bool:
        """Take these lines of *match*, in place of any pieces within it, if there is room."""
        if not spans or any(_inside(match, piece.match) and match != piece.match for piece in self.pieces):
            return False
        if not self.has_room(match, len(text := self._text(match, spans))):
            return False
        pieces = [*self._outside(match), Piece(match, spans, text, self._budget.cost(text))]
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

    def _outside(self, match: Match) -> list[Piece]:
        return [piece for piece in self.pieces if not _inside(piece.match, match)]

    def _total(self, pieces: list[Piece]) -> Cost:
        shown = {piece.match.file for piece in pieces}
        headings = map(self._heading_cost, shown)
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


_THRIFT = 0.9
"""Matches are taken by likelihood over size to this power: 0 would ignore size, 1 is utility per token."""
_HEADING_CHARS = 100
_EXCERPT_CHARS = (900, 2000, 4000)
_EXCERPT_WORTH = 0.3
"""Of the lines that a task is about, shown without the rest of their symbol."""
_SURE_CHARS = 3000
"""The best match goes first if it is no longer than this. A longer one has to earn its room."""
_LEAST_CHARS = 50


class _Option(NamedTuple):
    is_sure: bool
    value: float
    match: Match
    room: int | None
    """The characters of an excerpt, or `None` for the whole."""


def _options(project: Project, match: Match, results: Results, longest: int, is_best: bool) -> Iterator[_Option]:
    def value(worth: float, size: int) -> float:
        return worth * match.likelihood / float(size + _HEADING_CHARS) ** _THRIFT  # type: ignore[no-any-return]

    for shape in dict.fromkeys([results.wholes.get(match, match), match]):
        size = len(project.text(shape.file, shape.first, shape.last))
        if size <= longest:
            yield _Option(is_best and size <= _SURE_CHARS, value(1, size), shape, None)
    # Each longer excerpt is worth what it adds to the one before. The best lines come first, so that falls fast.
    smaller, had = 0, 0.0
    for room in sorted({min(each, longest) for each in _EXCERPT_CHARS}):
        if size > min(longest, 1.5 * room):
            worth = _EXCERPT_WORTH * (room / size) ** 0.25
            yield _Option(is_best and size > longest and not smaller, value(worth - had, room - smaller), match, room)
            smaller, had = room, worth


def pack(packet: Packet, project: Project, matches: list[Match], results: Results, longest: int) -> None:
    """Offer the matches to *packet* by worth: whole if at most *longest* characters and there is room, else cut."""

    @functools.cache
    def body(match: Match) -> tuple[list[bytes], Floats]:
        lines = project.lines(match.file)[match.first - 1 : match.last]
        return lines, line_chances(lines, results.term_weights, results.task)

    options = [each for match in matches for each in _options(project, match, results, longest, match == matches[0])]
    for _, _, match, room in sorted(options, key=lambda option: option[:2], reverse=True):
        if packet.shows(match):
            continue
        if room is None:
            packet.offer(match, [(match.first, match.last)])
        elif packet.has_room(match, room):
            packet.offer(match, excerpt(match.first, *body(match), room))
        # The best match is cut down for as long as it takes to fit.
        least = min(longest, _EXCERPT_CHARS[0])
        while match == matches[0] and least >= _LEAST_CHARS and not packet.touches(match):
            packet.offer(match, excerpt(match.first, *body(match), least))
            least //= 2
