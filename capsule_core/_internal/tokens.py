"""Estimate o200k tokens without its vocabulary.

The text is split where that tokeniser splits it, and each piece is priced by its shape.
The prices are a least-squares fit to real command output; `bench/tokens.py` measures the error.
"""

import re

_PIECE = re.compile(
    r"[\0-\t\x0e-/:-@\[-`{-~]?(?:[A-Z]*[a-z]+|[A-Z]+)|[0-9]{1,3}| ?[^\s0-9A-Za-z]+[\r\n/]*"
    r"|\s*[\r\n]|\s+(?!\S)|\s+"
)
_COMMON_ENDINGS = ("ion", "ions", "tor", "tors", "er", "ers", "al", "ing", "ed", "ent", "ble", "ts", "es", "ate", "ty")
_RARE_LETTERS, _VOWELS = frozenset("jqzkwv"), frozenset("aeiouAEIOU")
_WHOLE_UP_TO, _WINDOWS, _WINDOW = 96_000, 48, 2_000
_REMEMBERED_PIECES = 50_000


class _Prices(dict[str, float]):
    def __missing__(self, piece: str) -> float:
        if piece[-1].isascii() and piece[-1].isalpha():
            price = _word_price(piece)
        else:
            price = 1 + len(piece) // 64 if piece.isspace() or piece[0] in "0123456789" else _symbol_price(piece)
        if len(self) >= _REMEMBERED_PIECES:
            self.clear()
        self[piece] = price
        return price


_PRICES = _Prices()


def estimate(text: str) -> int:
    sample = text
    if len(text) > _WHOLE_UP_TO:
        sample = "".join(text[at : at + _WINDOW] for at in range(0, len(text), len(text) // _WINDOWS))
    return round(sum(map(_PRICES.__getitem__, _PIECE.findall(sample))) * len(text) / (len(sample) or 1))


def _word_price(piece: str) -> float:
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
    if symbols.isascii():
        runs = len(re.findall(r"(?s)(.)\1{0,15}", symbols)) if len(symbols) > 2 else 1
        return 1.02 + 0.39 * max(runs - 2, 0) + 1.55 * symbols.count("\x1b") * (len(piece) > 1)
    # Repeats of a drawing character merge; letters of other scripts go by the size of their alphabet.
    characters = re.sub(r"(\W)\1{1,5}", r"\1", symbols)
    return 0.4 + sum(0.5 if each < "\x80" else 0.22 if each < "\u2000" else 0.75 for each in characters)
