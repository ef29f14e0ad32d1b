"""Look for a result that would refute a plan. This is a search and no proof, so it warns and never refuses."""

import itertools
import re
from typing import Any

from capsule_plugins.research.errors import CheckError
from capsule_plugins.research.plan.expressions import Expression

_MOST_LITERALS = 12
_SCALES = (0.0, 1e-300, 1e-9, 0.5, 1.0, 2.0, 1e9, 1e300)


def seems_always_true(source: str, *, lists: bool = False) -> bool:
    """Whether it holds for every trial value. Only a check of one number or boolean can be searched well enough.

    With *lists*, each value is tried as a sweep gives it: in a list over the cells.
    """
    expression = Expression(source)
    paths, literals = set(expression.reads), expression.numbers
    if len(paths) != 1 or len(literals) > _MOST_LITERALS:
        return False
    [path] = paths
    if not all(isinstance(step, str) for step in path):
        return False
    if lists and re.search(r"\b(len|stdev|sum)\b|\bmax\b.*\bmin\b|\bmin\b.*\bmax\b", source):
        return False  # Two equal cells say nothing about a count or a spread.
    held = False
    for value in (True, False, None, *expression.strings, *_trial_numbers(literals)):
        results: Any = [value, value] if lists else value
        for step in reversed(path):
            results = {step: results}
        try:
            if not expression.holds(results):
                return False
        except CheckError:
            continue
        # A string also has a length, and a few strings say nothing about the others.
        held |= isinstance(value, (int, float))
    return held


def _trial_numbers(literals: set[float]) -> set[float]:
    """Give the numbers at which a check may turn: its own, and what a step of arithmetic makes of them."""
    near = {*literals, 1.0}
    for a, b in itertools.permutations(sorted(near), 2):
        near |= {a + b, a - b, a * b, (a + b) / 2, a / b if b else 0.0}
    return {sign * each for each in (*near, *_SCALES) for sign in (1, -1) if abs(each) <= _SCALES[-1]}
