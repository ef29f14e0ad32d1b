"""Run a capsule's deciding run again, on its seed, and compare the results. No record is changed."""

import functools
import math
import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import attrs

from capsule_core import Caller, Result
from capsule_plugins.kit.formatting import counted
from capsule_plugins.research.errors import CheckError, Exit, ResearchError, TamperedError
from capsule_plugins.research.plan.checks import Evaluation, Outputs, evaluate, promised_value
from capsule_plugins.research.plan.expressions import brief, kind_of
from capsule_plugins.research.plan.prereg import Input, Prereg, Promise
from capsule_plugins.research.record import files, inputs, integrity
from capsule_plugins.research.record.capsule import Capsule
from capsule_plugins.research.record.caveats import some
from capsule_plugins.research.record.entries import Ended
from capsule_plugins.research.record.evaluation import evaluate_attempt
from capsule_plugins.research.record.history import Attempt
from capsule_plugins.research.record.staleness import unread_documents
from capsule_plugins.research.record.workspace import Workspace
from capsule_plugins.research.reports.lines import evaluation_lines
from capsule_plugins.research.runs import environment, outputs
from capsule_plugins.research.runs.attempt import (
    RunOptions,
    job_description,
    scratch_folder,
    shares_files,
    write_frozen_files,
)
from capsule_plugins.research.runs.commands import choose_executor, connected, in_threads, require_inputs
from capsule_plugins.research.runs.jobs import describe_jobs, discard_jobs, execute_jobs, job_texts, new_key, stage_jobs
from capsule_plugins.research.runs.run_file import read_run_file

_SHOWN_DIFFERENCES = 20


def reproduce(
    workspace: Workspace,
    capsule: Capsule,
    options: RunOptions,
    out: Path | None,
    tolerance: float | None,
    caller: Caller,
) -> Result:
    """Run the recorded code on the recorded seed and inputs. *tolerance* overrules those of the plan."""
    deciding = capsule.history.deciding
    if not (deciding and deciding.end):
        raise ResearchError(f"Capsule {capsule.id} has no deciding run, so there is nothing to reproduce.")
    integrity.require_intact(capsule)
    if problems := list(integrity.archive_problems(capsule, deciding)):
        raise TamperedError(integrity.explain(capsule, problems))
    if out and (out.resolve().is_relative_to(capsule.path.resolve()) or (out.exists() and any(out.iterdir()))):
        raise ResearchError(f"{out} is in the capsule, or not empty. Give a new folder for the outputs.")
    prereg = capsule.frozen_prereg()
    require_inputs(caller, capsule, options)
    folder, end = _run_again(workspace, capsule, deciding, prereg, options, out, caller)
    recorded, again = evaluate_attempt(capsule, prereg, deciding), Evaluation()
    differences, compared = list[str](), 0
    code: int
    if end.error:
        headline, code = f"could not be reproduced: {end.error}", Exit.FAILED
    else:
        main = Outputs(folder=folder / "results", seed=deciding.start.seed, scripts=end.scripts)
        control = attrs.evolve(main, folder=folder / "control", scripts=end.control_scripts)
        again = evaluate(prereg, main, control if prereg.negative_control else None)
        found = list(_compare(prereg, recorded.results, again.results, tolerance))
        differences, compared = [each for each in found if each], len(found)
        headline, code = _verdict(recorded, again, len(differences), compared)
    lines = [f"{capsule.id} {headline}.", *(f"  {each}" for each in differences[:_SHOWN_DIFFERENCES])]
    lines += [f"Tolerances: {_tolerances(prereg, tolerance)}.", *evaluation_lines(again)]
    lines += [f"Environment: {end.environment or 'not reached'}.", *_other_surroundings(deciding, end)]
    lines.append(f"Outputs: {folder}. The record is unchanged.")
    data = {"id": capsule.id, "reproduced": not code, "compared": compared, "differences": differences}
    return Result("\n".join(lines), data={**data, "error": end.error, "outputs": str(folder)}, exit_code=code)


def _verdict(recorded: Evaluation, again: Evaluation, differing: int, compared: int) -> tuple[str, int]:
    if differing:
        return f"differs: {differing:,} of {counted(compared, 'value')} beyond tolerance", Exit.DIFFERS
    if again.outcome != recorded.outcome or not compared:
        why = (
            f"the checks now give {again.outcome}, and gave {recorded.outcome}"
            if compared
            else "no value can be compared"
        )
        return f"differs: {why}", Exit.DIFFERS
    return f"reproduced: {counted(compared, 'value')} within tolerance, and the checks give {again.outcome} again", 0


def _run_again(
    workspace: Workspace,
    capsule: Capsule,
    deciding: Attempt,
    prereg: Prereg,
    options: RunOptions,
    out: Path | None,
    caller: Caller,
) -> tuple[Path, Ended]:
    start, cells = deciding.start, prereg.sweep.cells if prereg.sweep else []
    declared = {name: Input(path=each.path, url=each.url, sha256=each.sha256) for name, each in start.inputs.items()}
    elsewhere = {name: path for name, path in options.inputs.items() if name not in start.code}
    given = inputs.resolve(capsule, declared, {}, elsewhere, workspace.engine.state.path)
    with scratch_folder() as scratch:
        code = scratch / "code"
        _gather_code(capsule, deciding, options.inputs, code)
        run_file = read_run_file(code)
        chosen = environment.choose_environment(
            code,
            run_file,
            workspace.root,
            use_pixi=options.use_pixi and "pixi.lock" in start.code,
            shares_files=shares_files(workspace, options.on),
            home=capsule.path,
        )
        variables = _variables(deciding, environment.settings_from_shell(code, _present(code, start.code), run_file))
        variables |= environment.declared_variables(run_file)
        job = job_description(workspace, capsule, prereg, start, chosen, variables, given, options.timeout)
        job["python_path"] = [*_gather_imported(capsule, deciding, code), *job["python_path"]]
        write_frozen_files(capsule, code)
        jobs, key = stage_jobs(scratch, cells, options.log), new_key()
        describe_jobs(jobs, job_texts(job, cells), code)
        with connected(options.on, choose_executor(workspace, options.on), options.jobs) as (site, _):
            [reports] = in_threads(site, 1, [functools.partial(execute_jobs, site, key, jobs)], caller)
            folder = out or Path(tempfile.mkdtemp(prefix=f"capsule-{capsule.id}-reproduced-"))
            outputs.keep_outputs(jobs, cells, folder)
            discard_jobs(site, key, len(jobs))
    if cells:
        outputs.write_sweep_results(prereg, folder, start.seed)
    return folder, outputs.ended_entry(start.run, folder, reports, cells, workspace.root)


