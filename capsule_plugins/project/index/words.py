"""From text to the numbers that the index is keyed by."""

import re
import threading
import zlib
from collections.abc import Callable, Iterable
from typing import TypeVar

import numpy as np
import snowballstemmer
from numpy.typing import NDArray

_SEPARATORS = bytes(code if chr(code).isalnum() or code == 95 or code > 127 else 32 for code in range(256))
_IN_A_WORD = re.compile(rb"[\w\x80-\xff]")
_IDEOGRAPHS = "\u3040-\u30ff\u3400-\u9fff"
_PART = re.compile(rb"[A-Z]+s(?![a-z])|[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[0-9]+")
_SIGNS = "\x80-\xbf\u2000-\u303f\uff00-\uff20\ufeff\ufffd"
# These scripts are written without spaces, so pairs of characters stand in for words.
_IDEOGRAPH_PAIR = re.compile(rf"(?=([{_IDEOGRAPHS}]{{2}}))")
_FOREIGN_BREAK = re.compile(rf"[{_SIGNS}{_IDEOGRAPHS}]+")
_COMMENTS = re.compile(rb'""".*?"""|/\*\*?\s.*?(?:\*/|\Z)|(?:#|//[/!]?) [^\n]*', re.DOTALL)
_FILLER = """a about after again all already also although always am an and another any are as at be because been
before being both but by can cannot could currently did didn do does doesn don e each eg etc even ever feat fix
fixed fixes for from g had has have having he here how however i ie if in instead into is isn it its itself just
ll may maybe me might more much must my no nor not now of on only or other our please previously rather re really
same seem seems shall she should since so some something still such than thanks that the their them then there
therefore these they think this those though thus to too up us ve very via was we were what when where whether
which while who why will with won would yet you your"""
_STOP_WORDS = frozenset(_FILLER.encode().split())
LONGEST_WORD = 80
_stemmer = snowballstemmer.stemmer("english")
_stemmer.maxCacheSize = 0  # Each word comes once, and the cache would cost more than the stemming.
_stemming = threading.Lock()
_REMEMBERED = 200_000
T = TypeVar("T")


class _Memo(dict[bytes, T]):
    """A scan asks for every word of a project, and `lru_cache` spends more on its order than on the answers."""

    def __init__(self, work_out: Callable[[bytes], T]) -> None:
        self._work_out = work_out

    def __missing__(self, word: bytes) -> T:
        if len(self) >= _REMEMBERED:
            self.clear()
        answer = self._work_out(word)
        if len(word) <= LONGEST_WORD:
            self[word] = answer
        return answer


def blanked(text: bytes) -> bytes:
    """Put a space for all ASCII that cannot be in an identifier."""
    return text.translate(_SEPARATORS)


def words_of(text: bytes) -> list[bytes]:
    return blanked(text).split()


def has_words(text: bytes) -> bool:
    return bool(_IN_A_WORD.search(text))


def code_words_of(text: bytes) -> list[bytes]:
    """Leave out what looks like a comment or a docstring in the common languages."""
    return words_of(_COMMENTS.sub(b" ", text))


def _stem_key(part: bytes) -> int:
    """Give the key of a word's stem, or 0 for a stop word."""
    if len(text := part.lower()) < 2 or text in _STOP_WORDS:
        return 0
    with _stemming:
        return zlib.crc32(_stemmer.stemWord(text.decode()).encode())


def _identifier_terms(word: bytes) -> tuple[int, ...]:
    """Give the stems of an identifier's parts, and then that of the whole if it has several."""
    if len(word) > LONGEST_WORD:
        return ()
    if word.isalpha() and word[1:].islower():
        return (key,) if (key := _stem_key(word)) else ()
    parts = _PART.findall(word)
    whole = [_stem_key(b"".join(parts))] if len(parts) > 1 else []
    return tuple(filter(None, [*map(_part_key, parts), *whole]))


def _terms(word: bytes) -> tuple[int, ...]:
    if word.isascii():
        return _identifier_terms(word)
    text = word.decode(errors="replace")
    if not _FOREIGN_BREAK.search(text):
        return (zlib.crc32(text.casefold().encode()),)
    terms = list(map(zlib.crc32, map(str.encode, _IDEOGRAPH_PAIR.findall(text))))
    for rest in _FOREIGN_BREAK.sub(" ", text).encode().split():
        terms += terms_of(rest)
    return tuple(terms)


_part_key = _Memo(_stem_key).__getitem__
terms_of = _Memo(_terms).__getitem__
"""Gives the keys under which one word is indexed."""


def terms_in(text: str) -> list[int]:
    """Give the keys of all the words in *text*."""
    return [term for word in words_of(text.encode(errors="replace")) for term in terms_of(word)]


def parts_in(text: str) -> list[str]:
    """Give the ASCII words of *text* in order and in lower case, with identifiers split."""
    return [part.decode().lower() for part in _PART.findall(text.encode(errors="replace"))]


def spellings(names: Iterable[str]) -> NDArray[np.uint32]:
    """Give the keys of identifiers exactly as they are written."""
    return np.array([zlib.crc32(name.encode(errors="replace")) for name in names], np.uint32)
