"""Replace each block that the reader already has with a reference.

The line before a reference is its anchor. The block is what followed that line
where the reader last saw it, so a reference has one meaning and needs no address.
"""

import re
from collections.abc import Sequence

from capsule_core._internal.pieces import Piece
from capsule_core._internal.rows import Row
from capsule_core._internal.seen import NUMBER_BITS, Seen

_NUMBER_MASK = (1 << NUMBER_BITS) - 1
_SHORTEST_ANCHOR = 4
# Less text than this costs no more than the reference.
_SHORTEST_BLOCK = 40
_VERDICT = r"(?i)\d (?:failed|failing|failures?|errors?|passed)\b|^(?:FAILED \(|Ran \d|# fail|Tests?(?: run)?:)"


def words_of(pieces: Sequence[Piece], hashes: Sequence[int]) -> list[int]:
    """What the reader will have once it is sent these pieces."""
    return [word | piece.row.number & _NUMBER_MASK for piece, word in zip(pieces, hashes, strict=True)]


def refer_back(pieces: list[Piece], words: list[int], seen: Seen, *, failed: bool, within: bool = True) -> list[Piece]:
    """With *within*, a block may also be one that stands earlier in this same output."""
    hashes = [word >> NUMBER_BITS for word in words]
    kept = _verdicts(pieces) if failed else set()
    own: dict[int, int] = {}
    result: list[Piece] = []
    at = 0
    while at < len(pieces):
        anchor = pieces[at]
        result.append(anchor)
        length = 0
        if anchor.role == "line" and len(anchor.row.body.strip()) >= _SHORTEST_ANCHOR:
            if (place := own.get(hashes[at])) is not None:
                length = _matching(pieces, hashes, at, words, place, at, kept) if within else 0
            elif (place := seen.place_of(words[at])) is not None:
                length = _matching(pieces, hashes, at, seen.words, place, len(seen.words), kept)
        block = pieces[at + 1 : at + 1 + length]
        if block and sum(len(piece.row.body.strip()) + 4 for piece in block) >= _SHORTEST_BLOCK:
            stands_for = Row(block[-1].row.shape, str(length), block[-1].row.path, block[-1].row.number)
            result.append(Piece("earlier", block[0].first, block[-1].last, stands_for))
        else:
            length = 0
        own.update((hashes[each], each) for each in range(at, at + length + 1))
        at += length + 1
    return result


def _matching(
    pieces: list[Piece], hashes: list[int], at: int, source: list[int], place: int, end: int, kept: set[int]
) -> int:
    """How many pieces after *at* repeat those after *place*, with prefixes that follow from the anchor's."""
    length, most = 0, min(len(pieces) - at, end - place) - 1
    while length < most and source[place + length + 1] >> NUMBER_BITS == hashes[at + length + 1]:
        if at + length + 1 in kept or not _continues(pieces[at + length], pieces[at + length + 1]):
            break
        length += 1
    while length and pieces[at + length].role == "note":
        length -= 1
    return length


def _continues(before: Piece, piece: Piece) -> bool:
    one, other = before.row, piece.row
    if (before.role, piece.role) == ("line", "note") or other.shape == "listed":
        return False
    if one.number and other.number != one.number + 1:
        return False
    return one.path == other.path and (one.shape == other.shape or (one.shape, other.shape) == ("hit", "context"))


def _verdicts(pieces: list[Piece]) -> set[int]:
    """A repeated failure still shows its count, and its last line."""
    written = [at for at, piece in enumerate(pieces) if piece.role == "line" and piece.row.body.strip()]
    verdict = re.compile(_VERDICT)
    return {*written[-1:], *(at for at in written if verdict.search(pieces[at].row.body[:300]))}
