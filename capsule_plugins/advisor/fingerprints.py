"""Keyed hashes of words, by which prompts are compared and recognised without being kept."""

import hashlib
import re
from collections.abc import Collection, Iterable

from capsule_core import Engine
from capsule_plugins.kit.words import normalize

# Scripts written without spaces count a character as a word.
_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]|(?:(?![{_UNSPACED}])[^\W_]|[\u0300-\u036f\u0900-\u0963\u0980-\u0dff])+")
# In a quotation a path or a dotted name is one word, so that the ledger can still name it.
_TOKEN = re.compile(rf"(?:{_WORD.pattern})(?:[_./@-]{{1,2}}(?:{_WORD.pattern}))*")
_STEM_CHARS = 5
_PHRASE_WORDS = 5
_LONGEST_PROMPT = 40_000
_FILLER = frozenset(
    "the and for with that this from into have has had was were are but not you your our its can could would should "
    "will please also then than when what which why how all any some there here them they now just make sure use "
    "add fix write implement create update change file files code".split()
)


def clip(prompt: str) -> str:
    """Keep the ends of a huge prompt, which is where a request stands around pasted text."""
    half = _LONGEST_PROMPT // 2
    return prompt if len(prompt) <= _LONGEST_PROMPT else f"{prompt[:half]}\n{prompt[-half:]}"


def words_in(text: str) -> list[str]:
    return _WORD.findall(text)


def length_in_words(words: list[str]) -> float:
    """Count words. Three characters of an unspaced script say about as much as one."""
    return sum(1 / 3 if len(word) == 1 and word >= "\u0e00" else 1 for word in words)


def term_hashes(words: list[str], engine: Engine) -> list[int]:
    """Hash the stems of normalised words, each once, in order."""
    stems = [
        word + following if len(word) == 1 else _stem(word)
        for word, following in zip(words, [*words[1:], ""], strict=False)
        if word not in _FILLER and (len(word) > 2 or (word >= "\u0e00" and following >= "\u0e00"))
    ]
    return _hashes(dict.fromkeys(stems), engine)


def phrase_hashes(normalised: str, engine: Engine) -> list[int]:
    """Hash each run of five words, each word that looks like a credential, and all of a shorter prompt."""
    words = _TOKEN.findall(normalised)
    size = min(len(words), _PHRASE_WORDS)
    runs = [" ".join(words[at : at + size]) for at in range(len(words) - size + 1)] if size > 2 else []
    return _hashes(dict.fromkeys([*runs, *filter(_is_opaque, words)]), engine)


def without_quotations(text: str, phrases: Collection[int], engine: Engine) -> str:
    """Put an ellipsis in place of whatever *text* repeats from a prompt."""
    if not phrases:
        return text
    found = list(_TOKEN.finditer(text))
    words = [normalize(each[0]) for each in found]
    runs = [(at, at + size) for size in range(3, _PHRASE_WORDS + 1) for at in range(len(words) - size + 1)]
    runs += [(at, at + 1) for at, word in enumerate(words) if _is_opaque(word)]
    hashes = _hashes((" ".join(words[first:end]) for first, end in runs), engine)
    quoted = {at for run, digest in zip(runs, hashes, strict=True) if digest in phrases for at in range(*run)}
    for at in sorted(quoted, reverse=True):
        continues = at - 1 in quoted
        start = found[at - 1].end() if continues else found[at].start()
        text = text[:start] + ("" if continues else "…") + text[found[at].end() :]
    return text


def _stem(word: str) -> str:
    """Cut a word to a fixed length, which serves most languages, after taking off common English endings."""
    return (word.removesuffix("s").removesuffix("ing").removesuffix("ed") or word)[:_STEM_CHARS]


def _is_opaque(word: str) -> bool:
    return len(word) >= 6 and any(map(str.isdigit, word)) and not re.search(r"\.[a-z]{1,4}$", word)


def _hashes(texts: Iterable[str], engine: Engine) -> list[int]:
    keyed = hashlib.blake2s(key=engine.state.key[:32], digest_size=4, person=b"wording")
    hashes = []
    for text in texts:
        digest = keyed.copy()
        digest.update(text.encode(errors="surrogatepass"))
        hashes.append(int.from_bytes(digest.digest()))
    return hashes
