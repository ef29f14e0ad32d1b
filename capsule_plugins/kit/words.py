"""Bring a word to the form in which it is compared with others."""

import re
import unicodedata

_ACCENTS = "[\u0300-\u036f\u0591-\u05c7\u0610-\u061a\u064b-\u065f\ufeff]"
_LANGUAGE_BELOW = (("\u0370", "english"), ("\u0400", "greek"), ("\u0530", "russian"))


def normalize(text: str) -> str:
    """Drop case and accents, so that a word is the same however its writer's keyboard spelt it."""
    if text.isascii():
        return text.lower()
    plain = re.sub(_ACCENTS, "", unicodedata.normalize("NFKD", text).casefold())
    return unicodedata.normalize("NFC", plain).replace("ı", "i").replace("’", "'")


def stem(word: str) -> str:
    """Give the stem of a normalized word. English, Greek and Russian are known by their script; others stay whole."""
    import snowballstemmer  # The prompt hook only normalizes, and should not pay for this.

    language = next((name for below, name in _LANGUAGE_BELOW if word[:1] < below), None)
    if not language or word.isdigit():
        return word
    # A stemmer must not be shared by threads, and making one is cheap.
    return str(snowballstemmer.stemmer(language).stemWord(word)) or word
