"""One run of one capsule: hash the code, draw the seed, note the start, execute, and keep what came back."""

import contextlib
import os
import shutil
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import attrs

from capsule_plugins.research.documents import Toml, read_json
from capsule_plugins.research.errors import ResearchError, TamperedError
from capsule_plugins.research.executors import worker
from capsule_plugins.research.executors.queue import Queue
from capsule_plugins.research.executors.staging import StagedJob
from capsule_plugins.research.lifecycle.phases import problems_since
from capsule_plugins.research.plan.prereg import Prereg
from capsule_plugins.research.plan.sweep import Cell
from capsule_plugins.research.plan.validation import valid_prereg
from capsule_plugins.research.record import files, git, inputs, integrity, staleness
from capsule_plugins.research.record.capsule import Capsule
from capsule_plugins.research.record.entries import Ended, HashedInput, Started, Ticket
from capsule_plugins.research.record.evaluation import evaluate_attempt
from capsule_plugins.research.record.git_rules import private_copies, protect_copies, write_git_rules
from capsule_plugins.research.record.history import Attempt
from capsule_plugins.research.record.ignored import ignored_files
from capsule_plugins.research.record.seed_use import reads_seed
from capsule_plugins.research.record.status import stage
from capsule_plugins.research.record.workspace import Workspace
from capsule_plugins.research.runs import environment, outputs, seeds
from capsule_plugins.research.runs.jobs import (
    Report,
    Site,
    UnreachableError,
    describe_jobs,
    discard_jobs,
    execute_jobs,
    follow_jobs,
    job_names,
    job_texts,
    new_key,
    stage_jobs,
    submit_jobs,
)
from capsule_plugins.research.runs.run_file import RunFile, read_run_file

LIVE_LOG = "live.log"
_LARGEST_KEPT = 8 * 2**20


@attrs.frozen(kw_only=True)
class RunOptions:
    """What a call says about a run."""

    on: str
    """The executor's name."""
    jobs: int | None = None
    pilot: bool = False
    seed: int | None = None
    timeout: float | None = None
    use_pixi: bool = True
    detach: bool = False
    inputs: Mapping[str, Path] = attrs.Factory(dict)
    """Where inputs are on this machine, if not where the plan says."""
    log: Callable[[str], None] = lambda line: None
    """Takes each line of the experiment's log as it is written."""
    warn: Callable[[str], None] = lambda line: None


def require_runnable(capsule: Capsule, *, pilot: bool) -> Prereg | None:
    """Give the plan to check against, or raise if the capsule cannot be run. A pilot needs no frozen plan."""
    integrity.require_intact(capsule)
    prereg = None if pilot and not capsule.history.plan else capsule.frozen_prereg()
    if not capsule.has_code or not ((capsule.path / "run.py").is_file() or read_run_file(capsule.path).command):
        raise ResearchError(
            f"{capsule.path / 'run.py'} is missing. Write it, have `capsule implement {capsule.id}` do so, "
            "or give another command in run.toml."
        )
    if not pilot:
        require_collected(capsule, pilots_too=False)
    return prereg


def require_collected(capsule: Capsule, *, pilots_too: bool = True) -> None:
    """Refuse a step while a run is in a queue: whoever has looked at that one could choose between the two."""
    for attempt in capsule.history.waiting:
        if pilots_too or not attempt.start.pilot:
            raise ResearchError(
                f"Run {attempt.name} of {capsule.id} was submitted to {attempt.start.executor} and is not collected. "
                f"Use `capsule collect {capsule.id}` or `capsule cancel {capsule.id}` first."
            )


