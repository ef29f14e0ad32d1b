"""Draw the seed of a run, and hash the results that it should bear on."""

import json
import re
import secrets
from typing import Any

from capsule_plugins.research.plan.checks import values_read
from capsule_plugins.research.plan.expressions import Expression
from capsule_plugins.research.plan.prereg import Prereg
from capsule_plugins.research.plan.sweep import MAX_SEED
from capsule_plugins.research.record import files
from capsule_plugins.research.record.entries import Started
from capsule_plugins.research.record.history import History, setup_digest

_MANY_DECIMALS = re.compile(r"\.\d{6}")


def draw(history: History, start: Started) -> int:
    """Give a seed for the run that *start* describes.

    A run that never started hands its seed on. Otherwise one could try the seed meanwhile, and cancel a bad one.
    """
    if history.plan and history.plan.deterministic:
        return 0
    for earlier in () if start.pilot else history.unused_seeds:
        if setup_digest(earlier) == setup_digest(start):
            return earlier.seed
    return secrets.randbelow(MAX_SEED + 1)


def values_digest(results: dict[str, Any], prereg: Prereg, seed: int) -> str:
    """Hash what another seed should change. Two runs with one digest show code that does not use its seed."""
    checks = [check for check in prereg.prediction_checks if check.expr]
    cells = [cell["results"] for cell in results["cells"]] if prereg.sweep else []
    predicted: dict[str, Any] = {}
    for check in checks:
        expression = Expression(check.expr)
        if check.each:
            predicted[check.id] = [values_read(expression, cell) for cell in cells]
        else:
            predicted |= values_read(expression, results)
    # A time or a date would make any two sets of results differ. But a count or a round number may well repeat.
    if _MANY_DECIMALS.search(json.dumps(predicted)) or (prereg.deterministic and predicted):
        return files.digest(predicted)
    timings = {key for key, promise in prereg.results_contract.items() if not promise.reproducible}
    return files.digest(_without_seed({key: each for key, each in results.items() if key not in timings}, seed))


def same_replicates(results: dict[str, Any], prereg: Prereg) -> bool:
    """Whether every setting of a sweep gave the same promised results in all of its replicates."""
    if not prereg.sweep or prereg.sweep.replicates < 2:
        return False
    keys = [key.partition(".")[0] for key, promise in prereg.results_contract.items() if promise.reproducible]
    distinct = {
        files.digest([cell["parameters"], _without_seed({key: cell["results"].get(key) for key in keys}, cell["seed"])])
        for cell in results["cells"]
    }
    return len(distinct) == prereg.sweep.size // prereg.sweep.replicates


def _without_seed(value: Any, seed: int) -> Any:
    """Drop the seed from results: code may report it and still not use it."""
    if isinstance(value, dict):
        return {key: _without_seed(each, seed) for key, each in value.items() if "seed" not in key.lower()}
    if isinstance(value, list):
        return [_without_seed(each, seed) for each in value]
    return None if seed > 9999 and value in (seed, str(seed)) else value
