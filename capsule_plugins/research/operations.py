"""Carry out each operation of the `research` action. Listing must stay quick, so each imports what it needs."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import attrs

from capsule_core import Caller, Effect, Engine, Result
from capsule_plugins.kit.formatting import counted, printable
from capsule_plugins.research import listing
from capsule_plugins.research.action import Research
from capsule_plugins.research.errors import ResearchError
from capsule_plugins.research.permissions import require_change, require_paths
from capsule_plugins.research.record.workspace import Workspace

if TYPE_CHECKING:
    from capsule_plugins.research.plan.prereg import Prereg
    from capsule_plugins.research.record.capsule import Capsule
    from capsule_plugins.research.record.entries import Phase
    from capsule_plugins.research.runs.attempt import RunOptions

Log = Callable[[str], None]
_LISTED, _FOUND = 100, 20


def perform(payload: Research, engine: Engine, caller: Caller, log: Log | None = None) -> Result:
    """Carry out one operation. *log* is given each line that an experiment prints, as it does so."""
    try:
        result = _perform(payload, engine, caller, log)
    except ResearchError as error:
        raise type(error)(printable(str(error))) from None
    except OSError as error:
        raise ResearchError(f"{error.filename or 'A file'}: {error.strerror or error}. Mend that and retry.") from None
    return attrs.evolve(result, text=printable(result.text), exit_code=int(result.exit_code))


def _perform(payload: Research, engine: Engine, caller: Caller, log: Log | None) -> Result:
    if payload.operation == "check":
        return _check(payload, engine, caller)
    workspace = listing.open_workspace(engine, caller, create=payload.operation in ("new", "reproduce"))
    warnings = []
    may_mend = payload.operation != "reproduce" and not caller.confined and workspace.needs_mending
    if may_mend and not caller.refusals(Effect.WRITE, [str(workspace.capsules)]):
        from capsule_plugins.research.record.git_rules import mend_older_capsules

        warnings = mend_older_capsules(workspace)
    result = _perform_in(workspace, payload, caller, log)
    return attrs.evolve(result, text="\n".join([result.text, *warnings]))


def _perform_in(workspace: Workspace, payload: Research, caller: Caller, log: Log | None) -> Result:
    if payload.operation == "list":
        limit = _LISTED if payload.limit is None else payload.limit
        return listing.list_capsules(workspace, payload.folder, payload.status, limit, caller)
    if payload.operation == "search":
        return listing.search(workspace, payload.query or "", payload.limit or _FOUND, caller)
    if payload.operation in _ON_RUNS:
        return _ON_RUNS[payload.operation](payload, workspace, caller, log)
    if payload.operation == "new":
        return _new(payload, workspace, caller)
    if payload.operation == "compare":
        return _compare(payload, workspace, caller)
    from capsule_plugins.research.record.capsule import Capsule

    if payload.operation in ("get", "export"):
        read = _get if payload.operation == "get" else _export
        return read(payload, workspace, Capsule.open(workspace, payload.ident or ""), caller)
    with Capsule.locked(workspace, payload.ident or "") as capsule:
        require_change(caller, capsule.path)
        return _CHANGES[payload.operation](payload, workspace, capsule, caller)


def _new(payload: Research, workspace: Workspace, caller: Caller) -> Result:
    from capsule_plugins.research.lifecycle.housekeeping import create

    require_change(caller, workspace.subfolder(payload.folder) / workspace.next_id())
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
    lines += _plan_lines(prereg, plan.inputs)
    lines += [f"Warning: {warning}" for warning in prereg.warnings]
    if plan.results_existed:
        lines.append("Warning: results existed before this freeze, which qualifies the verdict.")
    if plan.code:
        lines.append(f"Note: code existed before this freeze. Next: `capsule run {capsule.id}`, or a --pilot first.")
    else:
        lines.append(f"Next: write run.py, or `capsule implement {capsule.id}`.")
    return Result("\n".join(lines), data={"id": capsule.id, "status": "frozen", "sha256": digest})


def _plan_lines(prereg: "Prereg", pinned: dict[str, str]) -> list[str]:
    """Show each check's role, the sweep and the inputs, so that none is frozen unseen."""
    lines = []
    for check in prereg.checks:
        role = " ".join(["prediction", *map(str, check.predictions)]) if check.predicts else "validity"
        lines.append(f"  {role:12} {check.id}: {' '.join(check.subject.split())}")
    lines.append("A false prediction refutes the hypothesis. A false validity check fails the capsule.")
    if prereg.sweep:
        lines.append(f"Sweep: {prereg.sweep.size} cells, which make one run together.")
    for name in prereg.inputs:
        lines.append(
            f"Input {name}: "
            + (f"SHA-256 {pinned[name]}." if name in pinned else "not present here, so it is hashed at its run.")
        )
    return lines


def _unfreeze(payload: Research, workspace: Workspace, capsule: "Capsule", caller: Caller) -> Result:
    from capsule_plugins.research.lifecycle import freezing
    from capsule_plugins.research.record import integrity
    from capsule_plugins.research.reports.report import revision_count
    from capsule_plugins.research.runs.attempt import require_collected

    freezing.require_frozen(capsule)
    require_collected(capsule)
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
    if late and payload.confirm:
        lines.append(f"Warning: {warning}")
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


def _path(name: str, caller: Caller) -> Path:
    return caller.cwd / os.path.expanduser(name)  # noqa: PTH111 - a name may start with ~ and be no user's.


