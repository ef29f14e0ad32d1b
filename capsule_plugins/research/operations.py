"""Carry out each operation of the `research` action. Listing must stay quick, so each imports what it needs."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import attrs

from capsule_core import Caller, Engine, Result
from capsule_plugins._support.wording import counted, printable
from capsule_plugins.research import listing
from capsule_plugins.research.action import Research
from capsule_plugins.research.errors import ResearchError
from capsule_plugins.research.record.workspace import Workspace

if TYPE_CHECKING:
    from capsule_plugins.research.record.capsule import Capsule
    from capsule_plugins.research.record.entries import Phase

_LISTED, _FOUND = 100, 20


def perform(payload: Research, engine: Engine, caller: Caller) -> Result:
    try:
        result = _perform(payload, engine, caller)
    except ResearchError as error:
        raise type(error)(printable(str(error))) from None
    except OSError as error:
        raise ResearchError(f"{error.filename or 'A file'}: {error.strerror or error}. Mend that and retry.") from None
    return attrs.evolve(result, text=printable(result.text), exit_code=int(result.exit_code))


def _perform(payload: Research, engine: Engine, caller: Caller) -> Result:
    if payload.operation == "check":
        return _check(payload, engine, caller)
    workspace = listing.open_workspace(engine, caller, create=payload.operation == "new")
    if payload.operation == "list":
        limit = _LISTED if payload.limit is None else payload.limit
        return listing.list_capsules(workspace, payload.folder, payload.status, limit, caller)
    if payload.operation == "search":
        return listing.search(workspace, payload.query or "", payload.limit or _FOUND, caller)
    if payload.operation in ("new", "run"):
        return (_new if payload.operation == "new" else _run)(payload, workspace, caller)
    from capsule_plugins.research.record.capsule import Capsule

    if payload.operation in ("get", "export"):
        read = _get if payload.operation == "get" else _export
        return read(payload, workspace, Capsule.open(workspace, payload.ident or ""), caller)
    with Capsule.locked(workspace, payload.ident or "") as capsule:
        return _CHANGES[payload.operation](payload, workspace, capsule, caller)


def _new(payload: Research, workspace: Workspace, caller: Caller) -> Result:
    from capsule_plugins.research.lifecycle.housekeeping import create

    capsule = create(workspace, payload.title or "", payload.question, payload.folder)
    text = f"Created {capsule.id} in {capsule.path}\nNext: write its prereg.toml, or `capsule design {capsule.id}`."
    return Result(text, data={"id": capsule.id, "path": str(capsule.path), "status": "draft"})


def _get(payload: Research, workspace: Workspace, capsule: "Capsule", caller: Caller) -> Result:
    from capsule_plugins.research.reports.report import Report
    from capsule_plugins.research.reports.text import as_text

    if refusal := listing.refusal(workspace, capsule.folder, capsule.path.name, caller):
        raise ResearchError(refusal)
    report = Report(capsule)
    return Result(as_text(report), data=report.data())


def _by_whom(phase: "Phase") -> str:
    from capsule_plugins.research.reports.report import usage

    by = phase.provenance
    return f"{by.runner}, {by.model or 'its default model'}; {usage(by.total_tokens, by.cost_usd)}"


def _design(payload: Research, workspace: Workspace, capsule: "Capsule", caller: Caller) -> Result:
    from capsule_plugins.research.lifecycle import freezing, phases

    if payload.prereg is not None:
        prereg, credit = freezing.write_prereg(capsule, payload.prereg), ""
    else:
        phase, prereg = phases.design(
            workspace, capsule, caller, note=payload.note, fresh=payload.fresh, runner=payload.runner
        )
        credit = f" ({_by_whom(phase)})"
    lines = [
        f"{capsule.id} designed, with {counted(len(prereg.checks), 'check')}{credit}.",
        f"Hypothesis: {prereg.hypothesis}",
        *(f"Warning: {warning}" for warning in prereg.warnings),
        f"Next: read {capsule.path / 'prereg.toml'}, then `capsule freeze {capsule.id}`.",
    ]
    return Result("\n".join(lines), data={"id": capsule.id, "status": "designed"})


def _freeze(payload: Research, workspace: Workspace, capsule: "Capsule", caller: Caller) -> Result:
    from capsule_plugins.research.lifecycle.freezing import freeze

    prereg, plan = freeze(capsule), capsule.history.plan
    assert plan
    digest = plan.hashes["prereg.toml"]
    lines = [f"{capsule.id} frozen: {counted(len(prereg.checks), 'check')}, SHA-256 {digest}."]
    lines += [f"Warning: {warning}" for warning in prereg.warnings]
    if plan.results_existed:
        lines.append("Warning: results existed before this freeze, which qualifies the verdict.")
    if plan.code:
        lines.append(f"Note: run.py existed before this freeze. Next: `capsule run {capsule.id}`, or a --pilot first.")
    else:
        lines.append(f"Next: write run.py, or `capsule implement {capsule.id}`.")
    return Result("\n".join(lines), data={"id": capsule.id, "status": "frozen", "sha256": digest})


def _unfreeze(payload: Research, workspace: Workspace, capsule: "Capsule", caller: Caller) -> Result:
    from capsule_plugins.research.lifecycle import freezing
    from capsule_plugins.research.record import integrity
    from capsule_plugins.research.reports.report import revision_count

    freezing.require_frozen(capsule)
    warning = (
        f"Results of {capsule.id} exist. Changing a prediction now is what pre-registration is there to prevent, "
        "and it qualifies every later verdict. If the prediction was wrong, prefer a new capsule."
    )
    late = freezing.results_existed(capsule)
    if late and not payload.confirm and not (caller.confirm and caller.confirm(f"{warning} Unfreeze it?")):
        raise ResearchError(f"{warning} Nothing was changed. To go on, pass --yes (confirm in a payload).")
    edits = list(integrity.plan_problems(capsule))
    revision = freezing.unfreeze(capsule, payload.reason or "")
    lines = [f"{capsule.id} is designed again; {revision_count(capsule)}. Archive: .prereg-history/{revision.archive}"]
    lines += [f"Note: {edit}. The archive has the frozen text." for edit in edits]
    lines += [f"Warning: {warning}"] * (late and payload.confirm)
    data = {"id": capsule.id, "status": "designed", "revisions": len(capsule.history.revisions)}
    return Result("\n".join(lines), data={**data, "results_existed": late})


def _implement(payload: Research, workspace: Workspace, capsule: "Capsule", caller: Caller) -> Result:
    from capsule_plugins.research.lifecycle.phases import implement

    phase = implement(workspace, capsule, caller, runner=payload.runner)
    text = (
        f"{capsule.id} implemented ({_by_whom(phase)}). The pre-registration is unchanged.\n"
        f"Next: `capsule run {capsule.id} --pilot` to try it, `capsule run {capsule.id}` to decide."
    )
    return Result(text, data={"id": capsule.id, "status": "implemented", "provenance": phase.provenance.table()})


def _run(payload: Research, workspace: Workspace, caller: Caller) -> Result:
    from capsule_plugins.research.lifecycle import attempt, running

    options = attempt.RunOptions(
        on=(payload.on or workspace.settings.executors.default).lower(),
        pilot=payload.pilot,
        seed=payload.seed,
        timeout=payload.timeout or workspace.settings.agent.timeout_seconds,
        use_pixi=workspace.settings.pixi.use and not payload.no_pixi,
    )
    if payload.ident is None:
        return running.run_all(workspace, payload.folder, payload.jobs, options, caller)
    return running.run_one(workspace, payload.ident, options, caller)


def _verify(payload: Research, workspace: Workspace, capsule: "Capsule", caller: Caller) -> Result:
    from capsule_plugins.research.lifecycle.verifying import VerifyOptions, verify

    options = VerifyOptions(
        strict=payload.strict, judge=not payload.skip_judge, unqualified=payload.unqualified, runner=payload.runner
    )
    return verify(workspace, capsule, options, caller)


def _export(payload: Research, workspace: Workspace, capsule: "Capsule", caller: Caller) -> Result:
    from capsule_plugins.research.reports.export import export

    transcripts = payload.include_transcripts
    return export(workspace.engine, capsule, payload.format, caller.cwd, payload.out, transcripts=transcripts)


def _check(payload: Research, engine: Engine, caller: Caller) -> Result:
    from capsule_plugins._support.workspace import resolve_path
    from capsule_plugins.research.reports.audit import check_bundle

    path = resolve_path(payload.bundle or "", engine, caller, allow_outside_root=True)
    if caller.confined and path.is_dir():
        raise ResearchError("A folder can link to files elsewhere, so this tool checks only a zip.")
    return check_bundle(path, head=payload.head)


_CHANGES: dict[str, Callable[[Research, Workspace, "Capsule", Caller], Result]] = {
    "design": _design,
    "freeze": _freeze,
    "unfreeze": _unfreeze,
    "implement": _implement,
    "verify": _verify,
}
