"""Estimate o200k tokens without its vocabulary."""

import re

_PIECE = re.compile(r"[^\r\n\w]?(?:[A-Z]?[a-z]{1,10}|[A-Z]{1,4})|\d{1,3}| ?[^\s\w]{1,3}\n*|\s*\n|\s+(?!\S)|\s|\w")


def estimate(text: str) -> int:
    return _PIECE.subn("", text)[1]