def run_attempt(workspace: Workspace, capsule: Capsule, site: Site, options: RunOptions) -> Attempt:
    """Run the capsule once, or only submit it. Whatever happens after its start is recorded."""
    prereg = require_runnable(capsule, pilot=options.pilot) or _draft(capsule)
    cells = prereg.sweep.cells if prereg and prereg.sweep else []
    run_file = read_run_file(capsule.path)
    chosen = _prepare_environment(workspace, capsule, run_file, site, options)
    names, declared = inputs.split_folder(capsule)
    pinned = capsule.history.plan.inputs if capsule.history.plan else {}
    given = inputs.resolve(capsule, declared, pinned, options.inputs, workspace.engine.state.path)
    variables = environment.declared_variables(run_file)
    for warning in protect_copies(capsule, always=True):
        options.warn(warning)
    run = _run_name(pilot=options.pilot)
    # A queue keeps a job's files itself, so only those of other runs may have to be recovered from here.
    with scratch_folder(None if isinstance(site.executor, Queue) else _scratch_link(workspace, run)) as scratch:
        # The copy is what is hashed and what runs, so no edit can come between the two.
        code = scratch / "code"
        files.copy_files(capsule.path, names, code)
        from_shell = environment.settings_from_shell(code, names, run_file)
        start = Started(
            run=run,
            pilot=options.pilot,
            plan=capsule.history.plan.hashes[files.PREREG] if capsule.history.plan else None,
            code=files.hash_files(code, names),
            inputs={name: hashed for name, (hashed, _) in given.items()},
            command=tuple(chosen.command),
            variables=environment.for_the_record(from_shell),
            cells=len(cells),
            seed=0,
            reads_seed=reads_seed(code, names),
            executor=options.on,
            git_sha=git.head_commit(capsule.path),
            unrecorded_results=_holds_unrecorded_results(capsule),
        )
        start = attrs.evolve(start, seed=seeds.draw(capsule.history, start) if options.seed is None else options.seed)
        timeout = options.timeout or run_file.timeout_seconds or workspace.settings.run.timeout_seconds
        job = job_description(workspace, capsule, prereg, start, chosen, from_shell | variables, given, timeout)
        key = new_key()
        start = attrs.evolve(
            start, jobs=files.digest(list(map(files.sha256, job_texts(job, cells)))), ticket=_ticket(site, key)
        )
        start = _record_start(workspace, capsule, start, code)
        with _live_log(capsule, start, options.log) as show:
            jobs = stage_jobs(scratch, cells, show)
            write_frozen_files(capsule, code)
            describe_jobs(jobs, job_texts(job, cells), code)
            reports = (
                _submit(site, key, jobs)
                if options.detach
                else _wait(capsule, start, lambda: execute_jobs(site, key, jobs))
            )
        if reports is None:
            return Attempt(start, None)
        attempt = _conclude(workspace, capsule, start, jobs, cells, reports)
    discard_jobs(site, key, len(jobs))
    return attempt


def collect_attempt(
    workspace: Workspace, capsule: Capsule, attempt: Attempt, site: Site, options: RunOptions, *, wait: bool
) -> Attempt | str:
    """Fetch a submitted run and record its end. If it is still going and *wait* is false, say how far it is."""
    start, queue = attempt.start, site.executor
    assert start.ticket and isinstance(queue, Queue)
    cells = _cells_of(capsule, attempt)
    with scratch_folder() as scratch:
        (capsule.run_folder(start.run) / LIVE_LOG).unlink(missing_ok=True)
        with _live_log(capsule, start, options.log) as show:
            jobs = stage_jobs(scratch, cells, show)
            if not wait:
                ended = queue.poll(dict(zip(job_names(start.ticket.key, len(jobs)), jobs, strict=True)))
                if len(ended) < len(jobs):
                    return f"{len(ended)} of {len(jobs)} cells have ended" if cells else "it has not ended"
            key = start.ticket.key
            reports = _wait(capsule, start, lambda: follow_jobs(site, key, jobs))
        collected = _conclude(workspace, capsule, start, jobs, cells, reports)
    discard_jobs(site, key, len(jobs))
    return collected


def abandon_attempt(workspace: Workspace, capsule: Capsule, attempt: Attempt) -> Attempt:
    """Record the end of a submitted run whose cluster is gone. It counts as a try."""
    report = {"ran": True, "error": f"it was given up, as {attempt.start.executor} could not be reached"}
    return _conclude(workspace, capsule, attempt.start, [], [], [report])


def recoverable(workspace: Workspace, capsule: Capsule) -> list[Attempt]:
    """List the runs whose command was killed, and whose folder is still on this machine."""
    unended = (each for each in capsule.history.attempts if each.end is None and not each.waiting)
    return [each for each in unended if _scratch_of(workspace, each.name)]


def recover_attempt(workspace: Workspace, capsule: Capsule, attempt: Attempt) -> Attempt | str:
    """Keep what a run wrote before its command was killed, and record its end. Says so if it is still going."""
    scratch, cells = _scratch_of(workspace, attempt.name), _cells_of(capsule, attempt)
    assert scratch
    jobs = [StagedJob(scratch / str(number), lambda _: None) for number in range(len(cells) or 1)]
    if any(worker.is_going(job.folder) for job in jobs):
        return "its command was killed, and the experiment is still going"
    reports = []
    for job in jobs:
        worker.salvage(job.folder)
        # Only a job on this machine leaves a trace here when it starts, so the others may have run too.
        reports.append(read_json(job.folder / "out/report.json") | {"ran": True})
    recovered = _conclude(workspace, capsule, attempt.start, jobs, cells, reports)
    shutil.rmtree(scratch, ignore_errors=True)
    _scratch_link(workspace, attempt.name).unlink()
    return recovered


