"""Write pieces as text: each path once, and line numbers only where a reader would lose count."""

import itertools
from collections.abc import Sequence

from capsule_core._internal.patterns import pattern
from capsule_core._internal.pipeline.parse import Row
from capsule_core._internal.pipeline.pieces import Piece

_NUMBER_EVERY = 10
_BREAK = "--"
_SAME_FOLDER = "…/"
# What the layout itself writes. A line of output that looks like this keeps its number.
_MARKER = pattern(r"[ +-]?\[(?:[^]]{1,400} shown earlier|paths under )")
_OWN_SYNTAX = pattern(rf"{_MARKER.pattern}|\d+-|\d[\d,]*\t|--$|(?:\w:)?[^\s:]+:(?:$|\d+:)|\S*/: |\[lines? \d")
_ROOT_LINE_TOKENS = 6
_WIDEST_LIST = 2_000


def write_plainly(pieces: Sequence[Piece]) -> list[str]:
    return [piece.raw if piece.role == "line" else marker(piece) for piece in pieces if has_text(piece)]


def has_text(piece: Piece) -> bool:
    """Say whether a piece is written at all. A gap may share an earlier one's marker."""
    return piece.role != "gap" or bool(piece.raw)


def marker(piece: Piece) -> str:
    return piece.raw if piece.role in ("gap", "factored") else f"[{piece.row.body}]"


def write_tightly(pieces: Sequence[Piece]) -> list[str]:
    return _Writer(list(filter(has_text, pieces))).lines


def is_ambiguous(pieces: Sequence[Piece]) -> bool:
    """Whether a line that has no number to keep could be mistaken for a marker or for part of the layout."""
    is_laid_out = any(piece.role == "line" and piece.row.shape not in ("plain", "diff") for piece in pieces)
    syntax = _OWN_SYNTAX if is_laid_out else _MARKER
    return any(
        syntax.match(piece.raw if piece.row.shape == "diff" else piece.row.body)
        and (piece.row.shape, piece.row.body) != ("plain", _BREAK)
        for piece in pieces
        if piece.role == "line" and (piece.row.shape == "plain" or not piece.row.number)
    )


