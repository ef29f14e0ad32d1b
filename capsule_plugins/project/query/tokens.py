"""Estimate from above how many tokens a text takes in o200k.

The text is split into pieces as o200k splits it. A piece that code often holds is known to be one token. Any other
is priced as the fewest known ones that spell it, which is seldom too few, since o200k knows many more.
"""

import functools
import math
import re
from pathlib import Path

COMMON_TOKENS = Path(__file__).with_name("common_tokens.txt")
"""What `bench/common_pieces.py` found in the code of many projects, with Python's escapes and a space between."""
_PIECE = re.compile(
    rb"[^\r\nA-Za-z\d]?(?:[A-Z]*[a-z]+|[A-Z]+)(?:'(?i:[stmd]|re|ve|ll))?"
    rb"|\d{1,3}| ?[^\sA-Za-z\d]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
_LONGEST_TOKEN = 40
_PER_JOINT = 1.15
"""Byte-pair encoding does not always find the fewest tokens."""


def most_tokens(text: str) -> int:
    """Give a count that o200k's is not expected to pass. Outside ASCII, each byte counts as one."""
    return math.ceil(sum(map(_price, _PIECE.findall(text.encode(errors="replace")))))


@functools.cache
def _known() -> frozenset[bytes]:
    escaped = b"\xff".join(COMMON_TOKENS.read_bytes().split())
    return frozenset(escaped.decode("unicode_escape").encode("latin-1").split(b"\xff"))


@functools.lru_cache(maxsize=20_000)
def _price(piece: bytes) -> float:
    if piece in (known := _known()) or piece.isdigit():
        return 1
    fewest = [0]
    for end in range(1, len(piece) + 1):
        starts = range(max(end - _LONGEST_TOKEN, 0), end)
        fewest.append(1 + min(fewest[start] for start in starts if start == end - 1 or piece[start:end] in known))
    return min(1 + (fewest[-1] - 1) * _PER_JOINT, len(piece))
