"""Lay out what a query shows. A packet takes a piece only if all of it stays within the budget."""

import functools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from capsule_plugins.project.project import Project
from capsule_plugins.project.query.budget import Budget, Cost
from capsule_plugins.project.query.excerpts import Match, Span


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
    def __init__(self, project: Project, budget: Budget, reserved: Cost, mentions: Mapping[int, str]) -> None:
        """*reserved* covers the preface and the footer. A file's line in *mentions* is paid for until it has code."""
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
        label = match.name if match.is_part else match.name.rpartition(".")[0]
        if list(spans) != [(match.first, match.last)]:
            label = f"{match.name} (cut from {match.first}-{match.last})".lstrip()
        labels = [f" {label}" if label else "", *[""] * (len(spans) - 1)]
        return "".join(
            f"@{first}-{last}{label}\n{self._project.text(match.file, first, last)}\n"
            for (first, last), label in zip(spans, labels, strict=True)
        )
