"""Reach a verdict on the deciding run, and tie it to the plan, code and outputs that earned it."""

import json
from collections import Counter
from typing import Any

import attrs

from capsule_core import Caller, Result
from capsule_plugins._support.wording import counted
from capsule_plugins.research.errors import Exit, ResearchError, TamperedError
from capsule_plugins.research.lifecycle.attempt import evaluate_attempt, set_aside
from capsule_plugins.research.lifecycle.judging import ask_judge
from capsule_plugins.research.plan.checks import Evaluation, Outcome
from capsule_plugins.research.plan.prereg import Prereg
from capsule_plugins.research.record import caveats, files, integrity
from capsule_plugins.research.record.capsule import Capsule
from capsule_plugins.research.record.entries import Judgement, Verdict
from capsule_plugins.research.record.history import Attempt, History
from capsule_plugins.research.record.index import Index
from capsule_plugins.research.record.ledger import Chain
from capsule_plugins.research.record.standing import Standing, standing
from capsule_plugins.research.record.workspace import Workspace
from capsule_plugins.research.reports.report import CONTROL_FAILED, check_line, judge_lines, revision_count
from capsule_plugins.research.runners.session import Agent

_EXITS = {"verified": Exit.VERIFIED, "refuted": Exit.REFUTED, "tampered": Exit.TAMPERED, "stale": Exit.TAMPERED}


@attrs.frozen(kw_only=True)
class VerifyOptions:
    strict: bool = False
    judge: bool = True
    unqualified: bool = False
    runner: str | None = None


def exit_code(found: Standing) -> Exit:
    return _EXITS.get(found.status, Exit.FAILED)


def decide(evaluation: Evaluation, history: History, judge: Judgement | None, *, strict: bool) -> Outcome:
    if evaluation.outcome != "verified":
        return evaluation.outcome
    opinion = judge.supports_hypothesis if judge else None
    if opinion is False and (strict or any(verdict.strict for verdict in history.verdicts)):
        return "refuted"
    return "failed" if strict and opinion is None else "verified"


def verify(workspace: Workspace, capsule: Capsule, options: VerifyOptions, caller: Caller) -> Result:
    deciding = capsule.history.deciding
    problems = [*standing(capsule).problems, *(integrity.archive_problems(capsule, deciding) if deciding else ())]
    if problems:
        return _tampered(capsule, integrity.explain(capsule, problems))
    prereg = capsule.frozen_prereg()
    if not (deciding and deciding.end):
        return _without_a_run(capsule)
    evaluation, judge, lines = evaluate_attempt(capsule, prereg, deciding.end), capsule.history.judgement, []
    undecided = not judge or judge.supports_hypothesis is None
    if options.judge and undecided and not (evaluation.faults or integrity.code_changes(capsule)):
        agent = Agent(workspace, options.runner)
        if not agent.installed:
            lines.append(f"Judge: not asked, as {agent.name} is not installed.")
        else:
            try:
                judge = ask_judge(workspace, agent, capsule, prereg, caller)
            except TamperedError as error:
                return _tampered(capsule, str(error))
    status = decide(evaluation, capsule.history, judge, strict=options.strict)
    faults = evaluation.faults
    if status == "failed" and not faults:
        faults = ("a strict verify needs the judge's verdict, and there is none",)
    twins = _lost_elsewhere(workspace, capsule, deciding) if status == "verified" else ()
    verdict = Verdict(
        run=deciding.name, status=status, strict=options.strict, judge=judge, faults=faults, lost_elsewhere=twins
    )
    document = _document(capsule, prereg, evaluation, verdict)
    text = json.dumps(document, indent=2, ensure_ascii=False).encode(errors="replace").decode() + "\n"
    if not capsule.history.verdict:
        set_aside(capsule, [files.VERIFICATION])
    capsule.record(attrs.evolve(verdict, verification=text))
    files.write_file(capsule.path / files.VERIFICATION, text)
    capsule.update_manifest(status=status)
    found, passed = standing(capsule), sum(check.passed for check in evaluation.checks)
    lines = [
        f"{capsule.id} {found.label}: {passed} of {counted(len(evaluation.checks), 'check')} passed "
        f"on run {deciding.name}; {revision_count(capsule)}.",
        *map(check_line, evaluation.checks),
        *(f"Broken: {fault}." for fault in faults),
        *[CONTROL_FAILED] * bool(prereg.negative_control and not evaluation.faults),
        *lines,
        *(f"Judge: {line}" for line in judge_lines(judge)),
        *found.remarks(),
    ]
    if found.code_changes or evaluation.faults:
        back = f"`capsule restore {capsule.id} --code` brings that code back. " * bool(found.code_changes)
        lines.append(f"{back}For another deciding run, unfreeze and freeze the plan; that stays on the record.")
    code = exit_code(found)
    if options.unqualified and code == Exit.VERIFIED and found.qualifications:
        code = Exit.RESERVATIONS
    data = {**document, "id": capsule.id, "status": found.status, "label": found.label}
    return Result("\n".join(lines), data=data, exit_code=code)


def _lost_elsewhere(workspace: Workspace, capsule: Capsule, deciding: Attempt) -> tuple[str, ...]:
    """A fresh capsule for each try is one more way to try twenty times."""
    claims, rows = capsule.history.claims(deciding), Index(workspace).rows()
    others = [row for row in rows if row["name"] != capsule.path.name]
    lost = {row["id"] for row in (*others, *workspace.removed()) if claims.intersection(row.get("failed_claims", ()))}
    # A ledger's copy may be all that is left if its capsule is gone or unreadable, or if two folders share its id.
    holders = Counter(row["id"] for row in rows if row["status"] != "unreadable")
    for name in workspace.mirrored_ids():
        copies = map(Chain.read, workspace.mirrors(name)) if holders[name] != 1 or name == capsule.id else ()
        histories = (History(copy.entries) for copy in copies if not capsule.chain.continues(copy))
        if any(claims.intersection(history.failed_claims) for history in histories):
            lost.add(name)
    return tuple(sorted(lost))


def _tampered(capsule: Capsule, message: str) -> Result:
    data = {"id": capsule.id, "status": "tampered", "label": "tampered"}
    return Result(f"{capsule.id} tampered: {message}", data=data, exit_code=Exit.TAMPERED)


def _without_a_run(capsule: Capsule) -> Result:
    if not (tries := capsule.history.confirming):
        raise ResearchError(
            f"Capsule {capsule.id} has no recorded confirming run under its frozen plan, and only the outputs "
            f"of one can be verified. Start it with `capsule run {capsule.id}`."
        )
    text = (
        f"{capsule.id} failed: no confirming run has finished; {tries[-1].name}: {tries[-1].result}. "
        f"Try a mended run.py with `capsule run {capsule.id} --pilot`, then run it again."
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
        "predictions_held": all(held for predicts, held in passed if predicts),
        "artifacts_complete": all(held for predicts, held in passed if not predicts),
        **({"judge": table(verdict.judge)} if verdict.judge else {}),
        "status": verdict.status,
        "faults": list(verdict.faults),
        "qualifications": list(caveats.qualifications(capsule, History([*capsule.history.entries, verdict]))),
        "revisions": len(capsule.history.revisions),
        "run": deciding.name,
        "seed": deciding.start.seed,
        "plan_sha256": deciding.start.plan,
        "code_sha256": files.digest(deciding.start.code),
        "outputs_sha256": files.digest(deciding.end.outputs),
    }
