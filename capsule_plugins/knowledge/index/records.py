"""What goes into an index, and what is kept of it."""

import re
from typing import Literal, NamedTuple

import attrs

_SURROGATE = re.compile("[\ud800-\udfff]")

Life = Literal["explicit", "automatic", "note"]
"""Explicit documents and notes are refused at their limit. Automatic ones push out the oldest of their like."""


def valid(text: str) -> str:
    """JSON and file names can carry lone surrogates, which SQLite and UTF-8 cannot."""
    return _SURROGATE.sub("\ufffd", text)


def label(text: str | None) -> str:
    """Give *text* as one line of valid Unicode."""
    return " ".join(valid(text or "").split())


@attrs.frozen(kw_only=True)
class Document:
    """A stored text, and how to index it."""

    key: str
    """Its identity: a later document with this key takes its place."""
    life: Life
    kind: str
    title: str
    source: str = ""
    tags: tuple[str, ...] = ()
    text: str
    capsule_id: str
    """Holds *text*, line for line."""
    original_id: str = ""
    """The file or raw body, if *text* was made from one."""
    path: str = ""
    folder: str = ""
    """The folder through which the file was indexed."""
    garbled: bool = False
    """Some of the file's bytes were no UTF-8."""
    prose: bool = True
    chunk_chars: int = 1200


class Record(NamedTuple):
    """A row of the table `document`."""

    id: int
    key: str
    life: Life
    kind: str
    title: str
    source: str
    tags: str
    capsule_id: str
    path: str
    original_id: str
    folder: str
    note: str
    recipe: str
    size: int
    at: float
