"""A sweep: the cells that a plan declares, and how their results are put together for its checks."""

import hashlib
import itertools
import json
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import attrs

from capsule_plugins.research.plan.expressions import KeyPath

MAX_CELLS = 1000
MAX_SEED = 2**31 - 1
"""NumPy, R and C all take a seed of this size."""


def label(value: object) -> str:
    """Write a parameter's value as a check and an environment variable give it."""
    return value if isinstance(value, str) else json.dumps(value)


class Cell(NamedTuple):
    """One setting of the parameters, in one replicate."""

    number: int
    parameters: dict[str, Any]
    replicate: int

    @property
    def folder(self) -> str:
        return f"cells/{self.number:03}"

    @property
    def title(self) -> str:
        settings = [f"{name}={label(value)}" for name, value in self.parameters.items()]
        return f"cell {self.number} ({', '.join([*settings, f'replicate {self.replicate}'])})"

    @property
    def variables(self) -> dict[str, str]:
        named = {f"CAPSULE_PARAMETER_{name.upper()}": label(value) for name, value in self.parameters.items()}
        return {"CAPSULE_PARAMETERS": json.dumps(self.parameters), "CAPSULE_REPLICATE": str(self.replicate), **named}

    def seed(self, run_seed: int) -> int:
        """Derive its seed. The cells of one replicate share it, so that settings are compared in pairs."""
        return int.from_bytes(hashlib.sha256(f"{run_seed}/{self.replicate}".encode()).digest()[:4]) & MAX_SEED


@attrs.frozen(kw_only=True)
class Sweep:
    """Every combination of the parameters' values, each run `replicates` times."""

    parameters: dict[str, tuple[Any, ...]] = attrs.Factory(dict)
    replicates: int = attrs.field(default=1, validator=attrs.validators.ge(1))

    @property
    def size(self) -> int:
        return self.replicates * math.prod(map(len, self.parameters.values()))

    @property
    def cells(self) -> list[Cell]:
        settings = itertools.product(*self.parameters.values(), range(1, self.replicates + 1))
        return [
            Cell(number, dict(zip(self.parameters, values, strict=True)), replicate)
            for number, (*values, replicate) in enumerate(settings, 1)
        ]

    def split(self, path: KeyPath) -> tuple[KeyPath, KeyPath]:
        """Split what a check reads into its leading pairs of parameter and value, and the result's key."""
        at = 0
        while at + 1 < len(path) and path[at] in self.parameters:
            at += 2
        return path[:at], path[at:]

    def combine(self, results: Sequence[Mapping[str, Any]], reads: Iterable[KeyPath], seed: int) -> dict[str, Any]:
        """Build the sweep's results.json: each cell, and a list over the chosen cells for each path that is read."""
        pairs = list(zip(self.cells, results, strict=True))
        combined: dict[str, Any] = {}
        for path in reads:
            selection, key = self.split(path)
            wanted = list(zip(selection[::2], selection[1::2], strict=True))
            chosen = [
                found
                for cell, found in pairs
                if all(label(cell.parameters[str(name)]) == value for name, value in wanted)
            ]
            holder = combined
            for step in selection:
                holder = holder.setdefault(str(step), {})
            holder[str(key[0])] = _transpose([found.get(str(key[0])) for found in chosen])
        combined["cells"] = [
            {"parameters": cell.parameters, "replicate": cell.replicate, "seed": cell.seed(seed), "results": found}
            for cell, found in pairs
        ]
        return combined


def _transpose(values: list[Any]) -> Any:
    """Turn a list of objects into an object of lists, so that a nested key is read like any other."""
    if values and all(isinstance(value, dict) for value in values):
        return {key: _transpose([value.get(key) for value in values]) for key in values[0]}
    return values
