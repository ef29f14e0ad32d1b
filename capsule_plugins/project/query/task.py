"""What the text of a query says."""

import itertools
import re

import numpy as np

from capsule_plugins.project.index.words import parts_in, terms_in, words_of
from capsule_plugins.project.query.terms import MOST_TERMS, variants, weighted_terms

_ASKING_FOR = re.compile(
    r"(?:where (?:is|are)|(?:definition|implementation) of|class|def|fn|func|struct) (?:the )?(\S+?)"
    r"(?: class| function| method)?(?: defined| declared| implemented)?\??",
    re.IGNORECASE,
)
_SCOPE = re.compile(r"\w+\(([^)]+)\)!?:|([\w/.-]+):|\[([^]]+)\]")
_QUOTATION = re.compile(r"""(?<!\w)(["'`])(\S.*?)\1(?!\w)""")
_VALUE_OR_BREAK = re.compile(r""": |(?<!\S)\S*[\d/]\S*|(?<!\w)(?:'[^']*'|"[^"]*")""")
_SHORTEST_PHRASE, _LONGEST_TITLE = 3, 1000
_AS_CODE = 0.5
_COMPOUND = re.compile(r"_|[a-z][A-Z]")


class Task:
    """The first line is taken as the title, and counts for more."""

    def __init__(self, text: str) -> None:
        text = text.strip().replace("\r\n", "\n")
        self.text = text = asked[1] if (asked := _ASKING_FOR.fullmatch(text)) else text
        self.title = text.partition("\n")[0]
        in_order, in_title = terms_in(text), set(terms_in(self.title))
        own = weighted_terms(in_order, in_title)
        weights = variants(self.title[:_LONGEST_TITLE]) | own
        self.terms, self.weights = np.array(list(weights), np.uint32), np.array(list(weights.values()))
        self.in_title = np.array([term in in_title for term in weights], np.float64)
        self.is_own = np.array([term in own for term in weights], bool)
        """The term is in the text, and is no mere variant of one that is."""
        pairs = {pair for pair in itertools.pairwise(in_order) if pair[0] != pair[1] and own.keys() >= set(pair)}
        self.pairs = pairs | {(second, first) for first, second in pairs}
        """Terms that stand side by side, in either order."""
        spoken = [part for part in parts_in(self.title[:_LONGEST_TITLE]) if part.isalpha() and terms_in(part)]
        starts = {part[:length] for part in spoken for length in range(3 + (len(part) > 3), min(len(part), 20) + 1)}
        self._starts = re.compile("|".join(sorted(starts, key=lambda start: (-len(start), start))) or "$^")
        scope = _SCOPE.match(self.title)
        self.scope = np.unique(np.array(terms_in(scope[scope.lastindex or 0]) if scope else [], np.uint32))
        """The terms of the area that the title opens with, as in `parser: ...`, `fix(parser): ...` or `[parser]`."""
        words = words_of(text.encode(errors="replace"))
        self.phrase = self._phrase()
        """Words that may stand in the code just as they are, as those of an error message do."""
        self.phrase_share = len(self.phrase) / (len(words_of(self.title.encode(errors="replace"))) or 1)
        self._triples = set(zip(words, words[1:], words[2:], strict=False))
        self.names = self._names()
        """How surely each word is meant as the name of a symbol, from 0 to 1."""
        written = dict.fromkeys(re.findall(r"[^\W\d]\w+", text))
        self.identifiers = {word: sure for word in written if (sure := self.names.get(word.lower(), 0)) >= _AS_CODE}
        """The same for the words that are written as code, in their own letter case."""
        self._dotted = "." + re.sub(r"[^\w.-]+", ". .", re.sub(r"[/\\]|::", ".", text.lower())) + "."
        parts = text.split()
        self.is_lookup = len(parts) == 1 or all(map(_COMPOUND.search, parts))
        """It is just a path, or one or more names."""

    def quotes(self, words: list[bytes]) -> int:
        """Count the runs of three *words* that the task has too. So a message finds the line that prints it."""
        return len(self._triples.intersection(zip(words, words[1:], words[2:], strict=False)))

    def letters_of(self, name: str) -> int:
        """Count the letters of *name* that the title's words, or their beginnings, spell out."""
        return sum(map(len, self._starts.findall(name.lower().replace("_", ""))))

    def names_file(self, path: str) -> bool:
        """Say whether the task names a file, as `b.py`, `a/b` and `a.b` name `a/b.py`."""
        module = re.sub(r"(/__init__|/index|/mod)?\.\w+$", "", path.lower()).split("/")
        name = path.lower().rpartition("/")[2]
        return ("." in name and f".{name}." in self._dotted) or (
            len(module) > 1 and f".{module[-2]}.{module[-1]}." in self._dotted
        )

    def _phrase(self) -> list[bytes]:
        """Give the longest stretch between colons and values, of a quotation if the title has one."""
        title = self.title[:_LONGEST_TITLE]
        for message in (": ".join(found[2] for found in _QUOTATION.finditer(title)), title):
            parts = _VALUE_OR_BREAK.split(message)
            longest = max((words_of(part.encode(errors="replace")) for part in parts), key=len, default=[])
            if len(longest) >= _SHORTEST_PHRASE:
                return longest
        return []

    def _names(self) -> dict[str, float]:
        names: dict[str, float] = {}
        for match in re.finditer(r"([.`]|::)?([^\W\d]\w*)(?=([(`])?)", self.text):
            before, word, after = match.groups()
            looks_like_code = before or after or re.search("_|.[A-Z]", word)
            sureness = (1 if looks_like_code else 0.3) * (1 if match.start() < len(self.title) else 0.5)
            if word.lower() in names or len(names) < MOST_TERMS:
                names[word.lower()] = max(names.get(word.lower(), 0), sureness)
        return names
