"""Read one file of a project, or say why it cannot be used."""

import codecs
import hashlib
import os
import stat
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from capsule_core import Engine
from capsule_plugins.project.language import TITLED, Outline

LARGEST_FILE = 2 << 20
_BLOCK_LINES = 32
_MINIFIED_LINE = 500
# Since the walk saw a file, a link or a pipe may have taken its place.
OPEN_FLAGS = os.O_RDONLY | sum(getattr(os, name, 0) for name in ("O_NOFOLLOW", "O_NONBLOCK", "O_BINARY"))


class UnusableFileError(Exception):
    """A file cannot be indexed. The only argument is the word under which it is counted."""


class Source(NamedTuple):
    text: bytes
    """Without a byte order mark. As for `file`, a lone CR ends a line only where there is no LF."""
    sha256: str
    """Of the file as it is."""


def read_source(root: Path, path: str) -> Source:
    """Read and hash a file. Raises `UnusableFileError`."""
    try:
        file = os.open(f"{root}/{path}", OPEN_FLAGS)
        try:
            before = os.fstat(file)
            if not stat.S_ISREG(before.st_mode):
                raise UnusableFileError("special")
            if before.st_size > LARGEST_FILE:
                raise UnusableFileError("huge")
            data = os.read(file, before.st_size + 1)
            after = os.fstat(file)
        finally:
            os.close(file)
    except FileNotFoundError:
        raise UnusableFileError("changing") from None
    except OSError:
        raise UnusableFileError("unreadable") from None
    if len(data) != before.st_size or after.st_mtime_ns != before.st_mtime_ns:
        raise UnusableFileError("changing")
    if b"\0" in data:
        is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        raise UnusableFileError("UTF-16" if is_utf16 else "binary")
    text = data if b"\n" in data else data.replace(b"\r", b"\n")
    return Source(text.removeprefix(codecs.BOM_UTF8), hashlib.sha256(data).hexdigest())


def is_minified(path: str, text: bytes) -> bool:
    """Say whether a file's lines are too long to have been written by hand. Prose may have longer ones."""
    longest = _MINIFIED_LINE * (4 if path.lower().endswith((".md", ".txt", ".rst")) else 1)
    return len(text) > 2000 + longest * text.count(b"\n") or path.lower().endswith((".min.js", ".min.css"))


def secret_lines(path: Path, text: bytes, engine: Engine) -> set[int] | None:
    """Give the lines, counted from 0, that hold a credential, or `None` if the file is secret as a whole."""
    if not engine.never_stores(path=path, content=text):
        return set()
    if engine.never_stores(path=path):
        return None
    lines, found = text.split(b"\n"), set()
    # Most lines are clean, and one look clears a block of them.
    for start in range(0, len(lines), _BLOCK_LINES):
        if engine.never_stores(content=b"\n".join(block := lines[start : start + _BLOCK_LINES])):
            found |= {at for at, line in enumerate(block, start) if engine.never_stores(content=line)}
    # A secret that spans lines, such as a key, cannot be told from the lines around it.
    return None if b"PRIVATE KEY" in text or engine.never_stores(content=without_lines(text, found)) else found


def without_lines(text: bytes, lines: Collection[int]) -> bytes:
    """Give *text* with these lines left empty."""
    return b"\n".join(b"" if at in lines else line for at, line in enumerate(text.split(b"\n"))) if lines else text


def without_secret_titles(outline: Outline, lines: Collection[int], engine: Engine) -> Outline:
    """Leave out the tests and sections whose titles may hold a credential, given the file's `secret_lines`."""
    if not lines:
        return outline
    secret = tuple(
        each.name
        for each in outline.symbols
        if each.kind in ("section", *TITLED)
        if each.first - 1 in lines or engine.never_stores(content=each.name.encode(errors="replace"))
    )
    return outline._replace(symbols=[each for each in outline.symbols if not each.name.startswith(secret)])
