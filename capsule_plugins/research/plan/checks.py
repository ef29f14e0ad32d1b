"""Evaluate a plan's checks on the outputs of one run."""

from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any, Literal

import attrs

from capsule_plugins.research.documents import read_results
from capsule_plugins.research.errors import CheckError, ResearchError
from capsule_plugins.research.plan.artifacts import artifact_fault
from capsule_plugins.research.plan.expressions import Expression, KeyPath, brief, dotted, kind_of, look_up
from capsule_plugins.research.plan.prereg import Check, Prereg
from capsule_plugins.research.plan.sweep import Cell

Outcome = Literal["verified", "refuted", "failed"]
RESULTS = "results.json"
_SHOWN_FAULTS = 5


@attrs.frozen(kw_only=True)
class CheckResult:
    """How one check came out."""

    id: str
    kind: str
    passed: bool
    description: str = ""
    detail: str = ""
    error: str | None = None


@attrs.frozen(kw_only=True)
class Outputs:
    """What one run, or its negative control, gives its checks."""

    folder: Path
    seed: int = 0
    scripts: Mapping[str, bool | str] = attrs.Factory(dict)
    """By check id: what its function returned, or the error that it ended in."""
    absent: Collection[str] = ()
    """Files that were sound when the run ended, and are not on this machine."""
    all_finite: bool = False
    """Whether a NaN is a fault even under a key that the contract lacks."""


@attrs.frozen(kw_only=True)
class Evaluation:
    """How all the checks came out."""

    checks: tuple[CheckResult, ...] = ()
    faults: tuple[str, ...] = ()
    """Why the experiment is broken, if it is."""
    results: dict[str, Any] = attrs.Factory(dict)
    not_finite: tuple[str, ...] = ()
    """Keys outside the contract whose NaN or infinity was read as null."""
    control: tuple[CheckResult, ...] = ()
    """The prediction checks under the negative control."""

    @property
    def outcome(self) -> Outcome:
        if self.faults:
            return "failed"
        return "verified" if all(check.passed for check in self.checks) else "refuted"


def evaluate(prereg: Prereg, outputs: Outputs, control: Outputs | None = None) -> Evaluation:
    """Evaluate a run, and then its negative control if the run itself is sound."""
    evaluation = _evaluate(prereg, outputs)
    if control is None or evaluation.faults:
        return evaluation
    # The null setting may well change a size or leave a figure out, so only predictions count there.
    under_control = _evaluate(attrs.evolve(prereg, checks=tuple(prereg.prediction_checks)), control)
    faults = tuple(f"negative control: {fault}" for fault in under_control.faults)
    if under_control.outcome == "verified":
        faults = ("the predictions also hold under the negative control, so they do not show the effect",)
    return attrs.evolve(evaluation, faults=faults, control=under_control.checks)


def load_results(prereg: Prereg, outputs: Outputs) -> Evaluation:
    """Read the results and hold them against the contract. Raises `ResearchError` if they cannot be read.

    Those of a sweep are put together from its cells.
    """
    promised = None if outputs.all_finite else list(prereg.results_contract)
    found, faults, not_finite = [], list[str](), list[str]()
    for name in [f"{cell.folder}/{RESULTS}" for cell in prereg.sweep.cells] if prereg.sweep else [RESULTS]:
        if not (outputs.folder / name).exists():
            raise ResearchError(f"the run wrote no results/{name}")
        results, nulled = read_results(outputs.folder / name, f"results/{name}", promised)
        found.append(results)
        faults += _broken_promises(prereg, results, f"results/{name}")
        not_finite += nulled
    results = prereg.sweep.combine(found, _sweep_reads(prereg), outputs.seed) if prereg.sweep else found[0]
    return Evaluation(results=results, faults=tuple(faults[:_SHOWN_FAULTS]), not_finite=tuple(not_finite))


def promised_value(results: dict[str, Any], key: str) -> Any:
    """Give the value of a contract's key, which may name a nested one as `a.b`. Raises `CheckError`."""
    return results[key] if key in results else look_up(results, tuple(key.split(".")))


def values_read(expression: Expression, results: dict[str, Any]) -> dict[str, Any]:
    """Give each value that the expression reads and the results have, by its dotted key."""
    values = {}
    for path in expression.reads:
        try:
            values[dotted(path)] = look_up(results, path)
        except CheckError:
            continue
    return values


