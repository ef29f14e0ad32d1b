"""The seed of a run, and the signs that code does not use it."""

import ast
import json
import re
import secrets
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from capsule_plugins.research.documents import python_nodes
from capsule_plugins.research.plan.checks import values_read
from capsule_plugins.research.plan.expressions import Expression
from capsule_plugins.research.plan.prereg import Prereg
from capsule_plugins.research.record import files
from capsule_plugins.research.record.history import History, method_digest

VARIABLE = "CAPSULE_SEED"
MAX_SEED = 2**31 - 1
"""NumPy, R and C all take a seed of this size."""
_PROSE = (".md", ".rst", ".txt", ".lock")
_MANY_DECIMALS = re.compile(r"\.\d{6}")


def draw(history: History, code: files.Hashes, *, pilot: bool) -> int:
    """A run that never started hands its seed on. Or one could try the seed out meanwhile, and cancel a bad one."""
    for start in () if pilot else history.unused_seeds:
        if method_digest(start.code) == method_digest(code):
            return start.seed
    return secrets.randbelow(MAX_SEED + 1)


def reads_seed(folder: Path, names: Iterable[str]) -> bool:
    """Whether any file names the variable, other than in prose or in a Python comment or docstring."""
    for path in (folder / name for name in names if not name.lower().endswith(_PROSE)):
        if path.stat().st_size > 2**22 or VARIABLE.encode() not in (source := path.read_bytes()):
            continue
        if path.suffix != ".py" or (nodes := python_nodes(source)) is None:
            return True
        docstrings = {id(node.value) for node in nodes if isinstance(node, ast.Expr)}
        constants = (node for node in nodes if isinstance(node, ast.Constant) and id(node) not in docstrings)
        if any(VARIABLE in str(node.value) for node in constants):
            return True
    return False


def values_digest(results: dict[str, Any], prereg: Prereg, seed: int) -> str:
    """Hash what another seed should change. Two runs with one digest show code that does not use its seed."""
    expressions = (Expression(check.expr) for check in prereg.checks if check.predicts and check.expr)
    predicted = {name: value for each in expressions for name, value in values_read(each, results).items()}
    # A time or a date would make any two sets of results differ. But a count or a round number may well repeat.
    if _MANY_DECIMALS.search(json.dumps(predicted)):
        return files.digest(predicted)
    return files.digest(_without_seed(results, seed))


def _without_seed(value: Any, seed: int) -> Any:
    """Code may report its seed and still not use it."""
    if isinstance(value, dict):
        return {key: _without_seed(each, seed) for key, each in value.items() if "seed" not in key.lower()}
    if isinstance(value, list):
        return [_without_seed(each, seed) for each in value]
    return None if seed > 9999 and value in (seed, str(seed)) else value