def _present(folder: Path, names: Mapping[str, str]) -> list[str]:
    return [name for name in names if (folder / name).exists()]


def _gather_code(capsule: Capsule, deciding: Attempt, given: Mapping[str, Path], target: Path) -> None:
    """Put together the very files that ran: from the run's copy, the capsule, or where the user says."""
    for name, expected in deciding.start.code.items():
        places = [capsule.run_folder(deciding.code_folder) / name, capsule.path / name]
        places = [given[name]] if name in given else places
        source = next((place for place in places if files.hash_file(place) == expected), None)
        if source:
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source, target / name)
        elif name not in unread_documents(capsule, deciding):
            state = "has changed" if places[-1].exists() else "is not present here"
            raise ResearchError(f"{name}, which the run was given, {state}. {inputs.way_to_supply(name)}")


def _gather_imported(capsule: Capsule, deciding: Attempt, code: Path) -> list[str]:
    """Stage the kept copies of imported workspace code, and give the folder to put first on Python's search path."""
    assert deciding.end
    kept = capsule.run_folder(deciding.name)
    sound = [each.copy for each in deciding.end.imported if files.hash_file(kept / each.copy) == each.sha256]
    files.copy_files(kept, sound, code / ".recorded")
    return [".recorded/imported"] if sound else []


def _variables(deciding: Attempt, from_shell: dict[str, str | None]) -> dict[str, str | None]:
    """Give the variables as they were recorded. One whose value was not recorded must be set in this shell."""
    variables = {}
    for name, value in from_shell.items():
        variables[name] = recorded = deciding.start.variables.get(name, value)
        if recorded == environment.NOT_RECORDED:
            if name not in os.environ:
                raise ResearchError(f"The run had {name} set, and its value is not on the record. Export it first.")
            variables[name] = value
    return variables


def _compare(
    prereg: Prereg, recorded: dict[str, Any], again: dict[str, Any], tolerance: float | None
) -> Iterator[str | None]:
    """Give `None` for each promised value that matches, and a line for each that does not."""
    pairs = [("", recorded, again)]
    if prereg.sweep and recorded and again:
        cells = zip(prereg.sweep.cells, recorded["cells"], again["cells"], strict=True)
        pairs = [(f"{cell.title}, ", old["results"], new["results"]) for cell, old, new in cells]
    for key, promise in prereg.results_contract.items():
        allowed = promise if tolerance is None else attrs.evolve(promise, tolerance=tolerance)
        for where, old, new in pairs if promise.reproducible else ():
            try:
                values = promised_value(old, key), promised_value(new, key)
            except CheckError:
                yield f"{where}{key}: it is missing"
            else:
                yield from _compare_values(f"{where}{key}", *values, allowed)


def _compare_values(name: str, old: Any, new: Any, promise: Promise) -> Iterator[str | None]:
    if isinstance(old, dict) and isinstance(new, dict) and old and old.keys() == new.keys():
        for key in old:
            yield from _compare_values(f"{name}.{key}", old[key], new[key], promise)
    elif isinstance(old, list) and isinstance(new, list) and old and len(old) == len(new):
        for at, pair in enumerate(zip(old, new, strict=True)):
            yield from _compare_values(f"{name}[{at}]", pair[0], pair[1], promise)
    else:
        same = kind_of(old) == kind_of(new) and old == new
        if kind_of(old) == kind_of(new) == "number":
            same = math.isclose(old, new, rel_tol=promise.relative_tolerance, abs_tol=promise.tolerance)
        yield None if same else f"{name}: recorded {brief(old)}, now {brief(new)}"


def _tolerances(prereg: Prereg, tolerance: float | None) -> str:
    stated = []
    for key, promise in prereg.results_contract.items():
        absolute = promise.tolerance if tolerance is None else tolerance
        relative = f"{promise.relative_tolerance:g} of its size"
        limits = f"within {absolute:g}, or {relative}" if absolute else f"within {relative}"
        stated.append(f"{key} {limits if promise.reproducible else 'not compared'}")
    return some(stated, 10) + (" (--tolerance overrules the plan)" if tolerance is not None else "")


def _other_surroundings(deciding: Attempt, again: Ended) -> Iterator[str]:
    """Name the packages and imported files that are not as recorded, which may explain a difference."""
    assert deciding.end
    then, now = deciding.end.packages, again.packages
    if changed := [f"{name} {then[name]} → {now[name]}" for name in then if now.get(name, then[name]) != then[name]]:
        yield f"Other versions here: {some(changed, 10)}."
    hashes = {each.module: each.sha256 for each in again.imported}
    if differing := [
        each.path for each in deciding.end.imported if hashes.get(each.module, each.sha256) != each.sha256
    ]:
        yield f"Other imported code here: {some(differing)}."
