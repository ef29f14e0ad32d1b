"""Estimate o200k tokens without its vocabulary.

The text is split where that tokeniser splits it, and each piece is priced by its shape.
The prices are a least-squares fit to real command output; `bench/tokens.py` measures the error.
"""

import re
from collections.abc import Callable
from typing import AnyStr

_PIECE = re.compile(
    r"[\0-\t\x0e-/:-@\[-`{-~]?(?:[A-Z]*[a-z]+|[A-Z]+)|[0-9]{1,3}| ?[^\s0-9A-Za-z]+[\r\n/]*"
    r"|\s*[\r\n]|\s+(?!\S)|\s+"
)
_COMMON_ENDINGS = ("ion", "ions", "tor", "tors", "er", "ers", "al", "ing", "ed", "ent", "ble", "ts", "es", "ate", "ty")
_RARE_LETTERS, _VOWELS = frozenset("jqzkwv"), frozenset("aeiouAEIOU")
_WHOLE_UP_TO, _WINDOWS, _WINDOW = 96_000, 48, 2_000
_REMEMBERED, _LONGEST_REMEMBERED = 50_000, 120
# Pieces end where words do, and no price depends on which digits a number has. So most words have been priced before.
_WORD = re.compile(rb"\s*+\S++(?:\s*[\r\n])?|\s+")
_AS_ZEROS = bytes.maketrans(b"123456789", b"000000000")


class _Prices(dict[AnyStr, float]):
    """Works out each price once. Looking one up needs no Python code, which makes this quicker than `lru_cache`."""

    def __init__(self, price_of: Callable[[AnyStr], float]) -> None:
        self._price_of: Callable[[AnyStr], float] = price_of

    def __missing__(self, text: AnyStr) -> float:
        price = self._price_of(text)
        if len(self) >= _REMEMBERED:
            self.clear()
        if len(text) <= _LONGEST_REMEMBERED:
            self[text] = price
        return price


def estimate(text: str) -> int:
    sample = text
    if len(text) > _WHOLE_UP_TO:
        sample = "".join(text[at : at + _WINDOW] for at in range(0, len(text), len(text) // _WINDOWS))
    words = _WORD.findall(sample.encode(errors="replace").translate(_AS_ZEROS))
    return round(sum(map(_WORD_PRICES.__getitem__, words)) * len(text) / (len(sample) or 1))


def _word_price(word: bytes) -> float:
    return sum(map(_PIECE_PRICES.__getitem__, _PIECE.findall(word.decode())))


def _piece_price(piece: str) -> float:
    if piece[-1].isascii() and piece[-1].isalpha():
        return _letters_price(piece)
    return 1 + len(piece) // 64 if piece.isspace() or piece[0] == "0" else _symbol_price(piece)


_WORD_PRICES, _PIECE_PRICES = _Prices(_word_price), _Prices(_piece_price)


def _letters_price(piece: str) -> float:
    lead, word = ("", piece) if piece[0].isalpha() else (piece[0], piece[1:])
    price = 1.03 if not lead else 0.99 if lead == " " else 1.09 if lead in "._(" else 1.39
    if word.isupper():
        return price + 0.17 * max(len(word) - 2, 0)
    if len(word) > 6:
        price += (len(word) - 6) * (0.08 if lead == " " or word.endswith(_COMMON_ENDINGS) else 0.19)
    if word[0].isupper():
        price += 0.22 * bool(lead.strip()) + 0.89 * word[1].isupper()
    if len(word) > 2 and _VOWELS.isdisjoint(word):
        price += 0.31
    return price + 0.09 * (len(word) > 1 and not _RARE_LETTERS.isdisjoint(word))


def _symbol_price(piece: str) -> float:
    symbols = piece.strip()
    if 16 < len(symbols) <= 80 and symbols[0] in "-=*" and not symbols.strip(symbols[0]):
        return 1.8  # The vocabulary has ruled lines of many widths.
    if symbols.isascii():
        runs = len(re.findall(r"(?s)(.)\1{0,15}", symbols)) if len(symbols) > 2 else 1
        return 1.02 + 0.39 * max(runs - 2, 0) + 1.55 * symbols.count("\x1b") * (len(piece) > 1)
    # Repeats of a drawing character merge; letters of other scripts go by the size of their alphabet.
    characters = re.sub(r"(\W)\1{1,5}", r"\1", symbols)
    return 0.4 + sum(0.5 if each < "\x80" else 0.22 if each < "\u2000" else 0.75 for each in characters)