def _scratch_link(workspace: Workspace, run: str) -> Path:
    """Give the file, in Capsule's state, that names the folder in which a run works."""
    state = workspace.engine.state
    return state.path / "research/running" / state.fingerprint(str(workspace.root), run)


def _scratch_of(workspace: Workspace, run: str) -> Path | None:
    link = _scratch_link(workspace, run)
    folder = Path(os.fsdecode(link.read_bytes())) if link.is_file() else None
    return folder if folder and folder.is_dir() else None


@contextlib.contextmanager
def scratch_folder(link: Path | None = None) -> Iterator[Path]:
    """Give a folder to run in. With a *link* to note it in, it is left for `collect` if outputs are stranded there."""
    folder = Path(tempfile.mkdtemp(prefix="capsule-run-")).resolve()
    try:
        if link:
            files.write_file(link, os.fsencode(folder))
        yield folder
    except OSError as error:
        if link and _holds_outputs(folder):
            raise ResearchError(
                f"The outputs could not be kept ({error}), and are in {folder}. Mend that, and use `capsule collect`."
            ) from None
        raise
    finally:
        if not (link and _holds_outputs(folder)):
            shutil.rmtree(folder, ignore_errors=True)
            if link:
                link.unlink(missing_ok=True)


def _holds_outputs(scratch: Path) -> bool:
    return any(path.is_file() for path in scratch.glob("*/out/*/**/*"))


def job_description(
    workspace: Workspace,
    capsule: Capsule,
    prereg: Prereg | None,
    start: Started,
    chosen: environment.Environment,
    variables: dict[str, str | None],
    given: Mapping[str, tuple[HashedInput, Path | None]],
    timeout: float | None,
) -> dict[str, Any]:
    """Give the job.json that the worker carries out."""
    plan = capsule.history.plan
    control = prereg.negative_control if prereg and plan else None
    cache = workspace.engine.state.path / inputs.CACHE
    cache.mkdir(mode=0o700, parents=True, exist_ok=True)
    return {
        "seed": start.seed,
        "salt": os.urandom(16).hex(),  # The hash of this is recorded, and must not give a secret away.
        "drawn_at": time.time(),
        "command": chosen.command,
        "environment": chosen.choice,
        "versions": chosen.versions,
        "variables": variables,
        "python_path": environment.python_path(variables),
        "check_path": environment.python_path({}),
        "timeout": timeout,
        "frozen": list(plan.texts) if plan else [],
        "documents": [name for name in start.code if files.is_document(name)],
        "scripts": {check.id: check.script for check in (prereg.checks if prereg and plan else ()) if check.script},
        "control": {"CAPSULE_CONTROL": "1", **control.env} if control else None,
        "cache": str(cache),
        "inputs": {
            name: {
                "path": str(path or ""),
                "url": hashed.url,
                "sha256": hashed.sha256,
                "link": inputs.place_in_capsule(hashed.path),
                "variable": f"CAPSULE_INPUT_{name.upper()}" if name.isidentifier() else None,
            }
            for name, (hashed, path) in given.items()
        },
    }


def write_frozen_files(capsule: Capsule, code: Path) -> None:
    """Put the frozen files beside the staged code, from the ledger."""
    for name, text in capsule.history.plan.texts.items() if capsule.history.plan else ():
        files.write_file(code / name, text)


def shares_files(workspace: Workspace, executor: str) -> bool:
    """Whether an executor's machines may have this one's interpreters at the same paths."""
    return executor != "ssh" and not (executor == "slurm" and workspace.settings.executors.slurm.host)


def _draft(capsule: Capsule) -> Prereg | None:
    """Give the draft of a plan with a sweep, whose cells a pilot needs even before the freeze."""
    with contextlib.suppress(ResearchError):
        if (draft := valid_prereg(Toml.read(capsule.path / files.PREREG))).sweep:
            return draft
    return None


def _cells_of(capsule: Capsule, attempt: Attempt) -> list[Cell]:
    prereg = capsule.frozen_prereg() if capsule.history.plan else _draft(capsule)
    cells = prereg.sweep.cells if prereg and prereg.sweep else []
    if len(cells) == attempt.start.cells:
        return cells
    return [Cell(number, {}, 1) for number in range(1, attempt.start.cells + 1)]


