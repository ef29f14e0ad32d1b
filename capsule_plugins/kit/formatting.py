"""Small pieces of text that several plugins print."""

import re
from collections.abc import Sequence

_UNPRINTABLE = "[\0-\b\v-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]"


def counted(number: int, noun: str, plural: str = "") -> str:
    """Give a number with its noun, such as `1 file` or `2,000 files`."""
    return f"{number:,} {noun if number == 1 else plural or f'{noun}s'}"


def printable(text: str) -> str:
    """Keep a name, a title or a line of output from driving the terminal. Tabs and line ends stay."""
    return re.sub(_UNPRINTABLE, "\ufffd", text.replace("\r\n", "\n"))


def truncated(text: str, most: int) -> str:
    """Give the first *most* characters, with an ellipsis if there are more."""
    return text if len(text) <= most else f"{text[:most]}…"


def first_few(names: Sequence[str], most: int) -> str:
    """Join the first *most* names, with an ellipsis if there are more."""
    return ", ".join(names if len(names) <= most else [*names[:most], "…"])


def with_footer(text: str, footer: str) -> str:
    """Put *footer*, if there is one, on a line of its own after *text*."""
    return f"{text}\n{footer}" if text and footer and not text.endswith("\n") else text + footer
