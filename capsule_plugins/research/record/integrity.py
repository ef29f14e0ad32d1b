"""Compare the files of a capsule with its ledger, and list what does not match."""

import contextlib
import json
import re
from collections.abc import Iterator

from capsule_plugins.research.documents import Toml, read_json
from capsule_plugins.research.errors import ResearchError, TamperedError
from capsule_plugins.research.record import files
from capsule_plugins.research.record.capsule import Capsule
from capsule_plugins.research.record.entries import Restored
from capsule_plugins.research.record.files import HISTORY, LEDGER, LOCK, PREREG, VERIFICATION
from capsule_plugins.research.record.history import Attempt
from capsule_plugins.research.record.ignored import ignored_now, is_record

_ATTEMPT_FOLDER = re.compile(r"\d{8}T\d+-(run|pilot)(-\d+)?")


def require_intact(capsule: Capsule, *, plan: bool = True) -> None:
    """Raise `TamperedError` if the ledger, an archive or the frozen plan was changed. Every step starts with this."""
    if problems := [*record_problems(capsule), *(plan_problems(capsule) if plan else ())]:
        raise TamperedError(explain(capsule, problems))


def explain(capsule: Capsule, problems: list[str]) -> str:
    """Join *problems* into a message that ends with the way out."""
    text, restore = "; ".join(problems), f"`capsule restore {capsule.id}`"
    if "pre-registration" in text and "CRLF" not in text:
        return (
            f"{text}. Restore it from git, or create a new capsule for the revised prediction. "
            f"{restore} puts the frozen files back."
        )
    return f"{text}. {restore} puts back what the ledger recorded."


def record_problems(capsule: Capsule) -> Iterator[str]:
    """List the changes to the ledger and to the archives of superseded plans."""
    yield from ledger_problems(capsule)
    for revision in capsule.history.revisions:
        folder = capsule.path / HISTORY / revision.archive
        expected = {name: files.sha256(text) for name, text in revision.texts.items()}
        if changes := files.differences(folder, expected, files.hash_files(folder, expected)):
            yield f"the archive {HISTORY}/{revision.archive} was altered: {changes}"


def ledger_problems(capsule: Capsule) -> Iterator[str]:
    ledger, mirror = capsule.ledger, capsule.mirror
    if ledger.damage:
        yield ledger.damage
    elif not ledger.entries and (mirror.entries or _lock_names_a_ledger(capsule)):
        yield f"{LEDGER} was deleted"
    elif capsule.rolled_back:
        how = "was cut short or rolled back" if mirror.contains(ledger) else "was rewritten"
        yield f"{LEDGER} {how}: it differs from the copy kept outside the capsule"
    if unknown := unrecorded_runs(capsule):
        yield f"{LEDGER} does not mention runs/{unknown[0]}"


def unrecorded_runs(capsule: Capsule) -> list[str]:
    """List the runs that have a folder and no entry.

    The folder of another branch's run is none: a checkout leaves its ignored files behind, and git may leave it all.
    """
    known = {attempt.name for attempt in capsule.history.attempts} | lost_runs(capsule)
    unknown = [name for name in capsule.run_folders if _ATTEMPT_FOLDER.fullmatch(name) and name not in known]
    marks = ("meta.json", "results/results.json")
    unknown = [name for name in unknown if any((capsule.run_folder(name) / mark).exists() for mark in marks)]
    if unknown:
        news = capsule.news_from_branches()
        elsewhere = {run.run for run in (*capsule.history.other_runs, *(news.runs if news else ()))}
        unknown = [name for name in unknown if name not in elsewhere]
    return sorted(unknown)


def lost_runs(capsule: Capsule) -> set[str]:
    """Give the runs that `restore` gave up on."""
    return {name for restored in capsule.history.all(Restored) for name in restored.lost_runs}


def _lock_names_a_ledger(capsule: Capsule) -> bool:
    with contextlib.suppress(ResearchError):
        return "ledger" in Toml.read(capsule.path / LOCK).data
    return False


def plan_problems(capsule: Capsule) -> Iterator[str]:
    """List the changes to the frozen files."""
    if not (plan := capsule.history.plan):
        if (capsule.path / LOCK).exists():
            yield f"{LOCK} of capsule {capsule.id} was not written by `capsule freeze`"
        return
    for name, expected in plan.hashes.items():
        if (found := files.hash_file(capsule.path / name)) == expected:
            continue
        what = f"{'pre-registration' if name == PREREG else name} of capsule {capsule.id}"
        if found is None:
            yield f"{what} was deleted after freezing"
        elif files.only_line_ends_differ(capsule.path / name, expected):
            yield (
                f"{what} differs from the frozen one only in its line ends (CRLF against LF), as git's "
                "core.autocrlf makes them; `* -text` in .gitattributes prevents that"
            )
        else:
            yield f"{what} changed after freezing (expected {expected[:12]}, found {found[:12]})"


def output_problems(capsule: Capsule) -> Iterator[str]:
    """List the changes to results/ and verification.json. A file that was added, such as a figure, is none."""
    deciding, verdict = capsule.history.deciding, capsule.history.verdict
    if deciding and deciding.end and deciding.name not in lost_runs(capsule):
        expected = expected_outputs(capsule, deciding, "results")
        folder = capsule.path / "results"
        if changes := files.differences(folder, expected, files.hash_files(folder, expected)):
            yield f"results/ is not what run {deciding.name} produced: {changes}"
    if verdict and (capsule.path / VERIFICATION).exists():
        with contextlib.suppress(ResearchError, ValueError):
            if read_json(capsule.path / VERIFICATION) == json.loads(verdict.verification):
                return
        yield f"{VERIFICATION} was edited"


def archive_problems(capsule: Capsule, attempt: Attempt) -> Iterator[str]:
    """List the changes to the outputs that are kept in an attempt's own folder."""
    if attempt.name in lost_runs(capsule):
        return
    for folder in (f"runs/{attempt.name}/results", f"runs/{attempt.name}/control") if attempt.end else ():
        expected, path = expected_outputs(capsule, attempt, folder), capsule.path / folder
        if changes := files.differences(path, expected, files.hash_outputs(path)):
            yield f"{folder} was altered: {changes}"


def expected_outputs(capsule: Capsule, attempt: Attempt, folder: str) -> files.Hashes:
    """Give the outputs that must be in *folder*: all that are recorded, but for private ones that never came here."""
    assert attempt.end
    recorded = attempt.end.control_outputs if folder.endswith("/control") else attempt.end.outputs
    absent = absent_outputs(capsule, attempt, folder)
    return {name: found for name, found in recorded.items() if name not in absent}


def absent_outputs(capsule: Capsule, attempt: Attempt, folder: str) -> set[str]:
    """Give the outputs that *folder* lacks because git ignores them, or a bundle left them out."""
    assert attempt.end
    recorded = attempt.end.control_outputs if folder.endswith("/control") else attempt.end.outputs
    missing = {name for name in recorded if not (capsule.path / folder / name).exists()}
    absent = {name for name in missing if f"{folder}/{name}" in capsule.withheld or name in attempt.end.ignored}
    unexplained = [f"results/{name}" for name in missing - absent if not is_record(f"results/{name}")]
    return absent | {name.removeprefix("results/") for name in ignored_now(capsule, unexplained)}
