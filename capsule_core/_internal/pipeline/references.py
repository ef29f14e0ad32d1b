"""Replace each block that the reader already has with a reference that has exactly one meaning.

A reference by number stands for what was last shown at those lines of the same file.
A reference by count stands for what followed the line before it, where the reader last saw that line.
"""

import itertools
import re
from collections.abc import Sequence

from capsule_core._internal.capture import Capture
from capsule_core._internal.memory.base import NUMBER_MASK, HashedLines, Seen
from capsule_core._internal.pipeline.pieces import Piece

# A shorter line is too common for a reader to know which earlier one is meant.
_SHORTEST_ANCHOR = 12
# Less text than this costs no more than the reference.
_SHORTEST_BLOCK = 44
_VERDICT = r"(?i)\d (?:failed|failing|failures?|errors?|passed)\b|^(?:FAILED \(|Ran \d|# fail|Tests?(?: run)?:)"
_FAILURE_COUNT = r"(?i)\b[1-9]\d* (?:failed|failing|failures?|errors?)\b|^(?:FAILED \(|# fail [1-9])"
_ENDING_LINES = 12
_SHORTEST_RUN = 5


class Referrer:
    """Finds the repeats among the pieces of one view, which *lines* holds in hashed form."""

    def __init__(self, capture: Capture, pieces: list[Piece], lines: HashedLines, seen: Seen) -> None:
        self._pieces, self._seen = pieces, seen
        self._hashes, self._addresses = lines
        self._kept = _verdicts(capture, pieces)
        self.referred: list[int] = []
        """The hashes and addresses by which the references find their text."""
        # Whoever pipes a file through `nl` wants the numbers, even of lines that it has.
        self._wants_numbers = capture.tool == "shell"
        self._own: dict[int, int] = {}
        self._shift = 0

    def refer(self) -> list[Piece]:
        """Give the pieces with each repeated block replaced by a reference."""
        pieces, result, at = self._pieces, [], 0
        may_repeat = self._seen.among(self._hashes)
        if not may_repeat and len(set(self._hashes)) == len(pieces):
            return pieces
        while at < len(pieces):
            if (line := self._hashes[at]) not in may_repeat and line not in self._own:
                result.append(pieces[at])
                self._own[line] = self._own[self._addresses[at]] = at
                at += 1
                continue
            length, shift = self._by_number(at)
            anchored = self._by_anchor(at)
            if length > anchored // 2 and self._pays(at, length):
                result.append(self._numbered_reference(at, length, shift))
                self._shift = shift
            elif anchored and self._pays(at + 1, anchored):
                count = f"{anchored} lines" if anchored > 1 else "1 line"
                result += [pieces[at], self._reference(at + 1, anchored, count)]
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
        return sum(len(piece.row.body.strip()) + 4 for piece in self._pieces[at : at + length]) >= _SHORTEST_BLOCK

    def _reference(self, at: int, length: int, what: str, suffix: str = "") -> Piece:
        last = self._pieces[at + length - 1]
        self.referred += self._hashes[at : at + length]
        return Piece(
            "earlier", self._pieces[at].first, last.last, last.row._replace(body=f"{what} shown earlier{suffix}")
        )

    def _numbered_reference(self, at: int, length: int, shift: int) -> Piece:
        rows = [piece.row for piece in self._pieces[at : at + length]]
        first, last = rows[0].number, rows[-1].number
        self.referred += [address + shift for address in self._addresses[at : at + length]]
        if rows[0].shape == "hit":
            return self._reference(at, length, f"hits {_runs([row.number for row in rows])}")
        suffix = f" as {first + shift}-{last + shift}" if shift else ""
        unit = "lines " if rows[0].shape == "plain" else ""
        return self._reference(at, length, f"{unit}{first}-{last}", suffix)

    def _by_number(self, at: int) -> tuple[int, int]:
        """Give the longest block from *at* that was shown at known lines, and how far an edit has moved it."""
        address = self._addresses[at]
        if not address or (address not in self._own and self._seen.place_of(self._hashes[at]) is None):
            return 0, 0
        shifts = [0]
        if self._pieces[at].row.shape != "hit":
            if self._shift:
                shifts.append(self._shift)
            if (place := self._seen.place_of(self._hashes[at])) is not None:
                earlier = self._seen.addresses[place]
                is_same_file = earlier & ~NUMBER_MASK == address & ~NUMBER_MASK
                if is_same_file and earlier != address:
                    shifts.append(earlier - address)
        return max(((self._shown_at(at, shift), shift) for shift in shifts), key=lambda found: found[0])

    def _shown_at(self, at: int, shift: int) -> int:
        """Count the pieces from *at* whose text the reader last saw at the same line numbers, moved by *shift*.

        A line counts only if it was sent next to its neighbour: a reader could not find a lone one again.
        """
        pieces, first = self._pieces, self._pieces[at].row
        length, previous, alone = 0, -2, False
        for each in range(at, len(pieces)):
            row, address = pieces[each].row, self._addresses[each]
            place, shown = self._last_shown(address, shift) if address else (-2, 0)
            if shown != self._hashes[each] or each in self._kept:
                break
            if (row.shape, row.file) != (first.shape, first.file):
                break
            if (row.shape != "hit" and row.number != first.number + each - at) or (alone and place != previous + 1):
                break
            alone, previous = place != previous + 1, place
            if not alone:
                length = each - at + 1
        return length

    def _last_shown(self, address: int, shift: int) -> tuple[int, int]:
        """Give the place and hash of the line last shown at *address*. Moved lines go by an earlier view's numbers."""
        if not shift and (own := self._own.get(address)) is not None:
            return len(self._seen.hashes) + 1 + own, self._hashes[own]
        place = self._seen.place_of(address + shift)
        return (-2, 0) if place is None else (place, self._seen.hashes[place])

    def _by_anchor(self, at: int) -> int:
        anchor = self._pieces[at]
        if anchor.role != "line" or len(anchor.row.body.strip()) < _SHORTEST_ANCHOR:
            return 0
        if self._wants_numbers and anchor.row.shape == "numbered":
            return 0
        if (place := self._own.get(self._hashes[at])) is not None:
            return self._following(at, self._hashes, self._addresses, place, at)
        if (place := self._seen.place_of(self._hashes[at])) is not None:
            return self._following(at, self._seen.hashes, self._seen.addresses, place, len(self._seen.hashes))
        return 0

    def _following(self, at: int, hashes: Sequence[int], addresses: Sequence[int], place: int, end: int) -> int:
        """Count the pieces after *at* that repeat those after *place*, with prefixes that follow from the anchor's."""
        pieces = self._pieces
        length, most = 0, min(len(pieces) - at, end - place) - 1
        while length < most and hashes[place + length + 1] == self._hashes[at + length + 1]:
            # Hits from lines that are apart were not always shown in this order: equal ones share a line.
            if addresses[place + length] and addresses[place + length + 1] != addresses[place + length] + 1:
                break
            before, piece = pieces[at + length : at + length + 2]
            # The marker carries a diff's mark, so the anchor may have another.
            opens_change = not length and before.row.shape == piece.row.shape == "diff"
            if at + length + 1 in self._kept or not (opens_change or _continues(before, piece)):
                break
            length += 1
        while length and pieces[at + length].role == "note":
            length -= 1
        return length


def _runs(numbers: list[int]) -> str:
    """List numbers, as in `3,9,20-40`."""
    groups = itertools.groupby(enumerate(numbers), key=lambda pair: pair[1] - pair[0])
    runs = ([str(number) for _, number in group] for _, group in groups)
    return ",".join(f"{run[0]}-{run[-1]}" if len(run) >= _SHORTEST_RUN else ",".join(run) for run in runs)


def _continues(before: Piece, piece: Piece) -> bool:
    one, other = before.row, piece.row
    if other.shape == "listed" or (one.number and other.number != one.number + 1):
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
        return {at for at in ending if re.search(_FAILURE_COUNT, pieces[at].row.body[:300])}
    written = [at for at, piece in enumerate(pieces) if piece.role == "line" and piece.row.body.strip()]
    verdict = re.compile(_VERDICT)
    return {*written[-1:], *(at for at in written if verdict.search(pieces[at].row.body[:300]))}
