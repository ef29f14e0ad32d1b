"""Replace each block that the reader already has with a reference that has exactly one meaning.

A reference by number stands for what was last shown at those lines of the same file.
A reference by count stands for what followed the line before it in an earlier output of the same programs,
or in the reader's own edit of the same file.
"""

import functools
import itertools
import re
from collections import Counter
from collections.abc import Collection

from capsule_core._internal.capture import Capture, is_source
from capsule_core._internal.error_words import counts_failures
from capsule_core._internal.memory.base import NUMBER_MASK, UNNUMBERED, HashedLines, Seen
from capsule_core._internal.pipeline.parse import Row
from capsule_core._internal.pipeline.pieces import Piece

# A shorter line is too common for a reader to know which earlier one is meant.
_SHORTEST_ANCHOR = 12
# A smaller block is not worth looking back for.
_FEWEST_LINES = 4
_SHORTEST_BLOCK = 100
_VERDICT = r"(?i)\d (?:failed|failing|failures?|errors?|passed)\b|^(?:FAILED \(|Ran \d|# fail|Tests?(?: run)?:)"
_FAILURE_MARKS = ("FAIL", "ERROR", "not ok", "--- FAIL", "[  FAILED")
_ENDING_LINES = 12
_SHORTEST_RUN = 5


def origin_of(capture: Capture) -> str:
    """Name the output in which the lines that have no file count: that of these programs, or of this very read."""
    if capture.kinds == {"other"} and capture.command:
        return "\0".join(["output", *(each.program for each in capture.invocations if is_source(each))])
    return "\0".join(["output", str(capture.cwd), capture.tool, capture.command, capture.path])


def address_of(piece: Piece, origin: str) -> tuple[str, int]:
    """Give the file and the number under which a reader remembers a piece."""
    row = piece.row
    if not row.file or not 0 < row.number < UNNUMBERED:
        return origin, 1
    return row.file, row.number + UNNUMBERED * (row.shape == "plain")