def _out(payload: Research, caller: Caller) -> Path | None:
    if not payload.out:
        return None
    require_paths(caller, Effect.WRITE, [out := _path(payload.out, caller)])
    return out


def _run_options(payload: Research, workspace: Workspace, caller: Caller, log: Log | None) -> "RunOptions":
    from capsule_plugins.research.runs.attempt import RunOptions

    inputs = {name: _path(path, caller) for name, path in (payload.inputs or {}).items()}
    require_paths(caller, Effect.READ, inputs.values())
    return RunOptions(
        on=(payload.on or workspace.settings.executors.default).lower(),
        jobs=payload.jobs,
        pilot=payload.pilot,
        seed=payload.seed,
        timeout=payload.timeout,
        use_pixi=workspace.settings.pixi.use and not payload.no_pixi,
        detach=payload.detach,
        inputs=inputs,
        log=log or (lambda line: None),
    )


def _run(payload: Research, workspace: Workspace, caller: Caller, log: Log | None) -> Result:
    from capsule_plugins.research.runs import commands

    options = _run_options(payload, workspace, caller, log)
    if payload.ident is None:
        return commands.run_all(workspace, payload.folder, options, caller)
    return commands.run_one(workspace, payload.ident, options, caller)


def _log(payload: Research, workspace: Workspace, caller: Caller, log: Log | None) -> Result:
    from capsule_plugins.research.record.capsule import Capsule
    from capsule_plugins.research.runs.logs import show_log

    limit = _LISTED if payload.limit is None else payload.limit
    return show_log(workspace, Capsule.open(workspace, payload.ident or ""), limit, log, caller)


def _collect(payload: Research, workspace: Workspace, caller: Caller, log: Log | None) -> Result:
    from capsule_plugins.research.runs.commands import collect

    options = _run_options(payload, workspace, caller, log)
    return collect(workspace, payload.ident, payload.folder, options, caller, wait=payload.wait)


def _cancel(payload: Research, workspace: Workspace, caller: Caller, log: Log | None) -> Result:
    from capsule_plugins.research.runs.commands import cancel

    options = _run_options(payload, workspace, caller, log)
    return cancel(workspace, payload.ident or "", options, caller, give_up=payload.confirm)


def _reproduce(payload: Research, workspace: Workspace, caller: Caller, log: Log | None) -> Result:
    from capsule_plugins.research.record.capsule import Capsule
    from capsule_plugins.research.reports.bundle import opened
    from capsule_plugins.research.runs.reproducing import reproduce

    options, path = _run_options(payload, workspace, caller, log), _path(payload.ident or "", caller)
    out = _out(payload, caller)
    is_bundle = path.is_file() or (path.is_dir() and not path.resolve().is_relative_to(workspace.capsules))
    if not (is_bundle or path.suffix.lower() == ".zip"):
        return reproduce(
            workspace, Capsule.open(workspace, payload.ident or ""), options, out, payload.tolerance, caller
        )
    require_paths(caller, Effect.READ, [path])
    with opened(path) as (capsule, _):
        return reproduce(workspace, capsule, options, out, payload.tolerance, caller)


def _compare(payload: Research, workspace: Workspace, caller: Caller) -> Result:
    from capsule_plugins.research.record.capsule import Capsule
    from capsule_plugins.research.record.index import Index
    from capsule_plugins.research.reports.compare import compare

    paths = [workspace.locate(ident) for ident in payload.idents]
    if payload.folder or not paths:
        rows = listing.in_folder(workspace, Index(workspace).rows(), payload.folder)
        paths += [workspace.capsules / row["folder"] / row["name"] for row in rows]
    capsules = [Capsule(path, workspace) for path in dict.fromkeys(paths)]
    for capsule in capsules:
        if refusal := listing.refusal(workspace, capsule.folder, capsule.path.name, caller):
            raise ResearchError(refusal)
    return compare(capsules, payload.keys, _out(payload, caller))


def _verify(payload: Research, workspace: Workspace, capsule: "Capsule", caller: Caller) -> Result:
    from capsule_plugins.research.lifecycle.verifying import VerifyOptions, verify

    options = VerifyOptions(
        strict=payload.strict, judge=not payload.skip_judge, unqualified=payload.unqualified, runner=payload.runner
    )
    return verify(workspace, capsule, options, caller)


def _export(payload: Research, workspace: Workspace, capsule: "Capsule", caller: Caller) -> Result:
    from capsule_plugins.research.reports.export import export

    transcripts = payload.include_transcripts
    return export(workspace.engine, capsule, payload.format, caller, payload.out, transcripts=transcripts)


def _check(payload: Research, engine: Engine, caller: Caller) -> Result:
    from capsule_plugins.kit.workspace import resolve_path
    from capsule_plugins.research.reports.audit import check_bundle

    path = resolve_path(payload.bundle or "", engine, caller, allow_outside_root=True)
    if caller.confined and path.is_dir():
        raise ResearchError("A folder can link to files elsewhere, so this tool checks only a zip.")
    return check_bundle(path, head=payload.head)


_ON_RUNS: dict[str, Callable[[Research, Workspace, Caller, Log | None], Result]] = {
    "run": _run,
    "log": _log,
    "collect": _collect,
    "cancel": _cancel,
    "reproduce": _reproduce,
}
_CHANGES: dict[str, Callable[[Research, Workspace, "Capsule", Caller], Result]] = {
    "design": _design,
    "freeze": _freeze,
    "unfreeze": _unfreeze,
    "implement": _implement,
    "verify": _verify,
}
