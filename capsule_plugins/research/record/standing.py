"""Where a capsule stands now. It is derived from the hashes on every read, and never taken from the manifest."""

from typing import Any

import attrs

from capsule_plugins.research.record import caveats, files, integrity
from capsule_plugins.research.record.capsule import Capsule
from capsule_plugins.research.record.entries import Phase


@attrs.frozen(kw_only=True)
class Standing:
    stage: str
    """One of the eight statuses, by the ledger alone."""
    problems: tuple[str, ...] = ()
    code_changes: str = ""
    unconfirmed: bool = False
    """The verdict is older than the ledger, so no recorded run stands behind it."""
    qualifications: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def status(self) -> str:
        """A change can take `verified` away, but it never undoes a refutation."""
        if self.problems:
            return "tampered"
        if self.stage == "verified" and (self.code_changes or self.unconfirmed):
            return "stale" if self.code_changes else "unconfirmed"
        return self.stage

    @property
    def label(self) -> str:
        if self.problems:
            decided = self.stage in ("verified", "refuted", "failed")
            return f"tampered (stale: was {self.stage})" if decided else "tampered"
        if self.status != self.stage:
            return f"{self.status} (was {self.stage})"
        if self.code_changes or self.unconfirmed:
            return f"{self.stage} ({'stale' if self.code_changes else 'unconfirmed'})"
        return "verified (qualified)" if self.stage == "verified" and self.qualifications else self.stage

    def remarks(self) -> list[str]:
        lines = [f"Tampered: {problem}." for problem in self.problems]
        if self.code_changes:
            lines.append(f"Stale: the code is not that of the deciding run: {self.code_changes}.")
        if self.unconfirmed:
            lines.append("Unconfirmed: no recorded run stands behind this verdict. Run the capsule again.")
        lines += [f"Qualified: {each}." for each in self.qualifications]
        return lines + [f"Note: {note}." for note in self.notes]


def standing(capsule: Capsule) -> Standing:
    history = capsule.history
    problems = (*integrity.record_problems(capsule), *integrity.plan_problems(capsule))
    inherited = history.opened.verdict if _only_inherited(capsule) else None
    return Standing(
        stage=inherited or stage(capsule),
        problems=(*problems, *integrity.output_problems(capsule)),
        code_changes=integrity.code_changes(capsule),
        unconfirmed=bool(inherited),
        qualifications=tuple(caveats.qualifications(capsule, history)),
        notes=tuple(caveats.notes(history)),
    )


def _only_inherited(capsule: Capsule) -> bool:
    history = capsule.history
    return bool(history.plan and history.plan.adopted and not history.confirming)


def stage(capsule: Capsule) -> str:
    history = capsule.history
    if not history.plan:
        return "designed" if (capsule.path / files.PREREG).exists() else "draft"
    if history.verdict and history.deciding and history.deciding.end:
        # A verdict can take from what the run earned, and never add to it.
        earned = history.deciding.end.outcome or "failed"
        return earned if history.verdict.status == "verified" else history.verdict.status
    if history.deciding:
        return "run"
    if any(attempt.end for attempt in history.confirming):
        return "failed"
    if not (capsule.path / "run.py").exists():
        return "frozen"
    by_agent = any(phase.phase == "implement" and not phase.error for phase in history.under_plan(Phase))
    unchanged = history.plan.code and history.plan.code == files.digest(files.hash_code(capsule.path))
    return "frozen" if unchanged and not by_agent else "implemented"


def basis(capsule: Capsule) -> list[str]:
    """The files that its standing rests on, and their folders, which change when a file comes or goes."""
    history, path = capsule.history, capsule.path
    names = {files.MANIFEST, files.LEDGER, files.VERIFICATION, "results"}
    names |= {*(history.plan.hashes if history.plan else ())}
    names |= {f"{files.HISTORY}/{each.archive}/{name}" for each in history.revisions for name in each.texts}
    names |= {*files.walk(path, code=True, links=True, folders_too=True)}
    names |= {f"results/{name}" for name in files.walk(path / "results", links=True, folders_too=True)}
    return ["", *sorted(names)]


def summary(capsule: Capsule, found: Standing) -> dict[str, Any]:
    """The facts that a listing gives."""
    history = capsule.history
    return {
        "id": capsule.id,
        "name": capsule.path.name,
        "title": capsule.title,
        "question": capsule.manifest["question"],
        "status": found.status,
        "label": found.label,
        "folder": capsule.folder,
        "tags": capsule.manifest["tags"],
        "frozen": history.plan is not None,
        "revisions": len(history.revisions),
        "updated_at": str(capsule.manifest.get("updated_at", "")),
        "decided": history.deciding is not None,
        "failed_claims": history.failed_claims,
    }