class Referrer:
    """Finds the repeats among the pieces of one view, which *lines* holds in hashed form."""

    def __init__(
        self, capture: Capture, pieces: list[Piece], lines: HashedLines, seen: Seen, failures: Collection[int] = ()
    ) -> None:
        self._pieces, self._seen = pieces, seen
        self._hashes, self._addresses = lines
        self._capture, self._failures = capture, failures
        self._counts = Counter(self._hashes)
        self.referred: list[int] = []
        """The hashes and addresses by which the references find their text."""
        self._own: dict[int, int] = {}
        self._shift = 0
        self._referred_up_to: dict[str, int] = {}

    @functools.cached_property
    def _kept(self) -> set[int]:
        """The pieces that are shown even if the reader has them."""
        needed = (
            at for at, piece in enumerate(self._pieces) if piece.first in self._failures or _is_never_elided(piece)
        )
        return {*needed, *_verdicts(self._capture, self._pieces)}

    def refer(self) -> list[Piece]:
        """Give the pieces with each repeated block replaced by a reference."""
        pieces, result, at = self._pieces, [], 0
        may_repeat = self._seen.among(self._hashes)
        if not may_repeat and (len(self._counts) == len(pieces) or not any(piece.row.file for piece in pieces)):
            return pieces
        while at < len(pieces):
            if (line := self._hashes[at]) not in may_repeat and line not in self._own:
                result.append(pieces[at])
                self._own[line] = self._own[self._addresses[at]] = at
                at += 1
                continue
            length, shift = self._by_number(at)
            if self._pays(at, length):
                result.append(self._numbered_reference(at, length, shift))
                self._shift = shift
            elif self._pays(at + 1, anchored := self._by_anchor(at)):
                result += [pieces[at], self._anchored_reference(at + 1, anchored)]
                self.referred.append(self._hashes[at])
                length = anchored + 1
            else:
                result.append(pieces[at])
                length = 1
            for each in range(at, at + length):
                self._own[self._hashes[each]] = self._own[self._addresses[each]] = each
            at += length
        return result

    def refer_at_the_ends(self) -> list[Piece]:
        """Refer only to a block that begins or ends the text."""
        pieces, at = self._pieces, 0
        head: list[Piece] = []
        start = 0
        while at < len(pieces):
            length, shift = self._by_number(at)
            if self._pays(at, length) and at + length == len(pieces):
                return [*head, *pieces[start:at], self._numbered_reference(at, length, shift)]
            if self._pays(at, length) and at == 0:
                head, start = [self._numbered_reference(at, length, shift)], length
            at += length or 1
        return [*head, *pieces[start:]]

    def _pays(self, at: int, length: int) -> bool:
        block = self._pieces[at : at + length]
        return length >= _FEWEST_LINES and sum(len(piece.row.body.strip()) + 4 for piece in block) >= _SHORTEST_BLOCK

    def _reference(self, at: int, length: int, what: str, suffix: str = "") -> Piece:
        last = self._pieces[at + length - 1]
        self.referred += self._hashes[at : at + length]
        return Piece(
            "earlier", self._pieces[at].first, last.last, last.row._replace(body=f"{what} shown earlier{suffix}")
        )

    def _numbered_reference(self, at: int, length: int, shift: int) -> Piece:
        rows = [piece.row for piece in self._pieces[at : at + length]]
        first, last = rows[0].number, rows[-1].number
        self._referred_up_to[rows[0].file] = last + shift
        self.referred += [self._as_last_shown(address + shift) for address in self._addresses[at : at + length]]
        if rows[0].shape == "hit":
            return self._reference(at, length, f"hits {_runs([row.number for row in rows])}")
        suffix = f" as {first + shift}-{last + shift}" if shift else ""
        return self._reference(at, length, _file_lines(rows), suffix)

    def _anchored_reference(self, at: int, length: int) -> Piece:
        rows = [piece.row for piece in self._pieces[at : at + length]]
        if rows[0].file:
            return self._reference(at, length, _file_lines(rows), ", in your edit")
        return self._reference(at, length, f"next {length} lines")

    def _by_number(self, at: int) -> tuple[int, int]:
        """Give the longest block from *at* that was shown at known lines, and how far an edit has moved it."""
        address = self._addresses[at]
        if not self._pieces[at].row.file or (
            address not in self._own and self._seen.place_of(self._hashes[at]) is None
        ):
            return 0, 0
        shifts = [0]
        if self._pieces[at].row.shape != "hit":
            if self._shift:
                shifts.append(self._shift)
            if (place := self._seen.place_of(self._hashes[at])) is not None:
                earlier = self._seen.addresses[place]
                is_same_file = earlier & ~NUMBER_MASK == address & ~NUMBER_MASK
                if is_same_file and (shift := earlier % UNNUMBERED - address % UNNUMBERED):
                    shifts.append(shift)
        shifts = [shift for shift in shifts if not shift or self._may_have_moved(at, shift)]
        return max(((self._shown_at(at, shift), shift) for shift in shifts), key=lambda found: found[0])

    def _may_have_moved(self, at: int, shift: int) -> bool:
        """Tell lines that an edit has moved from another function with the same text.

        The file must be known to have changed, and moved lines keep their order.
        """
        address, row = self._addresses[at], self._pieces[at].row
        if row.number + shift <= self._referred_up_to.get(row.file, 0):
            return False
        place, shown = self._last_shown(address, 0)
        differs = place >= 0 and shown != self._hashes[at]
        return differs or shift == self._shift or self._seen.place_of(address & ~NUMBER_MASK | UNNUMBERED) is not None

    def _shown_at(self, at: int, shift: int) -> int:
        """Count the pieces from *at* whose text the reader last saw at the same line numbers, moved by *shift*.

        A line counts only if it was sent next to its neighbour: a reader could not find a lone one again.
        """
        pieces, first = self._pieces, self._pieces[at].row
        length, previous, alone = 0, -2, False
        for each in range(at, len(pieces)):
            row, address = pieces[each].row, self._addresses[each]
            place, shown = self._last_shown(address, shift) if row.file else (-2, 0)
            if shown != self._hashes[each] or each in self._kept:
                break
            if self._follows_at(previous + 1, each, shift):
                # A search may have shown it again since.
                place = previous + 1
            if (row.shape, row.file) != (first.shape, first.file):
                break
            if (row.shape != "hit" and row.number != first.number + each - at) or (alone and place != previous + 1):
                break
            alone, previous = place != previous + 1, place
            if not alone:
                length = each - at + 1
        return length

    def _follows_at(self, place: int, at: int, shift: int) -> bool:
        """Say whether the piece *at* was also sent at *place*, with its number."""
        seen = self._seen
        line = self._hashes[at], (self._addresses[at] + shift) & ~UNNUMBERED
        return 0 < place < len(seen.hashes) and (seen.hashes[place], seen.addresses[place] & ~UNNUMBERED) == line

    def _last_shown(self, address: int, shift: int) -> tuple[int, int]:
        """Give the place and hash of the line last shown at *address*. Moved lines go by an earlier view's numbers."""
        if not shift and (own := self._own.get(address)) is not None:
            return len(self._seen.hashes) + 1 + own, self._hashes[own]
        place = self._seen.place_of(self._as_last_shown(address + shift))
        return (-2, 0) if place is None else (place, self._seen.hashes[place])

    def _as_last_shown(self, address: int) -> int:
        """Give the address under which a line was last sent. Whoever asks for numbers must have had them."""
        return max({address, address & ~UNNUMBERED}, key=lambda each: self._seen.place_of(each) or 0)

    def _by_anchor(self, at: int) -> int:
        """Count the pieces after *at* that followed its line in an output of the same origin, or in an edit.

        The line has to be the only one with its text there. Where no numbers are given, it has to be so here too.
        """
        pieces, seen, line, file = self._pieces, self._seen, self._hashes[at], self._pieces[at].row.file
        if pieces[at].role != "line" or len(pieces[at].row.body.strip()) < _SHORTEST_ANCHOR:
            return 0
        if (self._counts[line] > 1 and not file) or (place := seen.place_of(line)) is None:
            return 0
        length = 0
        for here, there in zip(range(at, len(pieces)), range(place, len(seen.hashes)), strict=False):
            if (seen.hashes[there], seen.addresses[there]) != (
                self._hashes[here],
                0 if file else self._addresses[here],
            ):
                break
            if here > at and (here in self._kept or not _continues(*pieces[here - 1 : here + 1])):
                break
            length = here - at if pieces[here].role != "note" else length
        if length < _FEWEST_LINES:
            return 0
        above = list(itertools.takewhile(seen.hashes.__getitem__, range(place - 1, -1, -1)))
        written_to = self._addresses[at] & ~NUMBER_MASK | UNNUMBERED
        is_own = not file or written_to in map(seen.addresses.__getitem__, above)
        return length if is_own and line not in map(seen.hashes.__getitem__, above) else 0


