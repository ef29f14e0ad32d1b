"""From a selection to the text of a view."""

from typing import NamedTuple

from capsule_core._internal.capture import Capture
from capsule_core._internal.memory.disk import Seen, SeenFiles
from capsule_core._internal.pipeline.layout import is_ambiguous, marker, write_plainly, write_tightly
from capsule_core._internal.pipeline.parse import parse_rows
from capsule_core._internal.pipeline.pieces import Piece, to_pieces
from capsule_core._internal.pipeline.references import Referrer
from capsule_core._internal.selection import Selection
from capsule_core._internal.view import Gap


class Rendering(NamedTuple):
    """A view that lacks only its last line, so that it can be judged before anything is stored."""

    body: str
    gaps: tuple[Gap, ...]
    words: list[int]
    """What its reader will have."""


class Renderer:
    """Renders selections of one capture. Blocks that its reader has, according to *seen*, become references."""

    def __init__(self, capture: Capture, files: SeenFiles) -> None:
        self._capture = capture
        self._rows = parse_rows(capture)
        self._files = files
        self._hashed: tuple[list[Piece], list[int]] = ([], [])

    def render(self, selection: Selection, seen: Seen | None, *, strict: bool = False) -> Rendering:
        if selection.summary is not None:
            whole = Gap(1, max(self._capture.numbers[-1:], default=0), "summary")
            return Rendering(selection.summary.removesuffix("\n"), (whole,), [])
        pieces = to_pieces(self._capture, self._rows, selection, strict=strict)
        words = self._words(pieces)
        ambiguous = is_ambiguous(pieces)
        if seen is not None and not ambiguous:
            referrer = Referrer(self._capture, pieces, words, seen)
            pieces, words = referrer.refer(), seen.dated(words, like=referrer.referred)
        lines = write_plainly(pieces) if ambiguous else write_tightly(pieces)
        return Rendering("\n".join(lines), _gaps(pieces), words)

    def render_ends(self, seen: Seen | None) -> Rendering:
        """For a host that numbers the lines: a marker takes the place of the last line that it stands for."""
        pieces = to_pieces(self._capture, self._rows, Selection(), strict=True)
        words = self._words(pieces)
        if seen is not None:
            referrer = Referrer(self._capture, pieces, words, seen)
            pieces, words = referrer.refer_at_the_ends(), seen.dated(words, like=referrer.referred)
        return Rendering("\n".join(write_plainly(pieces)), _gaps(pieces), words)

    def words_of_original(self) -> list[int]:
        return self._words(to_pieces(self._capture, self._rows, Selection(), strict=True))

    def _words(self, pieces: list[Piece]) -> list[int]:
        if self._capture.reader is None:
            return []
        if pieces != self._hashed[0]:
            lines = [
                (piece.row.body if piece.role == "line" else marker(piece), piece.row.file, piece.row.number)
                for piece in pieces
            ]
            self._hashed = (pieces, self._files.words(lines))
        return self._hashed[1]


def _gaps(pieces: list[Piece]) -> tuple[Gap, ...]:
    return tuple(
        Gap(
            piece.first,
            piece.last,
            "shown earlier" if piece.role == "earlier" else piece.row.body or "size limit",
        )
        for piece in pieces
        if piece.role in ("gap", "earlier")
    )
