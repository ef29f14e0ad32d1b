"""Reach a verdict on the deciding run, and tie it to the plan, code and outputs that earned it."""

import json
from typing import Any

import attrs

from capsule_core import Caller, Result
from capsule_plugins.kit.formatting import counted
from capsule_plugins.research.errors import Exit, ResearchError, TamperedError
from capsule_plugins.research.lifecycle.judging import ask_judge
from capsule_plugins.research.plan.checks import Evaluation, Outcome
from capsule_plugins.research.plan.prereg import Prereg
from capsule_plugins.research.record import caveats, files, integrity
from capsule_plugins.research.record.capsule import Capsule
from capsule_plugins.research.record.entries import Judgement, Verdict
from capsule_plugins.research.record.evaluation import evaluate_attempt
from capsule_plugins.research.record.git_rules import protect_copies
from capsule_plugins.research.record.history import History, same_but_for_time
from capsule_plugins.research.record.other_capsules import OtherTries, other_tries
from capsule_plugins.research.record.status import Status, status_of
from capsule_plugins.research.record.workspace import Workspace
from capsule_plugins.research.reports.lines import evaluation_lines
from capsule_plugins.research.reports.report import judge_lines, revision_count
from capsule_plugins.research.runners.session import Agent

_EXITS = {"verified": Exit.VERIFIED, "refuted": Exit.REFUTED, "tampered": Exit.TAMPERED, "stale": Exit.TAMPERED}


@attrs.frozen(kw_only=True)
class VerifyOptions:
    """What a call says about a verdict."""

    strict: bool = False
    judge: bool = True
    unqualified: bool = False
    runner: str | None = None


def exit_code(status: Status) -> Exit:
    return _EXITS.get(status.name, Exit.FAILED)


def decide(evaluation: Evaluation, history: History, judge: Judgement | None, *, strict: bool) -> Outcome:
    """Give the verdict: that of the checks, unless a strict judge takes `verified` away."""
    if evaluation.outcome != "verified":
        return evaluation.outcome
    opinion = judge.supports_hypothesis if judge else None
    if opinion is False and (strict or any(verdict.strict for verdict in history.verdicts)):
        return "refuted"
    return "failed" if strict and opinion is None else "verified"


def verify(workspace: Workspace, capsule: Capsule, options: VerifyOptions, caller: Caller) -> Result:
    """Evaluate the deciding run and record the verdict. If that is on the record already, no file is written."""
    deciding, before = capsule.history.deciding, status_of(capsule)
    if problems := [*before.problems, *(integrity.archive_problems(capsule, deciding) if deciding else ())]:
        return _tampered(capsule, integrity.explain(capsule, problems))
    prereg = capsule.frozen_prereg()
    if not deciding:
        return _without_a_run(capsule)
    evaluation, judge = evaluate_attempt(capsule, prereg, deciding), capsule.history.judgement
    remarks = protect_copies(capsule)
    undecided = not judge or judge.supports_hypothesis is None
    if options.judge and undecided and not (evaluation.faults or before.code_changes):
        agent = Agent(workspace, options.runner)
        if not agent.installed:
            remarks.append(f"Judge: not asked, as {agent.name} is not installed.")
        else:
            try:
                judge = ask_judge(workspace, agent, capsule, prereg, caller)
            except TamperedError as error:
                return _tampered(capsule, str(error))
    outcome, faults = decide(evaluation, capsule.history, judge, strict=options.strict), evaluation.faults
    if outcome == "failed" and not faults:
        faults = ("a strict verify needs the judge's verdict, and there is none",)
    others = other_tries(workspace, capsule, deciding) if outcome == "verified" else OtherTries()
    verdict = Verdict(
        run=deciding.name,
        status=outcome,
        strict=options.strict,
        judge=judge,
        faults=faults,
        lost_elsewhere=others.lost,
        unfinished_elsewhere=others.unfinished,
        siblings=others.siblings,
    )
    document = _record(capsule, prereg, evaluation, verdict)
    status, passed = status_of(capsule), sum(check.passed for check in evaluation.checks)
    lines = [
        f"{capsule.id} {status.label}: {passed} of {counted(len(evaluation.checks), 'check')} passed "
        f"on run {deciding.name}; {revision_count(capsule)}.",
        *evaluation_lines(attrs.evolve(evaluation, faults=faults)),
        *remarks,
        *(f"Judge: {line}" for line in judge_lines(judge)),
        *status.remarks(),
    ]
    if status.code_changes:
        lines.append(f"`capsule restore {capsule.id} --code` brings back the code that Capsule has a copy of.")
    if status.code_changes or evaluation.faults:
        lines.append("For another deciding run, unfreeze and freeze the plan; that stays on the record.")
    code = exit_code(status)
    if options.unqualified and code == Exit.VERIFIED and status.qualifications:
        code = Exit.RESERVATIONS
    data = {**document, "id": capsule.id, "status": status.name, "label": status.label}
    return Result("\n".join(lines), data=data | {"qualifications": list(status.qualifications)}, exit_code=code)


