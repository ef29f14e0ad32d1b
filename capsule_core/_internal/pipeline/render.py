"""From a selection to the text of a view."""

import functools
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from capsule_core._internal.capture import Capture
from capsule_core._internal.memory.base import Delivery, HashedLines, Seen, hash_lines
from capsule_core._internal.pipeline.layout import is_ambiguous, marker, write_plainly, write_tightly
from capsule_core._internal.pipeline.parse import Row, parse_rows
from capsule_core._internal.pipeline.pieces import Piece, to_pieces
from capsule_core._internal.pipeline.references import Referrer, address_of, origin_of
from capsule_core._internal.selection import Selection
from capsule_core._internal.view import Gap, recovery_line

_TYPICAL_ID = "cap_7f3a9c1e5b2d8046"


class Rendering(NamedTuple):
    """A view that lacks only its footer, so that it can be judged before anything is stored."""

    body: str
    gaps: tuple[Gap, ...] = ()
    lines: HashedLines = HashedLines()
    """What its reader will have."""
    sources: Sequence[Delivery] = ()
    """The deliveries that it refers to."""


class Renderer:
    """Renders selections of one output, which it parses once. *key* is that of the hashes in reader memory."""

    def __init__(self, capture: Capture, key: bytes) -> None:
        self._capture, self._key = capture, key
        self._last_hashed: tuple[list[Piece], HashedLines] = ([], HashedLines())

    def render(self, selection: Selection, seen: Seen | None, *, strict: bool = False) -> Rendering:
        """Lay the selected lines out. Blocks that the reader has *seen* become references."""
        if selection.summary is not None:
            whole = Gap(1, max(self._capture.numbers[-1:], default=0), "summary")
            return Rendering(selection.summary.removesuffix("\n"), (whole,))
        pieces = to_pieces(self._capture, self._rows, selection, strict=strict)
        lines, sources = self._hashed(pieces), []
        if is_ambiguous(pieces):
            return Rendering("\n".join(write_plainly(pieces)), _gaps(pieces), lines)
        if seen is not None:
            referrer = Referrer(self._capture, pieces, lines, seen, failures=self._numbers(selection.failures))
            pieces, sources = referrer.refer(), seen.sources_of(referrer.referred)
        if selection.factorable:
            pieces = self._factored(pieces, selection)
        return Rendering("\n".join(write_tightly(pieces)), _gaps(pieces), lines, sources)

    def render_ends(self, seen: Seen | None) -> Rendering:
        """Render for a host that numbers the lines: a marker takes the place of the last line that it stands for."""
        pieces = self._all_pieces()
        lines, sources = self._hashed(pieces), []
        if seen is not None:
            referrer = Referrer(self._capture, pieces, lines, seen)
            pieces, sources = referrer.refer_at_the_ends(), seen.sources_of(referrer.referred)
        return Rendering("\n".join(write_plainly(pieces)), _gaps(pieces), lines, sources)

    def text_of(self, rendering: Rendering, capsule_id: str = _TYPICAL_ID) -> str:
        """Add the footer to a rendering."""
        return f"{rendering.body}\n{recovery_line(capsule_id, exit_code=self._capture.exit_code)}"

    def all_lines(self) -> HashedLines:
        """Hash what a reader has who is sent the original."""
        return self._hashed(self._all_pieces())

    def is_known_to(self, seen: Seen) -> bool:
        """Say whether the reader has every line of the output."""
        return all(seen.place_of(each) is not None for each in self.all_lines().hashes)

    @functools.cached_property
    def _rows(self) -> list[Row]:
        return parse_rows(self._capture)

    def _factored(self, pieces: list[Piece], selection: Selection) -> list[Piece]:
        from capsule_core._internal.pipeline.factor import factor

        free = self._numbers(selection.factorable) - self._numbers(selection.reworded)
        return factor(pieces, free, self._numbers(selection.failures))

    def _numbers(self, indexes: Iterable[int]) -> set[int]:
        return set(map(self._capture.numbers.__getitem__, indexes))

    def _all_pieces(self) -> list[Piece]:
        return to_pieces(self._capture, self._rows, Selection(), strict=True)

    def _hashed(self, pieces: list[Piece]) -> HashedLines:
        if self._capture.reader is not None and pieces != self._last_hashed[0]:
            origin = origin_of(self._capture)
            lines = [
                (piece.row.body if piece.role == "line" else marker(piece), *address_of(piece, origin))
                for piece in pieces
            ]
            self._last_hashed = (pieces, hash_lines(self._key, lines))
        return self._last_hashed[1]


def _gaps(pieces: list[Piece]) -> tuple[Gap, ...]:
    return tuple(
        Gap(piece.first, piece.last, "shown earlier" if piece.role == "earlier" else piece.row.body or "size limit")
        for piece in sorted(pieces, key=lambda piece: piece.first)
        if piece.role in ("gap", "earlier")
    )
