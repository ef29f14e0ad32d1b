"""Read a workspace file, and split it into lines that give the same bytes back."""

import codecs
import difflib
import os
import re
import stat
from pathlib import Path
from typing import NamedTuple

from capsule_core import Caller, Engine, PayloadError
from capsule_plugins.kit.workspace import RefusedPathError

# UTF-32 goes first: its little-endian mark starts with that of UTF-16.
_MARKS = {"\ufeff".encode(name): name for name in ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be", "utf-8")}
_UNDECODED = re.compile("[\udc80-\udcff]")


class Document(NamedTuple):
    """A file's decoded text, with what is needed to encode it again."""

    text: str
    """Without the byte-order mark. A byte that is invalid in the encoding stands as a lone surrogate."""
    mark: bytes = b""
    encoding: str = "utf-8"

    @classmethod
    def parse(cls, data: bytes, encoding: str = "utf-8") -> "Document":
        mark = next(filter(data.startswith, _MARKS), b"")
        try:
            encoding = _MARKS.get(mark) or codecs.lookup(encoding).name.removesuffix("-sig")
            return cls(data[len(mark) :].decode(encoding, "surrogateescape"), mark, encoding)
        except (LookupError, ValueError) as error:
            raise PayloadError(
                f"The file cannot be read as {encoding[:40]} ({error}). Set encoding to its own, such as cp1252."
            ) from None

    def encode(self) -> bytes:
        return self.mark + self.text.encode(self.encoding, "surrogateescape")

    @property
    def lines(self) -> list[str]:
        return split_lines(self.text)

    @property
    def binary(self) -> bool:
        return "\0" in self.text

    @property
    def undecoded(self) -> bool:
        return bool(_UNDECODED.search(self.text))


def separator_of(text: str) -> str:
    """Give the character that ends a line. A lone CR does so only in a file with no LF, as for grep."""
    return "\r" if "\r" in text and "\n" not in text else "\n"


def split_lines(text: str) -> list[str]:
    """Give the lines with their endings."""
    separator = separator_of(text)
    *ended, rest = text.split(separator)
    return [line + separator for line in ended] + ([rest] if rest else [])


def ending_of(line: str) -> str:
    return "\r\n" if line.endswith("\r\n") else line[-1] if line.endswith(("\n", "\r")) else ""


def without_ending(line: str) -> str:
    return line.removesuffix("\n").removesuffix("\r")


def printable(text: str) -> str:
    """Put the replacement character for each byte that could not be decoded."""
    return _UNDECODED.sub("\ufffd", text)


LARGEST_FILE = 32 * 2**20


def read_file(path: Path, name: str) -> bytes | None:
    """Give the bytes, or `None` if there is no such file."""
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            kind = "a folder" if stat.S_ISDIR(status.st_mode) else "a pipe, a socket or a device"
            raise PayloadError(f"{name} is {kind}. Name a regular file.")
        if status.st_size > LARGEST_FILE:
            raise PayloadError(
                f"{name} has {status.st_size:,} bytes, and the limit is {LARGEST_FILE >> 20} MiB. "
                "Use run or execute to take the part that you need."
            )
        return path.read_bytes()
    except FileNotFoundError:
        return None
    except OSError as error:
        raise PayloadError(f"{name[-200:]} cannot be read: {error.strerror}. Check the path and its rights.") from None


def missing(path: Path, name: str) -> str:
    """Say that there is no such file, and which one may have been meant."""
    neighbours = {each.lower(): each for each in next(os.walk(path.parent), ("", [], []))[2]}
    close = difflib.get_close_matches(path.name.lower(), neighbours, n=1, cutoff=0.8)
    hint = f"Did you mean {neighbours[close[0]]}?" if close else f"It was looked for in {path.parent}."
    return f"{name} does not exist. {hint}"


def is_secret(given: str, path: Path, data: bytes, engine: Engine, caller: Caller) -> bool:
    """Say whether the file must stay out of the store. A confined caller may not see such a file at all."""
    secret = engine.never_stores(path=given) or engine.never_stores(path=path, content=data)
    if secret and caller.confined:
        raise RefusedPathError(f"{given} holds a secret of the never-store list, so this tool does not read it.")
    return secret