def _file_lines(rows: list[Row]) -> str:
    name = rows[0].file.replace("\\", "/").rpartition("/")[2]
    return f"{name} lines {rows[0].number}-{rows[-1].number}"


def _is_never_elided(piece: Piece) -> bool:
    """Say whether this is a diff's changed line, or names a failure as most runners do."""
    row = piece.row
    return row.path != " " if row.shape == "diff" else not row.file and row.body.lstrip().startswith(_FAILURE_MARKS)


def _runs(numbers: list[int]) -> str:
    """List numbers, as in `3,9,20-40`."""
    groups = itertools.groupby(enumerate(numbers), key=lambda pair: pair[1] - pair[0])
    runs = ([str(number) for _, number in group] for _, group in groups)
    return ",".join(f"{run[0]}-{run[-1]}" if len(run) >= _SHORTEST_RUN else ",".join(run) for run in runs)


def _continues(before: Piece, piece: Piece) -> bool:
    one, other = before.row, piece.row
    if other.shape == "listed" or one.file != other.file or (one.number and other.number != one.number + 1):
        return False
    if (one.shape, other.shape) == ("hit", "hit"):
        return one.path == other.path and not one.number
    return one.path == other.path and (one.shape == other.shape or (one.shape, other.shape) == ("hit", "context"))


def _verdicts(capture: Capture, pieces: list[Piece]) -> set[int]:
    """List the pieces that are shown even if repeated: a failure's counts and its last line.

    Behind `| tail` the status is lost, and only a count near the end tells of a failure.
    """
    if not capture.failed:
        ending = range(len(pieces))[-_ENDING_LINES:] if "other" in capture.kinds else ()
        return {at for at in ending if counts_failures(pieces[at].row.body)}
    written = [at for at, piece in enumerate(pieces) if piece.role == "line" and piece.row.body.strip()]
    verdict = re.compile(_VERDICT)
    return {*written[-1:], *(at for at in written if verdict.search(pieces[at].row.body[:300]))}
