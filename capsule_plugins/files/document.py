"""A file's bytes as lines, in a form that gives the very same bytes back."""

import codecs
import re
from typing import NamedTuple

from capsule_core import PayloadError

# UTF-32 goes first: its little-endian mark starts with that of UTF-16.
_MARKS = {"\ufeff".encode(name): name for name in ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be", "utf-8")}
_UNDECODED = re.compile("[\udc80-\udcff]")


class Document(NamedTuple):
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
    """The character that ends a line. A lone CR does so only in a file with no LF, so numbers agree with grep's."""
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
    return _UNDECODED.sub("\ufffd", text)
