"""Small pieces of text that several commands print."""

import re

_UNPRINTABLE = re.compile("[\0-\b\v-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def printable(text: str) -> str:
    """Keep a title or a result from moving the cursor or recolouring a verdict."""
    return _UNPRINTABLE.sub("\ufffd", text.replace("\r\n", "\n"))