def _prepare_environment(
    workspace: Workspace, capsule: Capsule, run_file: RunFile, site: Site, options: RunOptions
) -> environment.Environment:
    # A repeat of a deciding run that had no pixi does without it too, so that the two can be compared.
    deciding = capsule.history.deciding
    repeats_without_pixi = deciding and "pixi.lock" not in deciding.start.code and not staleness.drift(capsule).changes
    chosen = environment.choose_environment(
        capsule.path,
        run_file,
        workspace.root,
        use_pixi=options.use_pixi and not repeats_without_pixi,
        shares_files=shares_files(workspace, options.on),
    )
    if options.on == "local" and "PATH" not in run_file.variables:
        environment.require_programs(capsule.path, chosen)
    environment.lock(capsule.path, chosen.choice["kind"], site.stop)
    return chosen


def _run_name(*, pilot: bool) -> str:
    """Name a run by its time. The microseconds keep apart runs that colleagues start in the same second."""
    return f"{datetime.now(UTC):%Y%m%dT%H%M%S%f}-{'pilot' if pilot else 'run'}"


def _ticket(site: Site, key: str) -> Ticket | None:
    place = site.executor.place if isinstance(site.executor, Queue) else ""
    return Ticket(place=place, key=key) if place else None


def _record_start(workspace: Workspace, capsule: Capsule, start: Started, code: Path) -> Started:
    """Keep a copy of the code that may be kept, and write the start to the ledger."""
    private = ignored_files(capsule, start.code)
    kept = [name for name in start.code if name not in private and _worth_keeping(workspace, capsule.path, name)]
    start = attrs.evolve(start, uncopied=tuple(sorted(start.code.keys() - set(kept))))
    files.copy_files(code, kept, capsule.run_folder(Attempt(start, None).code_folder))
    capsule.record(start)
    capsule.run_folder(start.run).mkdir(parents=True)
    return start


def _worth_keeping(workspace: Workspace, folder: Path, name: str) -> bool:
    """Whether to keep a copy. Bulk data, others' files and secrets are only hashed."""
    if files.is_linked(folder, name) or (folder / name).stat().st_size > _LARGEST_KEPT:
        return False
    return not files.is_secret(workspace.engine, folder / name)


@contextlib.contextmanager
def _live_log(capsule: Capsule, start: Started, log: Callable[[str], None]) -> Iterator[Callable[[str], None]]:
    """Give a function that shows a line of the log, and writes it where `capsule log` finds it."""
    lock, folder = threading.Lock(), capsule.run_folder(start.run)
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / LIVE_LOG).open("a", encoding="utf-8", buffering=1) as file:

        def show(line: str) -> None:
            # A closed terminal or a full disk must not end the experiment.
            with lock, contextlib.suppress(OSError):
                file.write(f"{line}\n")
                log(line)

        yield show


def _submit(site: Site, key: str, jobs: Sequence[StagedJob]) -> list[Report] | None:
    """Queue the jobs. Gives reports only if one was refused, which ends the others too."""
    assert isinstance(site.executor, Queue)
    if not (refused := submit_jobs(site.executor, key, jobs)):
        return None
    stopping = attrs.evolve(site, stop=threading.Event())
    stopping.stop.set()
    return follow_jobs(stopping, key, jobs, known=refused)


def _wait(capsule: Capsule, start: Started, work: Callable[[], list[Report]]) -> list[Report]:
    try:
        return work()
    except UnreachableError as error:
        if start.ticket is None:
            return [{"ran": True, "error": str(error)}] * max(start.cells, 1)
        raise UnreachableError(
            f"Run {start.run} has not ended here: {error}. `capsule collect {capsule.id}` fetches it later, "
            f"and `capsule cancel {capsule.id} --yes` gives it up."
        ) from None


def _conclude(
    workspace: Workspace,
    capsule: Capsule,
    start: Started,
    jobs: Sequence[StagedJob],
    cells: Sequence[Cell],
    reports: list[Report],
) -> Attempt:
    """Keep the outputs, evaluate them, and record the end."""
    folder, plan = capsule.run_folder(start.run), capsule.history.plan
    prereg = capsule.frozen_prereg() if plan and plan.hashes[files.PREREG] == start.plan else None
    if jobs:
        code = start.code | {name: files.sha256(text) for name, text in (plan.texts if plan and prereg else {}).items()}
        outputs.check_seals(jobs, reports, start.jobs, code)
    outputs.keep_outputs(jobs, cells, folder)
    if prereg and cells:
        outputs.write_sweep_results(prereg, folder, start.seed)
    end = outputs.ended_entry(start.run, folder, reports, cells, workspace.root)
    if changed := problems_since(capsule):
        end = attrs.evolve(end, error=f"during the run, {'; '.join(changed)}")
    if not end.error:
        end = _evaluated(capsule, prereg, Attempt(start, end))
    attempt = Attempt(start, attrs.evolve(end, ignored=_ignored_outputs(capsule, Attempt(start, end))))
    assert attempt.end
    capsule.record(attempt.end)
    _keep_imported(workspace, capsule, attempt)
    _publish(capsule, attempt)
    if changed:
        raise TamperedError(integrity.explain(capsule, changed))
    return attempt