def _sweep_reads(prereg: Prereg) -> list[KeyPath]:
    """List what a sweep's results.json must hold: every promised key, and each choice of cells that is read."""
    reads: list[KeyPath] = [(key.partition(".")[0],) for key in prereg.results_contract]
    for check in prereg.checks:
        if check.expr and not check.each:
            reads += Expression(check.expr).reads
    return reads


def _evaluate(prereg: Prereg, outputs: Outputs) -> Evaluation:
    try:
        loaded = load_results(prereg, outputs)
        results: dict[str, Any] | None = loaded.results
    except ResearchError as error:
        loaded, results = Evaluation(faults=(str(error).rstrip("."),)), None
    cells = prereg.sweep.cells if prereg.sweep else []
    checks = [_decide(check, results, outputs, cells) for check in prereg.checks]
    faults = list(loaded.faults)
    for check, result in zip(prereg.checks, checks, strict=True):
        if result.error and results is not None:
            faults.append(f"check {check.id} could not be decided: {result.error}")
        elif not (result.passed or result.error or check.predicts):
            faults.append(f"validity check {check.id} is false: {result.detail}")
    return attrs.evolve(loaded, checks=tuple(checks), faults=tuple(faults))


def _broken_promises(prereg: Prereg, results: dict[str, Any], file: str) -> Iterator[str]:
    for key, promise in prereg.results_contract.items():
        try:
            value = promised_value(results, key)
        except CheckError:
            yield f"{file} lacks the key {key}, which the contract promises"
            continue
        whole = kind_of(value) == "number" and value == int(value)
        if promise.type not in ("any", kind_of(value), "integer" if whole else None):
            yield f"{file}, key {key}: the contract promises {promise.type}, got {brief(value)}"


def _decide(check: Check, results: dict[str, Any] | None, outputs: Outputs, cells: list[Cell]) -> CheckResult:
    result = CheckResult(id=check.id, kind=check.kind, passed=False, description=check.description)
    try:
        if check.kind == "artifact":
            passed, detail = _test_artifact(check, outputs, cells)
        elif results is None:
            raise CheckError("there are no usable results")
        elif check.kind == "script":
            passed, detail = _test_script(check, outputs)
        elif check.each:
            passed, detail = _test_each_cell(check, results, cells)
        else:
            passed, detail = _test_expression(check, results)
    except CheckError as error:
        return attrs.evolve(result, detail=check.subject, error=str(error))
    return attrs.evolve(result, passed=passed, detail=detail)


def _test_artifact(check: Check, outputs: Outputs, cells: list[Cell]) -> tuple[bool, str]:
    name = "/".join(check.artifact.parts[1:])
    names = [f"{cell.folder}/{name}" for cell in cells] or [name]
    present = [each for each in names if each not in outputs.absent]
    for each in present:
        if fault := artifact_fault(outputs.folder / each):
            return False, f"results/{each} {fault}"
    if present != names:
        return True, f"{check.path} (not present here; it was whole when the run ended)"
    if cells:
        return True, f"{check.path} (in all {len(cells)} cells)"
    return True, f"{check.path} ({(outputs.folder / name).stat().st_size} bytes)"


def _test_script(check: Check, outputs: Outputs) -> tuple[bool, str]:
    answer = outputs.scripts.get(check.id, "the script gave no answer")
    if not isinstance(answer, bool):
        raise CheckError(answer)
    return answer, f"{check.script} → {answer}"


def _test_expression(check: Check, results: dict[str, Any]) -> tuple[bool, str]:
    expression = Expression(check.expr)
    holds = expression.holds(results)
    values = ", ".join(f"{name} = {brief(value)}" for name, value in values_read(expression, results).items())
    return holds, f"{' '.join(check.expr.split())} → {holds}" + (f" ({values})" if values else "")


def _test_each_cell(check: Check, results: dict[str, Any], cells: list[Cell]) -> tuple[bool, str]:
    failures = []
    for cell, entry in zip(cells, results["cells"], strict=True):
        try:
            holds, detail = _test_expression(check, entry["results"])
        except CheckError as error:
            raise CheckError(f"{cell.title}: {error}") from None
        if not holds:
            failures.append(f"{cell.title}: {detail}")
    if failures:
        return False, f"false in {len(failures)} of {len(cells)} cells; {failures[0]}"
    return True, f"{' '.join(check.expr.split())} → True in all {len(cells)} cells"
