"""The way out of `tampered`: put back what the ledger recorded, and keep what was found instead."""

from pathlib import PurePosixPath

from capsule_core import Result
from capsule_plugins.research.errors import ResearchError
from capsule_plugins.research.record import files, integrity, staleness
from capsule_plugins.research.record.capsule import Capsule
from capsule_plugins.research.record.entries import Restored
from capsule_plugins.research.record.files import HISTORY, LEDGER, LOCK, PREREG, VERIFICATION
from capsule_plugins.research.record.git_rules import protect_copies
from capsule_plugins.research.record.history import Attempt
from capsule_plugins.research.record.status import status_of


def restore(capsule: Capsule, *, code: bool, reason: str | None) -> Result:
    """Put back the recorded files, and with *code* those of the deciding run too."""
    deciding = capsule.history.deciding
    archives = [each for attempt in capsule.history.attempts for each in integrity.archive_problems(capsule, attempt)]
    problems = [*status_of(capsule).problems, *archives]
    if code and (changes := staleness.drift(capsule).changes):
        problems.append(f"the code was not that of the deciding run: {changes}")
    if not problems:
        return Result(f"{capsule.id} matches its ledger, so there is nothing to restore.")
    repairs = _Repairs(capsule, code=code)
    contents, lost_runs = repairs.contents, repairs.lost_runs
    lost = [f"runs/{name}" for name in lost_runs]
    if _entries_lost(capsule):
        lost.insert(0, f"entries of {LEDGER}")
    if lost and not (reason or "").strip():
        raise ResearchError(
            f"Capsule has no sound copy of {', '.join(lost[:5])}. Nothing was changed. Restore that from git, or "
            f"go on without it: `capsule restore {capsule.id} --reason TEXT` qualifies every later verdict."
        )
    changed = [name for name, data in contents.items() if files.hash_file(capsule.path / name) != files.sha256(data)]
    ledger = [LEDGER] if any(integrity.ledger_problems(capsule)) else []
    if not (changed or ledger or lost or repairs.extra):
        raise ResearchError(f"{'; '.join(problems)}. Capsule changes no input and no file outside the capsule.")
    kept = files.set_aside(capsule.path, [*changed, *repairs.extra, *ledger])
    for name in changed:
        files.write_file(capsule.path / name, contents[name])
    capsule.record(Restored(problems=tuple(problems), reason=reason if lost else None, lost_runs=tuple(lost_runs)))
    protect_copies(capsule)
    found = status_of(Capsule(capsule.path, capsule.workspace))
    lines = [f"Restored {capsule.id}, which is now {found.label}.", *(f"Was: {each}." for each in problems)]
    lines += [f"What stood in their place is in {kept}."] if kept else []
    if deciding and deciding.name in lost_runs:
        lines.append("The deciding run's outputs are gone. To go on, unfreeze the plan and freeze it again.")
    return Result("\n".join([*lines, *found.remarks()]), data={"id": capsule.id, "label": found.label})


def _entries_lost(capsule: Capsule) -> bool:
    """Whether entries are beyond recall. The copy outside the capsule has all but those only the ledger had."""
    if not capsule.mirror.entries:
        return any(integrity.ledger_problems(capsule))
    return not capsule.chain.contains(capsule.ledger)


class _Repairs:
    """Works out what to put back, without changing anything."""

    def __init__(self, capsule: Capsule, *, code: bool) -> None:
        self._capsule, history = capsule, capsule.history
        texts = dict(history.plan.texts) if history.plan else {}
        for revision in history.revisions:
            texts |= {f"{HISTORY}/{revision.archive}/{name}": text for name, text in revision.texts.items()}
        if history.verdict:
            texts[VERIFICATION] = history.verdict.verification
        self.contents = {name: text.encode() for name, text in texts.items()}
        self.extra = [] if history.plan else [LOCK]
        self.lost_runs = integrity.unrecorded_runs(capsule)
        if history.plan and PREREG not in texts and not self._recall(PREREG, history.plan.hashes[PREREG]):
            raise ResearchError(f"The frozen {PREREG} is older than the ledger. Restore it from git.")
        for attempt in history.attempts:
            if attempt.name not in integrity.lost_runs(capsule) and not self._recall_outputs(attempt):
                self.lost_runs.append(attempt.name)
        if code and (deciding := history.deciding):
            expected = staleness.expected_code(capsule, deciding)[0]
            found = files.hash_files(capsule.path, expected)
            if not self._recall_folder(".", expected, found, f"runs/{deciding.code_folder}"):
                raise ResearchError(
                    "Capsule has no copy of a file that changed: it is large, linked in, or ignored by git. "
                    "Restore it yourself."
                )
        for name in (*self.contents, *self.extra):
            if files.is_linked(capsule.path, str(PurePosixPath(name).parent)):
                raise ResearchError(f"{name} lies in a linked folder, which Capsule leaves alone. Remove the link.")

    def _recall_outputs(self, attempt: Attempt) -> bool:
        if not attempt.end:
            return True
        capsule, kept = self._capsule, f"runs/{attempt.name}"
        copies = {f"{kept}/results": "results", f"{kept}/control": "results"}
        if attempt == capsule.history.deciding:
            copies["results"] = f"{kept}/results"
        recalled = []
        for folder, copy in copies.items():
            expected, path = integrity.expected_outputs(capsule, attempt, folder), capsule.path / folder
            # What the user has added to results/ stays.
            found = files.hash_files(path, expected) if folder == "results" else files.hash_outputs(path)
            recalled.append(self._recall_folder(folder, expected, found, copy))
        return all(recalled)

    def _recall_folder(self, folder: str, expected: files.Hashes, found: files.Hashes, copy: str) -> bool:
        self.extra += [f"{folder}/{name}" for name in found if name not in expected]
        changed = [name for name in expected if found.get(name) != expected[name]]
        recalled = [self._recall(f"{folder}/{name}", expected[name], f"{copy}/{name}") for name in changed]
        return all(recalled)

    def _recall(self, name: str, expected: str, *copies: str) -> bool:
        for copy in (self._capsule.path / each for each in (name, *copies)):
            if files.hash_file(copy) == expected or files.only_line_ends_differ(copy, expected):
                found = copy.read_bytes()
                plain = found.replace(b"\r\n", b"\n")
                forms = (found, plain, plain.replace(b"\n", b"\r\n"))
                self.contents[name] = next(form for form in forms if files.sha256(form) == expected)
                return True
        return False
