"""Write pieces as text: each path once, and line numbers only where a reader would lose count."""

import re
from collections.abc import Sequence

from capsule_core._internal.pieces import Piece
from capsule_core._internal.rows import Row

_NUMBER_EVERY = 10
_BREAK = "--"
_SAME_FOLDER = "…/"
# What the layout itself writes. A line of output that looks like this keeps its prefix.
_OWN_SYNTAX = re.compile(r"\d+[\t:-]|--$|…/|\[\d.* shown earlier\]$|\S*[./\\]\S*:(?:$|\d+:)|\S*/: ")


def write_plainly(pieces: Sequence[Piece]) -> list[str]:
    return [piece.raw if piece.role == "line" else marker(piece) for piece in pieces]


def marker(piece: Piece) -> str:
    row = piece.row
    if piece.role == "note":
        return f"[{row.body}]"
    if piece.role == "earlier":
        count = int(row.body)
        if row.number:
            return f"[{row.number - count + 1}-{row.number} shown earlier]"
        return f"[{count} line{'s' * (count > 1)} shown earlier]"
    span = f"line {piece.first}" if piece.first == piece.last else f"lines {piece.first}-{piece.last}"
    return f"[{span} omitted: {row.body}]" if row.body else f"[{span} omitted]"


def write_tightly(pieces: Sequence[Piece]) -> list[str]:
    return _Writer(pieces).lines


class _Writer:
    def __init__(self, pieces: Sequence[Piece]) -> None:
        self.lines: list[str] = []
        self._has_context = any(piece.row.shape == "context" for piece in pieces)
        self._pieces = [piece for at, piece in enumerate(pieces) if not _is_implied(pieces, at)]
        self._open: Row | None = None
        """The row that a line with no prefix would follow."""
        self._folder = ""
        self._numbered_at = 0
        for at, piece in enumerate(self._pieces):
            if piece.role == "line":
                self._write_line(piece, self._pieces[at + 1] if at + 1 < len(self._pieces) else None)
            else:
                self._write_marker(piece)

    def _write_marker(self, piece: Piece) -> None:
        self.lines.append(marker(piece))
        if self._open and piece.role == "earlier":
            self._open, self._numbered_at = piece.row, piece.row.number
        elif self._open:
            self._open = self._open._replace(number=-1) if self._open.shape != "listed" else None

    def _write_line(self, piece: Piece, following: Piece | None) -> None:
        row, before = piece.row, self._open
        if row.shape == "listed":
            self._write_listed(piece, following)
        elif row.shape in ("plain", "diff"):
            self._close()
            self.lines.append(piece.raw)
        elif row.path and not (before and before.path == row.path and before.shape != "listed"):
            self._open_file(piece, following)
        else:
            if before and (before.path != row.path or (before.shape == "numbered") != (row.shape == "numbered")):
                self._close()
            self._write_in_file(piece)

    def _close(self) -> None:
        if self._open and self._open.shape != "listed":
            self.lines.append(_BREAK)
        self._open = None

    def _open_file(self, piece: Piece, following: Piece | None) -> None:
        row = piece.row
        folder, _, name = row.path.rpartition("/")
        heading = _SAME_FOLDER + name if folder == self._folder and "/" in folder else row.path
        self._folder, self._open = folder, None
        alone = not following or following.row.path != row.path
        if alone and row.shape == "hit" and row.number and "." in row.path:
            self.lines.append(f"{heading}:{row.number}:{row.body}")
        else:
            self.lines.append(f"{heading}:")
            self._write_in_file(piece)

    def _write_in_file(self, piece: Piece) -> None:
        row, before = piece.row, self._open
        self._open = row
        if not row.number:
            self.lines.append(piece.raw if _OWN_SYNTAX.match(row.body) else row.body)
            return
        follows = before is not None and before.number == row.number - 1
        due = row.number - self._numbered_at >= _NUMBER_EVERY
        if follows and row.shape != "hit" and not due and not _OWN_SYNTAX.match(row.body):
            self.lines.append(row.body)
            return
        separator = {"hit": ":", "context": "-"}.get(row.shape, "\t") if self._has_context else "\t"
        self.lines.append(f"{row.number}{separator}{row.body}")
        self._numbered_at = row.number

    def _write_listed(self, piece: Piece, following: Piece | None) -> None:
        row, before = piece.row, self._open
        if before and before.shape == "listed" and before.path == row.path:
            self.lines[-1] += f" {row.body}"
            return
        self._close()
        if following and following.row.shape == "listed" and following.row.path == row.path:
            self.lines.append(f"{row.path}: {row.body}")
            self._open = row
        else:
            self.lines.append(piece.raw)


def _is_implied(pieces: Sequence[Piece], at: int) -> bool:
    """A line that says nothing new: a search's `--` between numbered groups, or a diff's repeats of its path."""
    piece = pieces[at]
    if piece.row.shape != "plain" or piece.role != "line" or not piece.raw.startswith(("--", "+++ ")):
        return False
    if piece.raw == _BREAK:
        around = [each.row for each in (*pieces[max(at - 1, 0) : at], *pieces[at + 1 : at + 2])]
        return len(around) == 2 and all(row.shape in ("hit", "context") and row.number for row in around)
    start = at - piece.raw.startswith("+")
    if start < 2 or start + 1 >= len(pieces) or not pieces[start - 1].raw.startswith("index "):
        return False
    old, new = pieces[start].raw, pieces[start + 1].raw
    return (old[:6], new[:6], old[6:]) == ("--- a/", "+++ b/", new[6:]) and (
        pieces[start - 2].raw == f"diff --git {old[4:]} {new[4:]}"
    )
