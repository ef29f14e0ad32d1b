"""From a selection to the text of a view."""

from typing import NamedTuple

from capsule_core._internal.capture import Capture
from capsule_core._internal.layout import marker, write_plainly, write_tightly
from capsule_core._internal.pieces import Piece, to_pieces
from capsule_core._internal.repeats import Referrer
from capsule_core._internal.rows import parse_rows
from capsule_core._internal.seen import Seen, SeenFiles
from capsule_core._internal.selection import Selection
from capsule_core._internal.view import Gap, recovery_line

_PLACEHOLDER_ID = "cap_7f3a9c1e5b2d8046"


class Rendering(NamedTuple):
    """A view that lacks only its id, so that it can be judged before anything is stored."""

    before_id: str
    after_id: str
    gaps: tuple[Gap, ...]
    words: list[int]
    """What its reader will have."""

    def text(self, capsule_id: str = _PLACEHOLDER_ID) -> str:
        return f"{self.before_id}{capsule_id}{self.after_id}"


class Renderer:
    """Renders selections of one capture. With *seen*, blocks that its reader has become references."""

    def __init__(self, capture: Capture, files: SeenFiles, seen: Seen | None) -> None:
        self._capture = capture
        self._rows = parse_rows(capture)
        self._files = files
        self._seen = seen
        self._hashed: tuple[list[Piece], list[int]] = ([], [])

    def render(self, selection: Selection, *, strict: bool = False) -> Rendering:
        if selection.summary is not None:
            whole = Gap(1, self._capture.numbers[-1], "summary")
            return self._finish(selection.summary.removesuffix("\n").split("\n"), (whole,), [])
        pieces = to_pieces(self._capture, self._rows, selection, strict=strict)
        words = self._words(pieces)
        if self._seen is not None:
            pieces = Referrer(self._capture, pieces, words, self._seen).refer()
        return self._finish(write_tightly(pieces), _gaps(pieces), words)

    def render_ends(self) -> Rendering:
        """For a host that numbers the lines: a marker takes the place of the last line that it stands for."""
        pieces = to_pieces(self._capture, self._rows, Selection(), strict=True)
        words = self._words(pieces)
        if self._seen is not None:
            pieces = Referrer(self._capture, pieces, words, self._seen).refer_at_the_ends()
        return self._finish(write_plainly(pieces), _gaps(pieces), words)

    def words_of_original(self) -> list[int]:
        return self._words(to_pieces(self._capture, self._rows, Selection(), strict=True))

    def _words(self, pieces: list[Piece]) -> list[int]:
        if self._capture.reader is None:
            return []
        if pieces != self._hashed[0]:
            lines = (
                (piece.row.body if piece.role == "line" else marker(piece), piece.row.file, piece.row.number)
                for piece in pieces
            )
            self._hashed = (pieces, self._files.words(lines))
        return self._hashed[1]

    def _finish(self, lines: list[str], gaps: tuple[Gap, ...], words: list[int]) -> Rendering:
        before, _, after = recovery_line("\0", exit_code=self._capture.exit_code).partition("\0")
        return Rendering("\n".join([*lines, before]), after, gaps, words)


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