class _Writer:
    def __init__(self, pieces: Sequence[Piece]) -> None:
        pieces = [
            piece for at, piece in enumerate(pieces) if piece.raw[:2] not in ("--", "++") or not _is_implied(pieces, at)
        ]
        self._twins = _twins(pieces)
        merged = {twin.first for twins in self._twins.values() for twin in twins}
        pieces = [piece for piece in pieces if piece.role != "line" or piece.first not in merged]
        self._root = _common_root(pieces)
        self._open: Row | None = None
        """The row that a line with no prefix would follow."""
        self._folder = ""
        self._numbered_at = 0
        self.lines = [f"[paths under {self._root}]"] if self._root else []
        for piece, following in zip(pieces, [*pieces[1:], None], strict=False):
            row, before = piece.row, self._open
            if row.shape == "numbered" and before and before.shape == "numbered":
                self._write_in_file(piece, following)
            elif piece.role in ("gap", "note"):
                self.lines.append(marker(piece))
                self._open = self._open._replace(number=-1) if self._open and self._open.shape != "listed" else None
            elif row.shape == "listed":
                self._write_listed(row, following)
            elif row.shape in ("plain", "diff"):
                self._close()
                self.lines.append(piece.raw if piece.role == "line" else row.path + marker(piece))
            elif self._enter_file(piece, following):
                self._write_in_file(piece, following)

    def _close(self) -> None:
        if self._open and self._open.shape != "listed":
            self.lines.append(_BREAK)
        self._open = None

    def _enter_file(self, piece: Piece, following: Piece | None) -> bool:
        """Write a heading if the file changes. False if the heading holds the file's only hit."""
        row, before = piece.row, self._open
        if before and before.path == row.path and (before.shape == "numbered") == (row.shape == "numbered"):
            return True
        if not row.path:
            self._close()
            return True
        path = row.path.removeprefix(self._root)
        folder, _, name = path.rpartition("/")
        heading = _SAME_FOLDER + name if folder == self._folder and _is_deep(row.path) and "/" in folder else path
        self._folder, self._open = folder, None
        if (
            piece.role == "line"
            and row.shape == "hit"
            and row.number
            and (not following or following.row.path != row.path)
        ):
            self.lines.append(f"{heading}:{self._numbers(piece)}:{row.body}")
            return False
        self.lines.append(f"{heading}:")
        return True

    def _write_in_file(self, piece: Piece, following: Piece | None) -> None:
        row, before = piece.row, self._open
        self._open = row
        if piece.role == "earlier":
            self.lines.append(marker(piece))
            if str(row.number) in row.body.partition(" shown")[0]:
                self._numbered_at = row.number
            return
        follows = before is not None and before.number == row.number - 1
        # A number costs least in front of indented text, so it comes a line early rather than on a blank line.
        early = bool(row.body and following and not following.row.body)
        due = row.number - self._numbered_at >= _NUMBER_EVERY - early or not (row.body or following)
        if not row.number or (follows and row.shape != "hit" and not due and not _OWN_SYNTAX.match(row.body)):
            self.lines.append(row.body)
            return
        # A tab merges with the indentation after it, where a colon would be a token of its own.
        separator = "-" if row.shape == "context" else "\t"
        self.lines.append(f"{self._numbers(piece)}{separator}{row.body}")
        self._numbered_at = row.number

    def _numbers(self, piece: Piece) -> str:
        return ",".join(str(each.row.number) for each in (piece, *self._twins.get(piece.first, ())))

    def _write_listed(self, row: Row, following: Piece | None) -> None:
        before, folder = self._open, row.path
        if before and before.shape == "listed" and before.path == row.path and len(self.lines[-1]) < _WIDEST_LIST:
            self.lines[-1] += f" {row.body}"
            return
        self._close()
        if following and following.row.shape == "listed" and following.row.path == row.path:
            self.lines.append(f"{folder}: {row.body}")
            self._open = row
        else:
            self.lines.append(folder + row.body)


def _twins(pieces: Sequence[Piece]) -> dict[int, list[Piece]]:
    """For a hit, by its line in the output, the later hits in its file that have the same text."""
    twins: dict[int, list[Piece]] = {}
    for (file, _), group in itertools.groupby(pieces, key=lambda piece: (piece.row.file, piece.row.path)):
        hits = list(group)
        numbers = {hit.row.number for hit in hits if hit.row.shape == "hit"}
        if not file or [hit.row.number for hit in hits] != sorted(numbers):
            continue
        first_with: dict[str, Piece] = {}
        for hit in hits:
            # A hit on the line next to another stays there, as the two are read together.
            stands_alone = hit.role == "line" and numbers.isdisjoint((hit.row.number - 1, hit.row.number + 1))
            if stands_alone and (first := first_with.setdefault(hit.row.body, hit)) is not hit:
                twins.setdefault(first.first, []).append(hit)
    return twins


def _common_root(pieces: Sequence[Piece]) -> str:
    """The folder that all paths share, if naming it once is cheaper."""
    paths = dict.fromkeys(piece.row.path for piece in pieces if piece.row.shape in ("hit", "context"))
    levels = zip(*(path.split("/")[:-1] for path in paths), strict=False)
    root = "".join(f"{names[0]}/" for names in itertools.takewhile(lambda names: len(set(names)) == 1, levels))
    if not _is_deep(root) or (len(paths) - 1) * root.count("/") <= _ROOT_LINE_TOKENS:
        return ""
    return "" if any(piece.row.shape == "listed" for piece in pieces) else root


def _is_deep(path: str) -> bool:
    """A short path is written out: putting it together again would cost the reader more than it saves."""
    return path.removeprefix("./").count("/") >= 3


def _is_implied(pieces: Sequence[Piece], at: int) -> bool:
    """A line that says nothing new: a search's `--` between numbered groups, or a diff's repeats of its path."""
    piece = pieces[at]
    if piece.row.shape != "plain" or piece.role != "line":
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
