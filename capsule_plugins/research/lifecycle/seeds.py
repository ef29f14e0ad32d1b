"""The seed of a run, and the signs that code does not use it."""

import ast
import secrets
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from capsule_plugins.research.record import files

VARIABLE = "CAPSULE_SEED"
MAX_SEED = 2**31 - 1
"""NumPy, R and C all take a seed of this size."""
_PROSE = (".md", ".rst", ".txt", ".lock")


def draw() -> int:
    return secrets.randbelow(MAX_SEED + 1)


def reads_seed(folder: Path, names: Iterable[str]) -> bool:
    """Whether any file names the variable, other than in prose or in a Python comment or docstring."""
    for path in (folder / name for name in names if not name.lower().endswith(_PROSE)):
        if path.stat().st_size > 2**22 or VARIABLE.encode() not in (source := path.read_bytes()):
            continue
        if path.suffix != ".py":
            return True
        try:
            nodes = list(ast.walk(ast.parse(source)))
        except (SyntaxError, ValueError, RecursionError):
            # The capsule's own Python may be newer than this one.
            return True
        docstrings = {id(node.value) for node in nodes if isinstance(node, ast.Expr)}
        constants = (node for node in nodes if isinstance(node, ast.Constant) and id(node) not in docstrings)
        if any(VARIABLE in str(node.value) for node in constants):
            return True
    return False


def values_digest(results: dict[str, Any], seed: int) -> str:
    """Hash results apart from the seed itself, which code may report and still not use."""

    def without_seed(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: without_seed(each) for key, each in value.items() if "seed" not in key.lower()}
        if isinstance(value, list):
            return [without_seed(each) for each in value]
        return None if seed > 9999 and value in (seed, str(seed)) else value

    return files.digest(without_seed(results))
