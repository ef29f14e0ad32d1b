"""Hold the files of a capsule against its ledger. Each function lists what does not match."""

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

_ATTEMPT_FOLDER = re.compile(r"\d{8}T\d{6}-(run|pilot)(-\d+)?")


def require_intact(capsule: Capsule, *, plan: bool = True) -> None:
    """The check before every step."""
    if problems := [*record_problems(capsule), *(plan_problems(capsule) if plan else ())]:
        raise TamperedError(explain(capsule, problems))


def explain(capsule: Capsule, problems: list[str]) -> str:
    text, restore = "; ".join(problems), f"`capsule restore {capsule.id}`"
    if "pre-registration" in text and "CRLF" not in text:
        return (
            f"{text}. Restore it from git, or create a new capsule for the revised prediction. "
            f"{restore} puts the frozen files back."
        )
    return f"{text}. {restore} puts back what the ledger recorded."


def record_problems(capsule: Capsule) -> Iterator[str]:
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
    elif not ledger.continues(mirror):
        how = "was cut short or rolled back" if mirror.continues(ledger) else "was rewritten"
        yield f"{LEDGER} {how}: it differs from the copy kept outside the capsule"
    if unknown := unrecorded_runs(capsule):
        yield f"{LEDGER} does not mention runs/{unknown[0]}"


def unrecorded_runs(capsule: Capsule) -> list[str]:
    known = {attempt.name for attempt in capsule.history.attempts} | lost_runs(capsule)
    return sorted(name for name in capsule.run_folders if _ATTEMPT_FOLDER.fullmatch(name) and name not in known)


def lost_runs(capsule: Capsule) -> set[str]:
    return {name for restored in capsule.history.all(Restored) for name in restored.lost_runs}


def _lock_names_a_ledger(capsule: Capsule) -> bool:
    with contextlib.suppress(ResearchError):
        return "ledger" in Toml.read(capsule.path / LOCK).data
    return False


def plan_problems(capsule: Capsule) -> Iterator[str]:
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
    deciding, verdict = capsule.history.deciding, capsule.history.verdict
    end = deciding.end if deciding and deciding.name not in lost_runs(capsule) else None
    if end and (changes := _output_changes(capsule, "results", end.outputs)):
        yield f"results/ is not what run {end.run} produced: {changes}"
    if verdict and (capsule.path / VERIFICATION).exists():
        with contextlib.suppress(ResearchError, ValueError):
            if read_json(capsule.path / VERIFICATION) == json.loads(verdict.verification):
                return
        yield f"{VERIFICATION} was edited"


def code_changes(capsule: Capsule) -> str:
    """Say how the code differs from that of the deciding run. This is no offence, but it ends a verdict."""
    if not (deciding := capsule.history.deciding):
        return ""
    withheld = {name: found for name, found in deciding.start.code.items() if name in capsule.withheld}
    return files.differences(capsule.path, deciding.start.code, withheld | files.hash_code(capsule.path))


def _output_changes(capsule: Capsule, folder: str, expected: files.Hashes) -> str:
    withheld = {name: found for name, found in expected.items() if f"{folder}/{name}" in capsule.withheld}
    return files.differences(capsule.path / folder, expected, withheld | files.hash_outputs(capsule.path / folder))


def archive_problems(capsule: Capsule, attempt: Attempt) -> Iterator[str]:
    """Check the outputs that are kept in an attempt's own folder."""
    if attempt.end and attempt.name not in lost_runs(capsule):
        for name, expected in (("results", attempt.end.outputs), ("control", attempt.end.control_outputs)):
            if changes := _output_changes(capsule, f"runs/{attempt.name}/{name}", expected):
                yield f"runs/{attempt.name}/{name} was altered: {changes}"
