"""Hold the outputs of one run against the plan."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Literal

import attrs

from capsule_plugins.research.documents import read_json
from capsule_plugins.research.errors import CheckError, ResearchError
from capsule_plugins.research.plan.artifacts import artifact_fault
from capsule_plugins.research.plan.expressions import Expression, brief, dotted, kind_of, look_up
from capsule_plugins.research.plan.prereg import Check, Prereg

Outcome = Literal["verified", "refuted", "failed"]
ScriptAnswers = Mapping[str, bool | str]
"""By check id: what its function returned, or the error that it ended in."""


@attrs.frozen(kw_only=True)
class CheckResult:
    id: str
    kind: str
    passed: bool
    description: str = ""
    detail: str = ""
    error: str | None = None


@attrs.frozen(kw_only=True)
class Evaluation:
    checks: tuple[CheckResult, ...] = ()
    faults: tuple[str, ...] = ()
    """Why the experiment is broken, if it is."""
    results: dict[str, Any] = attrs.Factory(dict)

    @property
    def outcome(self) -> Outcome:
        if self.faults:
            return "failed"
        return "verified" if all(check.passed for check in self.checks) else "refuted"


def evaluate(prereg: Prereg, outputs: Path, scripts: ScriptAnswers) -> Evaluation:
    """*outputs* is a run's results folder."""
    results: dict[str, Any] | None = None
    try:
        if not (outputs / "results.json").exists():
            raise ResearchError("the run wrote no results/results.json")
        results = read_json(outputs / "results.json", "results/results.json")
        faults = list(_broken_promises(prereg, results))
    except ResearchError as error:
        faults = [str(error).rstrip(".")]
    checks = [_decide(check, results, outputs, scripts) for check in prereg.checks]
    for check, result in zip(prereg.checks, checks, strict=True):
        if result.error and results is not None:
            faults.append(f"check {check.id} could not be decided: {result.error}")
        elif not (result.passed or result.error or check.predicts):
            faults.append(f"validity check {check.id} is false: {result.detail}")
    return Evaluation(checks=tuple(checks), faults=tuple(faults), results=results or {})


def control_faults(prereg: Prereg, outputs: Path, scripts: ScriptAnswers) -> tuple[str, ...]:
    """Only predictions count here: the null setting may well change a size or leave a figure out."""
    predictions = tuple(check for check in prereg.checks if check.predicts)
    control = evaluate(attrs.evolve(prereg, checks=predictions), outputs, scripts)
    if control.outcome == "verified":
        return ("the predictions also hold under the negative control, so they do not show the effect",)
    return tuple(f"negative control: {fault}" for fault in control.faults)


def _broken_promises(prereg: Prereg, results: dict[str, Any]) -> Iterator[str]:
    for key, promise in prereg.results_contract.items():
        try:
            value = results[key] if key in results else look_up(results, tuple(key.split(".")))
        except CheckError:
            yield f"results/results.json lacks the key {key}, which the contract promises"
            continue
        whole = kind_of(value) == "number" and value == int(value)
        if promise.type not in ("any", kind_of(value), "integer" if whole else None):
            yield f"results/results.json, key {key}: the contract promises {promise.type}, got {brief(value)}"


def _decide(check: Check, results: dict[str, Any] | None, outputs: Path, scripts: ScriptAnswers) -> CheckResult:
    result = CheckResult(id=check.id, kind=check.kind, passed=False, description=check.description)
    try:
        passed, detail = _test(check, results, outputs, scripts)
    except CheckError as error:
        return attrs.evolve(result, detail=check.subject, error=str(error))
    return attrs.evolve(result, passed=passed, detail=detail)


def _test(check: Check, results: dict[str, Any] | None, outputs: Path, scripts: ScriptAnswers) -> tuple[bool, str]:
    if check.kind == "artifact":
        file = outputs.joinpath(*check.artifact.parts[1:])
        fault = artifact_fault(file)
        return not fault, f"{check.path} {fault or f'({file.stat().st_size} bytes)'}"
    if results is None:
        raise CheckError("there are no usable results")
    if check.kind == "script":
        if not isinstance(answer := scripts.get(check.id, "the script gave no answer"), bool):
            raise CheckError(answer)
        return answer, f"{check.script} → {answer}"
    expression = Expression(check.expr)
    holds = expression.holds(results)
    values = ", ".join(f"{name} = {brief(value)}" for name, value in values_read(expression, results).items())
    return holds, f"{' '.join(check.expr.split())} → {holds}" + (f" ({values})" if values else "")


def values_read(expression: Expression, results: dict[str, Any]) -> dict[str, Any]:
    values = {}
    for path in expression.reads:
        try:
            values[dotted(path)] = look_up(results, path)
        except CheckError:
            continue
    return values
