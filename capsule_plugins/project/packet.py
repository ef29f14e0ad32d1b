"""Lay out what a query shows. A packet takes a piece only if all of it stays within the budget."""

from collections.abc import Sequence
from typing import NamedTuple

from capsule_plugins.project.budget import Budget, Cost
from capsule_plugins.project.excerpts import Match, Span
from capsule_plugins.project.project import Project


class Piece(NamedTuple):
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
    def __init__(self, project: Project, budget: Budget, reserved: Cost, prepaid: Sequence[int]) -> None:
        """*reserved* covers the lines around the evidence, and the naming of the files in *prepaid*."""
        self._project, self._budget, self._reserved, self._prepaid = project, budget, reserved, set(prepaid)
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

    def in_order(self, files: Sequence[int]) -> list[Piece]:
        return sorted(self.pieces, key=lambda piece: (files.index(piece.match.file), piece.match.first))

    def render(self, files: Sequence[int]) -> str:
        parts, current = [], None
        for piece in self.in_order(files):
            if piece.match.file != current:
                current = piece.match.file
                parts.append(heading(self._project.index.paths[current]))
            parts.append(piece.text)
        return "".join(parts)

    def _total(self, pieces: list[Piece]) -> Cost:
        total = self._reserved
        for file in {piece.match.file for piece in pieces} - self._prepaid:
            total = total.plus(self._budget.cost(heading(self._project.index.paths[file])))
        for piece in pieces:
            total = total.plus(piece.cost)
        return total

    def _text(self, match: Match, spans: Sequence[Span]) -> str:
        # A whole body shows its own name, but not its class's.
        label = match.name if match.is_part else match.name.rpartition(".")[0]
        if list(spans) != [(match.first, match.last)]:
            label = f"{match.name} (cut from {match.first}-{match.last})".lstrip()
        labels = [f" {label}" if label else "", *[""] * (len(spans) - 1)]
        return "".join(
            f"@{first}-{last}{label}\n{self._project.text(match.file, first, last)}\n"
            for (first, last), label in zip(spans, labels, strict=True)
        )