def _evaluated(capsule: Capsule, prereg: Prereg | None, attempt: Attempt) -> Ended:
    assert attempt.end
    plan = prereg or Prereg(hypothesis="")
    evaluation = evaluate_attempt(capsule, plan, attempt)
    results = evaluation.results
    return attrs.evolve(
        attempt.end,
        outcome=evaluation.outcome if prereg else None,
        values=seeds.values_digest(results, plan, attempt.start.seed) if results else None,
        same_replicates=bool(results) and seeds.same_replicates(results, plan),
        not_finite=tuple(dict.fromkeys(evaluation.not_finite))[:20],
    )


def _ignored_outputs(capsule: Capsule, attempt: Attempt) -> tuple[str, ...]:
    """List the outputs that git ignores. A run that has cost hours is recorded even if git has stopped working."""
    with contextlib.suppress(ResearchError):
        prefixes = (f"runs/{attempt.name}/results/", f"runs/{attempt.name}/control/")
        return tuple(sorted({name.split("/", 3)[3] for name in private_copies(capsule) if name.startswith(prefixes)}))
    return ()


def _keep_imported(workspace: Workspace, capsule: Capsule, attempt: Attempt) -> None:
    """Copy the workspace's code that the run imported, so that it can be reproduced after that code has moved on."""
    assert attempt.end
    shared = [each for each in attempt.end.imported if each.in_workspace]
    with contextlib.suppress(ResearchError):
        private = git.ignored_paths(workspace.root, [each.path for each in shared])
        for each in shared:
            source = workspace.root / each.path
            if each.path in private or files.hash_file(source) != each.sha256:
                continue
            if _worth_keeping(workspace, workspace.root, each.path):
                files.write_file(capsule.run_folder(attempt.name) / each.copy, source.read_bytes())


def _publish(capsule: Capsule, attempt: Attempt) -> None:
    """Write the files that other tools read: meta.json, results/ and the manifest."""
    start, end = attempt
    assert end
    folder = capsule.run_folder(start.run)
    where = {"executor": start.executor, "host": end.host, "environment": end.environment}
    meta = {
        "phase": "pilot" if start.pilot else "run",
        "ok": not end.error,
        "error": end.error,
        "git_sha": start.git_sha,
        "seed": start.seed,
        "code": attempt.code_folder,
        "provenance": {**where, "starts": end.starts, "started_at": start.at, "finished_at": end.at},
    }
    files.write_json(folder / "meta.json", meta)
    if end.outputs or not (folder / LIVE_LOG).exists() or not (folder / LIVE_LOG).stat().st_size:
        (folder / LIVE_LOG).unlink(missing_ok=True)
    if attempt == capsule.history.deciding:
        _show_outputs(capsule, attempt)
    if attempt.counts and not capsule.history.verdict:
        capsule.update_manifest(status=stage(capsule), provenance=capsule.manifest.get("provenance", {}) | where)
    write_git_rules(capsule, private_copies(capsule))


def _holds_unrecorded_results(capsule: Capsule) -> bool:
    """Whether results/ has a file that is not, byte for byte, in the folder of some run."""
    found = files.hash_outputs(capsule.path / "results")
    return any(
        not any(files.hash_file(capsule.run_folder(run) / "results" / name) == each for run in capsule.run_folders)
        for name, each in found.items()
    )


def _show_outputs(capsule: Capsule, attempt: Attempt) -> None:
    """Make results/ a copy of the attempt's outputs. Whatever no run has kept already is set aside."""
    shown = capsule.path / "results"
    if shown.is_symlink():
        shown.unlink()
    elif attempt.start.unrecorded_results or _holds_unrecorded_results(capsule):
        files.set_aside(capsule.path, ["results"])
    elif shown.is_dir():
        shutil.rmtree(shown)
    shutil.copytree(capsule.run_folder(attempt.name) / "results", shown)
    if not capsule.history.verdict:
        files.set_aside(capsule.path, [files.VERIFICATION])