def _record(capsule: Capsule, prereg: Prereg, evaluation: Evaluation, verdict: Verdict) -> dict[str, Any]:
    """Add the verdict to the ledger if it says anything new, and give verification.json."""
    news, last = capsule.news_from_branches(), capsule.history.verdict
    history = capsule.history.with_entry(news) if news else capsule.history
    qualifications = list(caveats.qualifications(capsule, history.with_entry(verdict)))
    repeats = last and same_but_for_time(last, attrs.evolve(verdict, strict=verdict.strict or last.strict))
    already_said = qualifications == list(caveats.qualifications(capsule, capsule.history))
    if not (last and repeats and already_said):
        # A verdict follows from the record, and is dated by it. So two people who reach it write the same bytes.
        verdict = attrs.evolve(verdict, at=history.entries[-1].at)
        document = _document(capsule, prereg, evaluation, verdict) | {"qualifications": qualifications}
        text = json.dumps(document, indent=2, ensure_ascii=False).encode(errors="replace").decode() + "\n"
        if not last:
            files.set_aside(capsule.path, [files.VERIFICATION])
        capsule.record(last := attrs.evolve(verdict, verification=text))
        files.write_file(capsule.path / files.VERIFICATION, text)
        capsule.update_manifest(at=last.at, status=last.status)
    elif not (capsule.path / files.VERIFICATION).exists():
        files.write_file(capsule.path / files.VERIFICATION, last.verification)
    return dict(json.loads(last.verification))


def _tampered(capsule: Capsule, message: str) -> Result:
    data = {"id": capsule.id, "status": "tampered", "label": "tampered"}
    return Result(f"{capsule.id} tampered: {message}", data=data, exit_code=Exit.TAMPERED)


def _without_a_run(capsule: Capsule) -> Result:
    if not (tries := capsule.history.confirming):
        raise ResearchError(
            f"Capsule {capsule.id} has no recorded confirming run under its frozen plan, and only the outputs "
            f"of one can be verified. Start it with `capsule run {capsule.id}`."
        )
    if tries[-1].waiting:
        raise ResearchError(f"Run {tries[-1].name} is not collected yet. Fetch it with `capsule collect {capsule.id}`.")
    text = (
        f"{capsule.id} failed: no confirming run has finished; {tries[-1].name}: {tries[-1].result}. "
        f"Try the mended code with `capsule run {capsule.id} --pilot`, then run it again."
    )
    return Result(text, data={"id": capsule.id, "status": "failed", "label": "failed"}, exit_code=Exit.FAILED)


def _document(capsule: Capsule, prereg: Prereg, evaluation: Evaluation, verdict: Verdict) -> dict[str, Any]:
    deciding = capsule.history.deciding
    assert deciding and deciding.end
    passed = [(check.predicts, result.passed) for check, result in zip(prereg.checks, evaluation.checks, strict=True)]

    def table(record: Any) -> dict[str, Any]:
        return attrs.asdict(record, filter=lambda _, value: value is not None)

    return {
        "format": 1,
        "verified_at": verdict.at,
        "checks": [table(check) for check in evaluation.checks],
        "control": [table(check) for check in evaluation.control],
        "predictions_held": all(held for predicts, held in passed if predicts),
        "artifacts_complete": all(held for predicts, held in passed if not predicts),
        **({"judge": table(verdict.judge)} if verdict.judge else {}),
        "status": verdict.status,
        "faults": list(verdict.faults),
        "revisions": len(capsule.history.revisions),
        "run": deciding.name,
        "seed": deciding.start.seed,
        "plan_sha256": deciding.start.plan,
        "code_sha256": files.digest(deciding.start.code),
        "inputs_sha256": {name: each.sha256 for name, each in deciding.start.inputs.items()},
        "outputs_sha256": files.digest(deciding.end.outputs),
    }
