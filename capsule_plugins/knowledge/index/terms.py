"""Turn text into the terms that the index holds. Documents and queries take the same way."""

import functools
import re
import unicodedata

from capsule_plugins.kit import words

# `\w` leaves out combining marks, which would cut Hindi, Thai or decomposed words apart.
_MARKS = (
    "\u0300-\u036f\u0591-\u05bd\u05c1\u05c2\u0610-\u061a\u064b-\u065f\u0900-\u0963\u0966-\u0dff"
    "\u0e31-\u0e3a\u0e47-\u0e4e\u0eb1-\u0ecd\u102b-\u103e\u17b4-\u17d3\u3099\u309a"
)
_UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
    "\uf900-\ufaff\U00020000-\U0003ffff"
)
WORD = re.compile(f"[\\w{_MARKS}]{{1,200}}")
_UNSPACED_RUN = re.compile(f"([{_UNSPACED}]+)")
_PART = re.compile(r"[A-Z]{2,}s(?![a-z])|[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[0-9]+")
_DUNDER = re.compile(r"__[A-Za-z]\w{0,40}__", re.ASCII)
_HASH = re.compile(r"(?=.*[0-9])[0-9a-fA-F]{12,}")
_LONGEST_TERM = 80

STOP_WORDS = frozenset(
    """a about an and any are as at be been but by can could did do does for from had has have how i if in
    into is it its me my no not of on one or our s should so some such t than that the their them then there
    these they this those to was we were what when where whether which while who whose why will with would
    you your""".split()
)


def normalize(word: str) -> str:
    """Drop underscores too, so that `max_workers` and `maxWorkers` are one word."""
    return "".join(WORD.findall(words.normalize(word))).replace("_", "")[:_LONGEST_TERM]


@functools.lru_cache(maxsize=1 << 16)
def forms(word: str) -> tuple[str, ...]:
    """Give *word* normalized, then its parts: those of an identifier, or the pairs of an unspaced script."""
    if _DUNDER.fullmatch(word):
        # Python's `__slots__` is another thing than slots.
        return (word.lower(), *forms(word.strip("_")))
    if word.isascii():
        parts = [] if len(word) > _LONGEST_TERM or _HASH.fullmatch(word) else _PART.findall(word)
    elif len(runs := _UNSPACED_RUN.split(word := unicodedata.normalize("NFKC", word))) > 1:
        spaced = [form for run in runs[::2] for form in forms(run)]
        pairs = [run[at : at + 2] for run in runs[1::2] for at in range(len(run) - 1)]
        return (*spaced, *pairs, *"".join(runs[1::2]))
    else:
        parts = word.split("_")
    return tuple(filter(None, map(normalize, [word, *parts] if len(parts) > 1 else [word])))


def is_unspaced(word: str) -> bool:
    """Say whether *word* is in a script that is written without spaces."""
    return not word.isascii() and bool(_UNSPACED_RUN.search(unicodedata.normalize("NFKC", word)))


@functools.lru_cache(maxsize=1 << 16)
def _terms_of_word(word: str) -> str:
    return " ".join(map(words.stem, forms(word)))


def terms_of(text: str) -> str:
    """Give the terms of *text* in order, with spaces between and around them."""
    return f" {' '.join(map(_terms_of_word, WORD.findall(text)))} "
