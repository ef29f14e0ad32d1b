"""From text to the numbers that the index is keyed by."""

import re
import threading
import zlib
from collections.abc import Iterable

import numpy as np
import Stemmer
from numpy.typing import NDArray

_SEPARATORS = bytes(code if chr(code).isalnum() or code == 95 or code > 127 else 32 for code in range(256))
_IDEOGRAPHS = "\u3040-\u30ff\u3400-\u9fff"
_PART = re.compile(r"[A-Z]+s(?![a-z])|[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[0-9]+")
_FOREIGN_PART = re.compile(rf"[{_IDEOGRAPHS}]+|[^\W{_IDEOGRAPHS}]+")
_FILLER = """a about after again all already also although always am an and another any are as at be because been
before being both but by can cannot could currently did didn do does doesn don e each eg etc even ever feat fix
fixed fixes for from g had has have having he here how however i ie if in instead into is isn it its itself just
ll may maybe me might more much must my no nor not now of on only or other our please previously rather re really
same seem seems shall she should since so some something still such than thanks that the their them then there
therefore these they think this those though thus to too up us ve very via was we were what when where whether
which while who why will with won would yet you your"""
_STOP_WORDS = frozenset(_FILLER.split())
_LONGEST_WORD = 80
_REMEMBERED_WORDS = 200_000
_stemmer = Stemmer.Stemmer("english", 0)
_stemming = threading.Lock()


def words_of(text: bytes) -> list[bytes]:
    """Split at all ASCII that cannot be in an identifier. Several times faster than a pattern."""
    return text.translate(_SEPARATORS).split()


def _stems_of(word: str) -> list[str]:
    """Give the stems of an identifier's parts, and then of the whole if it has several."""
    if not word.isascii():
        return [stem for run in _FOREIGN_PART.findall(word) for stem in _foreign_stems(run)]
    parts = " ".join(_PART.findall(word)).lower().split() if len(word) <= _LONGEST_WORD else []
    if len(parts) > 1:
        parts.append("".join(parts))
    with _stemming:
        return [_stemmer.stemWord(part) for part in parts if len(part) > 1 and part not in _STOP_WORDS]


def _foreign_stems(run: str) -> list[str]:
    if "\u3040" <= run[0] <= "\u9fff":  # Written without spaces, so pairs stand in for words.
        return [run[at : at + 2] for at in range(max(1, len(run) - 1))]
    return _stems_of(run) if run.isascii() else [run.casefold()]


class _Terms(dict[bytes, tuple[int, ...]]):
    def __missing__(self, word: bytes) -> tuple[int, ...]:
        if len(self) >= _REMEMBERED_WORDS:
            self.clear()
        stems = _stems_of(word.decode(errors="replace"))
        terms = self[word] = tuple(map(zlib.crc32, map(str.encode, stems)))
        return terms


terms_of = _Terms().__getitem__
"""Give the keys under which one word is indexed."""


def terms_in(text: str) -> list[int]:
    return [term for word in words_of(text.encode(errors="replace")) for term in terms_of(word)]


def spellings(names: Iterable[str]) -> NDArray[np.uint32]:
    """Give the keys of identifiers exactly as they are written."""
    return np.array([zlib.crc32(name.encode(errors="replace")) for name in names], np.uint32)
