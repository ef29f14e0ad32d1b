"""Small pieces of text that several plugins print."""

import re

_UNPRINTABLE = "[\0-\b\v-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]"


def counted(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or f'{noun}s'}"


def printable(text: str) -> str:
    """Keep a name, a title or a line of output from driving the terminal. Tabs and line ends stay."""
    return re.sub(_UNPRINTABLE, "\ufffd", text.replace("\r\n", "\n"))
