"""One run of one capsule: hash the code, draw the seed, note the start, execute, and keep what came back."""

import json
import shutil
import tempfile
import threading
from pathlib import Path
from typing import Any

import attrs

from capsule_core import redact
from capsule_plugins.research.documents import read_json
from capsule_plugins.research.errors import NotStartedError, ResearchError, TamperedError, cancellation
from capsule_plugins.research.executors import pixi
from capsule_plugins.research.executors.base import Executor
from capsule_plugins.research.executors.staging import StagedJob
from capsule_plugins.research.lifecycle import seeds
from capsule_plugins.research.lifecycle.phases import problems_since
from capsule_plugins.research.plan.checks import Evaluation, control_faults, evaluate
from capsule_plugins.research.plan.prereg import Prereg
from capsule_plugins.research.record import files, integrity
from capsule_plugins.research.record.capsule import Capsule
from capsule_plugins.research.record.entries import Ended, Started
from capsule_plugins.research.record.history import Attempt
from capsule_plugins.research.record.standing import stage
from capsule_plugins.research.runners.session import git_sha

_LARGEST_KEPT = 8 * 2**20


@attrs.frozen(kw_only=True)
class RunOptions:
    on: str
    """The executor's name."""
    pilot: bool = False
    seed: int | None = None
    timeout: float
    use_pixi: bool = True


def require_runnable(capsule: Capsule, *, pilot: bool) -> Prereg | None:
    integrity.require_intact(capsule)
    prereg = None if pilot and not capsule.history.plan else capsule.frozen_prereg()
    if not (capsule.path / "run.py").is_file():
        raise ResearchError(
            f"{capsule.path / 'run.py'} is missing. Write it, or have `capsule implement {capsule.id}` do so."
        )
    return prereg


def code_folder(capsule: Capsule, start: Started) -> Path:
    """Runs of the same code share one copy of it."""
    return capsule.run_folder(f"code-{files.digest(start.code)[:12]}")


def evaluate_attempt(capsule: Capsule, prereg: Prereg, end: Ended) -> Evaluation:
    folder = capsule.run_folder(end.run)
    evaluation = evaluate(prereg, folder / "results", end.scripts)
    if prereg.negative_control and not evaluation.faults:
        return attrs.evolve(evaluation, faults=control_faults(prereg, folder / "control", end.control_scripts))
    return evaluation


def run_attempt(capsule: Capsule, executor: Executor, options: RunOptions, cancelled: threading.Event) -> Attempt:
    prereg = require_runnable(capsule, pilot=options.pilot)
    # Locking after the deciding run would add pixi.lock to the code, and make the verdict stale for nothing.
    deciding = capsule.history.deciding
    same_code = deciding and not integrity.code_changes(capsule)
    use_pixi = options.use_pixi and not (deciding and same_code and "pixi.lock" not in deciding.start.code)
    job = pixi.prepare(capsule.path, use=use_pixi, cancelled=cancelled)
    with tempfile.TemporaryDirectory(prefix="capsule-run-", ignore_cleanup_errors=True) as scratch:
        staged = Path(scratch).resolve()
        start = _start(capsule, staged / "code", options)
        job |= _job(capsule, prereg, start) | {"timeout": options.timeout}
        (staged / "job.json").write_text(json.dumps(job))
        report = _execute(executor, staged, cancelled)
        for name in ("results", "control"):
            if (kept := staged / "out" / name).is_dir():
                shutil.copytree(kept, capsule.run_folder(start.run) / name, dirs_exist_ok=True)
    changed = problems_since(capsule)
    if changed:
        report["error"] = f"during the run, {'; '.join(changed)}"
    attempt = Attempt(start, _end(capsule, prereg, start, report))
    _publish(capsule, attempt)
    if changed:
        raise TamperedError(integrity.explain(capsule, changed))
    return attempt


def _start(capsule: Capsule, code_copy: Path, options: RunOptions) -> Started:
    """The copy is what is hashed and what runs, so no edit can come between the two."""
    plan, runs = capsule.history.plan, capsule.path / "runs"
    files.copy_files(capsule.path, files.walk(capsule.path, code=True, links=True), code_copy)
    code = files.hash_code(code_copy)
    for name, text in plan.texts.items() if plan else ():
        files.write_file(code_copy / name, text)
    start = Started(
        run=files.unused_name(runs, "pilot" if options.pilot else "run", (a.name for a in capsule.history.attempts)),
        pilot=options.pilot,
        plan=plan.hashes[files.PREREG] if plan else None,
        code=code,
        seed=seeds.draw(capsule.history, code, pilot=options.pilot) if options.seed is None else options.seed,
        reads_seed=seeds.reads_seed(code_copy, code),
        executor=options.on,
        git_sha=git_sha(capsule.path),
        unrecorded_results=_holds_unrecorded_results(capsule),
    )
    files.copy_files(code_copy, [name for name in code if _worth_keeping(capsule, name)], code_folder(capsule, start))
    capsule.record(start)
    capsule.run_folder(start.run).mkdir(parents=True)
    return start


