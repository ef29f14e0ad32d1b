"""Decide which terms a query is searched by, and how much each counts."""

import itertools
import math
from collections import Counter

from capsule_plugins.project.index.words import parts_in, terms_in

MOST_TERMS = 400
_TITLE_WEIGHT, _STOCK_WEIGHT, _VARIANT_WEIGHT = 1.6, 0.55, 0.45
_STOCK_WORDS = """accept access actually add additional address adjust allow apply argument around assume attempt
available avoid back based behavior better between bit breaking broken bug build bump call case cause change check
chore clarify clean clear closes code comment commit common compat complete condition configuration confusing consider
consistent contains convert copy correct create current custom definition dependencies deprecated detect different
directly disable docs documentation doing double drop due duplicate during effect empty enable end ensure every
example existing expected explicitly expose extra fails failure feature few field first flag follow format function
generated get handle happen help ignore implement improve include incorrect initial inside internal introduced invalid
issue keep leading leak less level like limit line link lint list logic long longer look loop made make mark match
means merge message method minor missing mode modify most move multiple necessary need never new non note number off
old once one operation optimize order original out output over own parameter part pass patch performance place point
position possible prevent previous problem process properly provide public put reason reduce redundant refactor
reference regression related release remove rename replace reported required resolve respect restore result revert
right run see separate show similar simplify single skip small space special specific specified start store style
suggestions support sure switch syntax take test text things through time treat try turns tweak two typo under
unnecessary until unused update usage use user valid value variable version want warning way well within without work
wrong"""
"""The commit messages of many projects use these, and the code that they edit mostly does not."""
_STOCK = frozenset(terms_in(_STOCK_WORDS))
_SHORT_FORMS = range(3, 7)


def weighted_terms(terms: list[int], in_title: set[int]) -> dict[int, float]:
    """Weigh a text's *terms*: more if repeated, early or in the title, and less if any report might use them."""
    counts = itertools.islice(Counter(terms).items(), MOST_TERMS)
    return {
        term: ((1 + math.log(count)) ** 2 / (1 + place / 10)) ** 0.16
        * (_TITLE_WEIGHT if term in in_title else 1)
        * (_STOCK_WEIGHT if term in _STOCK else 1)
        for place, (term, count) in enumerate(counts)
    }


def variants(title: str) -> dict[int, float]:
    """Weigh the other ways in which code spells the title's words: `auth` for authentication, `srcset` for src set."""
    parts = parts_in(title)
    joined = map("".join, itertools.pairwise(parts))
    short = (part[:length] for part in parts if terms_in(part) for length in _SHORT_FORMS if length < len(part) - 1)
    return dict.fromkeys(terms_in(" ".join([*joined, *short])), _VARIANT_WEIGHT)
