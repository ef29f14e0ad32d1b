"""Apply SEARCH/REPLACE blocks to a file's text, and say of one that does not fit what the file has there."""

import collections
import difflib
import itertools
import re
from collections.abc import Iterator

from capsule_plugins.files.blocks import Block
from capsule_plugins.files.operations import offset_in, splice, with_line_feeds
from capsule_plugins.kit.document import printable, separator_of
from capsule_plugins.kit.formatting import first_few, truncated

_MOST_PLACES = 6
_MOST_QUOTED = 60
_QUOTED_CHARS = 400
_MOST_COMPARED = 20_000
_CLOSE = 0.6
_IN_A_WORD = re.compile(r"[^\W\u0e00-\U0010ffff]{2}")
"""From Thai on, many scripts put no space between words."""


def apply(text: str, blocks: list[Block], *, quoting: bool = True) -> tuple[str, list[str]]:
    """Give the text after each block in turn, and the fault of each that does not fit.

    Nothing is written after a fault, so its line numbers are those of *text*.
    """
    original, faults = _plain(text), []
    for block in blocks:
        plain, old, new = _plain(text), "\n".join(block.old), "\n".join(block.new)
        if not block.old or not (plain or old.strip()):
            gap = "\n" if plain and block.new and not plain.endswith("\n") else ""
            text = splice(text, len(text), len(text), gap + "".join(f"{line}\n" for line in block.new))
            continue
        places, whole = _places(plain, old)
        if len(places) != 1:
            faults.append(f"block {block.number}: {_fault(original, block, bool(places), quoting)}")
            continue
        if not whole and _loses_indentation(plain, places[0], block):
            faults.append(f"block {block.number}: {_misindented(original, block, quoting)}")
            continue
        end = min(len(plain), places[0] + len(old) + (whole and not block.new))
        text = splice(text, offset_in(text, plain, places[0]), offset_in(text, plain, end), new)
    return text, faults


def _plain(text: str) -> str:
    return with_line_feeds(text, separator_of(text))


def _places(plain: str, old: str) -> tuple[list[int], bool]:
    """Give the first few offsets at which *old* stands, and whether as whole lines. A part of a word is no match."""
    framed = "\n" + plain.removesuffix("\n") + "\n"
    if whole := list(itertools.islice(_offsets(framed, f"\n{old}\n"), _MOST_PLACES + 1)):
        return whole, True

    def splits_a_word(at: int) -> bool:
        return at > 0 and bool(_IN_A_WORD.match(plain, at - 1))

    partial = (at for at in _offsets(plain, old) if not (splits_a_word(at) or splits_a_word(at + len(old))))
    return list(itertools.islice(partial, _MOST_PLACES + 1)) if old.strip() else [], False


def _loses_indentation(plain: str, at: int, block: Block) -> bool:
    """Say whether one line was copied with too little indentation, which the lines put after it would lack too."""
    before = plain[plain.rfind("\n", 0, at) + 1 : at]
    indentation = before + block.old[0].removesuffix(block.old[0].lstrip())
    added = [line for line in block.new[1:] if line.strip()]
    return len(block.old) == 1 and before.isspace() and not all(line.startswith(indentation) for line in added)


def _misindented(plain: str, block: Block, quoting: bool) -> str:
    fault = "the file indents the old text more. Give both texts the file's indentation"
    starts = [plain.count("\n", 0, at) for at in _places(plain, block.old[0])[0]]
    return "\n".join([f"{fault}:", *_quoted(plain.split("\n"), starts)]) if quoting and starts else f"{fault}."


def _offsets(text: str, wanted: str) -> Iterator[int]:
    at = -1
    while (at := text.find(wanted, at + 1)) >= 0:
        yield at


def _fault(plain: str, block: Block, is_ambiguous: bool, quoting: bool) -> str:
    lines, size = plain.removesuffix("\n").split("\n"), len(block.old)
    starts = [plain.count("\n", 0, at) for at in _places(plain, "\n".join(block.old))[0]]
    named = first_few([str(each + 1) for each in dict.fromkeys(starts)], _MOST_PLACES)
    if is_ambiguous and len(starts) > 1:
        shown = {at for start in starts[:_MOST_PLACES] for at in _around(lines, start, size)}
        fault = f"the old text stands more than once (lines {named}). Add a line that tells them apart."
    elif is_ambiguous:
        return "the old text stands more than once after the blocks before it. Add a line around it, or join them."
    elif starts:
        return f"an earlier block has changed the old text (line {named}). Join the two blocks."
    else:
        shown = set(_closest(lines, block.old))
        fault = "the old text is not in the file."
        if block.new and len(done := _places(plain, "\n".join(block.new))[0]) == 1:
            line = plain.count("\n", 0, done[0]) + 1
            fault += f" The new text is, at line {line}."
        if not shown:
            return f"{fault} Nothing there is like it."
        is_spacing = "".join("".join(block.old).split()) in "".join("".join(lines[at] for at in sorted(shown)).split())
        fault += f" Closest, from line {min(shown) + 1}{', which differs in white space' if is_spacing else ''}:"
    return "\n".join([fault, *_quoted(lines, sorted(shown))]) if quoting else fault.removesuffix(":")


def _around(lines: list[str], start: int, size: int) -> Iterator[int]:
    """Give the indexes of a match's first and last lines, with two more on each side."""
    nearby = (*range(start - 2, start + 1), *range(start + size - 1, start + size + 2))
    return (at for at in nearby if 0 <= at < len(lines))


def _closest(lines: list[str], old: list[str]) -> range:
    """Give the indexes of the lines that *old* most likely meant."""
    keys, wanted = (["".join(line.split()).casefold() for line in side] for side in (lines, old))
    places = collections.defaultdict(list)
    for at, key in enumerate(keys):
        places[key].append(at)
    # Each line votes for where the text would start. A rare, long line counts for more.
    votes: dict[int, float] = collections.defaultdict(float)
    for offset, key in enumerate(wanted):
        for at in places.get(key, [])[:200] if len(key) > 3 else ():
            votes[at - offset] += len(key) / len(places[key])
    if not votes:
        offset, longest = max(enumerate(wanted), key=lambda pair: len(pair[1]))
        close = [key for key in places if longest and longest in key][:1]
        short = [key for key in itertools.islice(places, _MOST_COMPARED) if 0 < len(key) <= _QUOTED_CHARS]
        for key in close or difflib.get_close_matches(longest[:_QUOTED_CHARS], short, n=1, cutoff=_CLOSE):
            votes[places[key][0] - offset] = 1
    if not votes:
        return range(0)
    best = max(votes, key=lambda start: votes[start])
    # Lines that the old text lacks, or has too many, shift the votes of those after them.
    near = [start for start in votes if abs(start - best) <= max(3, len(old) // 2)]
    return range(max(0, min(near) - 1), min(len(lines), max(near) + len(old) + 1))


def _quoted(lines: list[str], shown: list[int]) -> Iterator[str]:
    for at in shown[:_MOST_QUOTED]:
        yield f"{at + 1}:{truncated(printable(lines[at]), _QUOTED_CHARS)}"
    if len(shown) > _MOST_QUOTED:
        yield f"[and on to line {shown[-1] + 1}]"