def _worth_keeping(capsule: Capsule, name: str) -> bool:
    """Bulk data, others' files and secrets are hashed, but not copied to where git or a bundle would take them."""
    assert capsule.workspace
    path = capsule.path / name
    if files.is_linked(capsule.path, name) or path.stat().st_size > _LARGEST_KEPT:
        return False
    return not files.is_secret(capsule.workspace.engine, path)


def _job(capsule: Capsule, prereg: Prereg | None, start: Started) -> dict[str, Any]:
    control = prereg.negative_control if prereg else None
    return {
        "seed": start.seed,
        "frozen": list(capsule.history.plan.texts) if capsule.history.plan else [],
        "scripts": {check.id: check.script for check in (prereg.checks if prereg else ()) if check.script},
        "control": {"CAPSULE_CONTROL": "1", **control.env} if control else None,
    }


def _execute(executor: Executor, staged: Path, cancelled: threading.Event) -> dict[str, Any]:
    try:
        starts = executor.execute(StagedJob(staged), cancelled)
        return read_json(staged / "out/report.json") | {"starts": starts}
    except Exception as error:  # Whatever a cluster's library raises, the run must reach the record.
        started = not isinstance(error, NotStartedError)
        cause = cancellation(started=started) if cancelled.is_set() else error
        return {"error": str(cause).rstrip(".") or type(error).__name__, "ran": started}


def _end(capsule: Capsule, prereg: Prereg | None, start: Started, report: dict[str, Any]) -> Ended:
    folder = capsule.run_folder(start.run)
    end = Ended(
        run=start.run,
        error=redact(report["error"]) if "error" in report else None,
        ran=report["ran"],
        exit_code=report.get("exit_code"),
        outputs=files.hash_outputs(folder / "results"),
        control_outputs=files.hash_outputs(folder / "control"),
        scripts=report.get("scripts", {}),
        control_scripts=report.get("control_scripts", {}),
        environment=report.get("environment", ""),
        host=report.get("host", ""),
        starts=tuple(report.get("starts", ())),
    )
    if not end.error:
        plan = prereg or Prereg(hypothesis="")
        evaluation = evaluate_attempt(capsule, plan, end)
        values = seeds.values_digest(evaluation.results, plan, start.seed) if evaluation.results else None
        end = attrs.evolve(end, outcome=evaluation.outcome if prereg else None, values=values)
    capsule.record(end)
    return end


def _publish(capsule: Capsule, attempt: Attempt) -> None:
    start, end = attempt
    assert end
    meta: dict[str, object] = {"phase": "pilot" if start.pilot else "run", "ok": not end.error, "error": end.error}
    meta |= {"git_sha": start.git_sha, "seed": start.seed, "code": code_folder(capsule, start).name}
    where = {"executor": start.executor, "host": end.host, "environment": end.environment}
    provenance = {**where, "starts": end.starts, "started_at": start.at, "finished_at": end.at}
    files.write_json(capsule.run_folder(start.run) / "meta.json", {**meta, "provenance": provenance})
    if attempt == capsule.history.deciding:
        _show_outputs(capsule, attempt)
    if attempt.counts and not capsule.history.verdict:
        capsule.update_manifest(status=stage(capsule), provenance=capsule.manifest.get("provenance", {}) | where)


def _holds_unrecorded_results(capsule: Capsule) -> bool:
    found = files.hash_outputs(capsule.path / "results")
    return bool(found) and not any(each.end and each.end.outputs == found for each in capsule.history.attempts)


def _show_outputs(capsule: Capsule, attempt: Attempt) -> None:
    """Make results/ a copy of the attempt's outputs. Whatever no run has kept already is set aside."""
    shown = capsule.path / "results"
    if shown.is_symlink():
        shown.unlink()
    elif _holds_unrecorded_results(capsule):
        set_aside(capsule, ["results"])
    elif shown.is_dir():
        shutil.rmtree(shown)
    shutil.copytree(capsule.run_folder(attempt.name) / "results", shown)
    if not capsule.history.verdict:
        set_aside(capsule, [files.VERIFICATION])


def set_aside(capsule: Capsule, names: list[str]) -> Path | None:
    """Move files out of the way, into runs/. Nothing is ever simply overwritten."""
    present = [name for name in names if (capsule.path / name).exists()]
    folder = capsule.run_folder(files.unused_name(capsule.path / "runs", "set-aside"))
    for name in present:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (capsule.path / name).rename(folder / name)
    return folder if present else None
