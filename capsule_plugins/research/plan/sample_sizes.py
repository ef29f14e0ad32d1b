"""Recognise a check that says how much data there was, and so predicts nothing."""

import ast
import re

from capsule_plugins.research.errors import CheckError
from capsule_plugins.research.plan.expressions import Expression, key_path

_UNITS = (
    "seeds|samples|trials|runs|rows|obs|observations|replicates|replications|reps|repeats|folds|subjects|"
    "participants|patients|examples|groups|draws|simulations|sims|permutations|resamples|bootstraps"
)
_SAMPLE_SIZE = re.compile(
    rf"n|n_?(total|train|test|val|eval|boot|per_\w+)|((n|num|number_of|total)_?)?({_UNITS})|(sample|train|test)_size",
    re.IGNORECASE,
)
_COUNT = re.compile(r"(n|num|number_of)_\w+|\w+_(count|size)|count|size", re.IGNORECASE)


def compares_a_sample_size(source: str) -> bool:
    """Whether the expression only holds a key with a sample size's usual name against a whole number."""
    return _all_conditions_match(source, _SAMPLE_SIZE)


def compares_a_count(source: str, *, absent_from: str) -> bool:
    """Whether it only holds a count of any kind against a whole number that the given prose does not mention."""
    if not _all_conditions_match(source, _COUNT):
        return False
    mentioned = {float(each) for each in re.findall(r"\d+(?:\.\d+)?", absent_from.replace(",", ""))}
    return not mentioned & Expression(source).numbers


def _all_conditions_match(source: str, names: re.Pattern[str]) -> bool:
    try:
        conditions = Expression(source).conditions
    except CheckError:
        return False
    return all(_is_lower_bound(condition, names) for condition in conditions)


def _is_lower_bound(condition: ast.expr, names: re.Pattern[str]) -> bool:
    match condition:
        case ast.Compare(size, [ast.GtE() | ast.Gt() | ast.Eq()], [ast.Constant(int(bound))]):
            pass
        case ast.Compare(ast.Constant(int(bound)), [ast.LtE() | ast.Lt() | ast.Eq(), *_], [size, *_]):
            pass
        case _:
            return False
    match size:
        case ast.Call(ast.Name("len"), [_]) if names is _COUNT:
            return bound > 1
        case ast.Call(ast.Name("len" | "min" | "sum"), [inner]):
            size = inner
    path = key_path(size)
    return bound > 1 and path is not None and bool(path and names.fullmatch(str(path[-1])))
