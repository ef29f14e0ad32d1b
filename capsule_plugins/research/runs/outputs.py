"""Keep what the jobs of a run wrote, and put their reports together."""

import re
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from capsule_core.plugin import redact
from capsule_plugins.research.errors import ResearchError
from capsule_plugins.research.executors import worker
from capsule_plugins.research.executors.staging import StagedJob
from capsule_plugins.research.plan.checks import RESULTS, Outputs, load_results
from capsule_plugins.research.plan.prereg import Prereg
from capsule_plugins.research.plan.sweep import Cell
from capsule_plugins.research.record import files
from capsule_plugins.research.record.entries import RULES, Ended, ImportedFile
from capsule_plugins.research.runs.jobs import Report

OTHER_FOLDERS = ("files", "control-files")
_LISTED_FILES = 200
_NUMBER = re.compile(rb"(?<![\w./-])-?\d+(\.\d+)?([eE][-+]?\d+)?(?![\w/:]|\.\w)")


def check_seals(jobs: Sequence[StagedJob], reports: Sequence[Report], described: str, code: files.Hashes) -> None:
    """Fail the jobs if their settings, code or outputs were changed while they lay in a queue's folder."""
    if any("error" in report for report in reports):
        return
    as_described = files.digest([report.get("job") for report in reports]) == described
    for job, report in zip(jobs, reports, strict=True):
        if not as_described or report.get("code") != worker.hash_listing(code):
            report["error"] = "its settings or code were changed after it was submitted"
        elif report.get("outputs") != worker.hash_folder(job.folder / "out", ["results", "control"]):
            report["error"] = "its outputs were changed before they were collected"


def keep_outputs(jobs: Sequence[StagedJob], cells: Sequence[Cell], folder: Path) -> None:
    """Move the jobs' outputs into a run's *folder*, each cell's into a subfolder."""
    for number, job in enumerate(jobs):
        out, inner = job.folder / "out", cells[number].folder if cells else ""
        if not (out / "results" / files.LOG).exists() and (job.folder / "seen.log").exists():
            (out / "results").mkdir(parents=True, exist_ok=True)
            (job.folder / "seen.log").rename(out / "results" / files.LOG)
        for name in ("results", "control", *OTHER_FOLDERS):
            if (out / name).is_dir():
                shutil.copytree(out / name, folder / name / inner, copy_function=shutil.move, dirs_exist_ok=True)


def write_sweep_results(prereg: Prereg, folder: Path, seed: int) -> None:
    """Write the results.json that covers all cells. If a cell's is unusable, the checks say so."""
    for name in ("results", "control"):
        try:
            results = load_results(prereg, Outputs(folder=folder / name, seed=seed)).results
        except ResearchError:
            continue
        files.write_json(folder / name / RESULTS, results)


def ended_entry(run: str, folder: Path, reports: Sequence[Report], cells: Sequence[Cell], root: Path | None) -> Ended:
    """Describe a run whose outputs are in *folder*. *root* is the workspace."""
    sizes = {
        f"{top}/{name}": (folder / top / name).stat().st_size
        for top in OTHER_FOLDERS
        for name in files.walk(folder / top)
    }
    outputs = files.hash_outputs(folder / "results")
    logs = [folder / "results" / name for name in outputs if name.rpartition("/")[2] == files.LOG]
    imported = {path: found for report in reports for path, found in report.get("imported", {}).items()}
    return Ended(
        run=run,
        rules=RULES,
        error=_error(reports, cells),
        ran=any(report["ran"] for report in reports),
        exit_code=next((report.get("exit_code") for report in reports if report.get("exit_code") != 0), 0),
        outputs=outputs,
        control_outputs=files.hash_outputs(folder / "control"),
        other_files={name: sizes[name] for name in sorted(sizes, key=lambda name: -sizes[name])[:_LISTED_FILES]},
        other_file_count=len(sizes),
        printed_numbers=any(map(_prints_numbers, logs)),
        scripts=_script_answers([report.get("scripts", {}) for report in reports]),
        control_scripts=_script_answers([report.get("control_scripts", {}) for report in reports]),
        documents_read=_documents_read(reports),
        environment=_joined(reports, "environment", "; "),
        packages=_packages(reports),
        packages_imported=tuple(sorted({name for report in reports for name in report.get("packages_imported", ())})),
        versions=redact(_joined(reports, "versions", "\n"))[:50_000],
        imported=tuple(
            ImportedFile(path=_portable(Path(path), root), **found)
            for path, found in sorted(imported.items())
            if re.fullmatch(r"[\w-]+(\.[\w-]+)*", found["module"])
        ),
        host=_joined(reports, "host", ", "),
        starts=tuple(start for report in reports for start in report.get("starts", ())),
    )


def _error(reports: Sequence[Report], cells: Sequence[Cell]) -> str | None:
    failed = [number for number, report in enumerate(reports) if "error" in report]
    if not failed:
        return None
    first = next((number for number in failed if reports[number]["ran"]), failed[0])
    where = f"{len(failed)} of {len(cells)} cells failed; {cells[first].title}: " if cells else ""
    return where + redact(reports[first]["error"])


def _prints_numbers(log: Path) -> bool:
    """Whether the log shows a number, which may be a result, before any traceback."""
    with log.open("rb") as file:
        printed = re.split(rb"(?m)^Traceback |^  File \"", file.read(2**20))[0]
    return bool(_NUMBER.search(printed))


def _script_answers(by_cell: Sequence[dict[str, Any]]) -> dict[str, bool | str]:
    """A script check holds if it holds in every cell."""
    answers: dict[str, bool | str] = {}
    for check in by_cell[0]:
        given = [cell.get(check, "the script gave no answer") for cell in by_cell]
        answers[check] = next((str(each) for each in given if not isinstance(each, bool)), all(given))
    return answers


def _documents_read(reports: Sequence[Report]) -> tuple[str, ...] | None:
    if not all("documents_read" in report for report in reports):
        return None
    return tuple(sorted({name for report in reports for name in report["documents_read"]}))


def _joined(reports: Sequence[Report], key: str, separator: str) -> str:
    return separator.join(dict.fromkeys(report[key] for report in reports if report.get(key)))


def _packages(reports: Sequence[Report]) -> dict[str, str]:
    """Give each package's version, or its versions if the cells' machines differ."""
    versions: dict[str, set[str]] = {}
    for report in reports:
        for name, version in report.get("packages", {}).items():
            versions.setdefault(name, set()).add(version)
    return {name: ", ".join(sorted(versions[name])) for name in sorted(versions)}


def _portable(path: Path, root: Path | None) -> str:
    """Write a path from the workspace, or else from the home folder, which keeps the user's name out of it."""
    for base, prefix in ((root, ""), (Path.home(), "~/")):
        if base and path.resolve().is_relative_to(base.resolve()):
            return prefix + path.resolve().relative_to(base.resolve()).as_posix()
    return path.as_posix()
