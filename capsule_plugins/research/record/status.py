"""Derive a capsule's status from its hashes. The one in its manifest is never believed."""

import os
from typing import Any

import attrs

from capsule_plugins.kit.formatting import counted
from capsule_plugins.research.errors import ResearchError
from capsule_plugins.research.plan.coverage import certainly_unchecked
from capsule_plugins.research.record import caveats, files, inputs, integrity, staleness
from capsule_plugins.research.record.capsule import Capsule
from capsule_plugins.research.record.entries import RULES, Phase, Renumbered
from capsule_plugins.research.record.evaluation import evaluate_attempt

_VERDICTS = ("verified", "refuted", "failed")


@attrs.frozen(kw_only=True)
class Status:
    """Where a capsule stands, and why."""

    stage: str
    """One of the eight stages, by the ledger alone."""
    problems: tuple[str, ...] = ()
    code_changes: str = ""
    unconfirmed: str = ""
    """Why nothing on the record confirms the verdict, if that is so."""
    unearned: str = ""
    """Why a verdict under older rules has become `failed`, if it has."""
    qualifications: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        """The status in one word. A change can take `verified` away, but it never undoes a refutation."""
        if self.problems:
            return "tampered"
        if self.stage == "verified" and (self.code_changes or self.unconfirmed):
            return "stale" if self.code_changes else "unconfirmed"
        return self.stage

    @property
    def label(self) -> str:
        """The status as a listing shows it."""
        if self.problems:
            return f"tampered (stale: was {self.stage})" if self.stage in _VERDICTS else "tampered"
        if self.name != self.stage:
            return f"{self.name} (was {self.stage})"
        if self.code_changes or self.unconfirmed:
            return f"{self.stage} ({'stale' if self.code_changes else 'unconfirmed'})"
        return "verified (qualified)" if self.stage == "verified" and self.qualifications else self.stage

    def remarks(self) -> list[str]:
        """List the sentences that go with the label."""
        lines = [f"Tampered: {problem}." for problem in self.problems]
        if self.code_changes:
            lines.append(f"Stale: the code is not that of the deciding run: {self.code_changes}.")
        if self.unconfirmed:
            lines.append(f"Unconfirmed: {self.unconfirmed}.")
        if self.unearned:
            lines.append(f"Unearned: {self.unearned}.")
        lines += [f"Qualified: {each}." for each in self.qualifications]
        return lines + [f"Note: {note}." for note in self.notes]


def status_of(capsule: Capsule) -> Status:
    """Compare the capsule's files with its ledger, and say where it stands."""
    history = capsule.history
    # Straight after a checkout, the ledger has not been told of the other branch yet.
    if not capsule.chain.contains(capsule.mirror) and (news := capsule.news_from_branches()):
        history = history.with_entry(news)
    problems = (
        *integrity.record_problems(capsule),
        *integrity.plan_problems(capsule),
        *integrity.output_problems(capsule),
    )
    current, unconfirmed, unearned = stage(capsule), "", ""
    if history.plan and history.plan.adopted and history.opened.verdict and not history.confirming:
        current, unconfirmed = history.opened.verdict, "no recorded run stands behind this verdict. Run it again"
    elif not problems and (unearned := _why_unearned(capsule)):
        current = "failed"
    elif current == "verified" and not problems:
        unconfirmed = _why_unconfirmed(capsule)
    drift = staleness.drift(capsule)
    return Status(
        stage=current,
        problems=problems,
        code_changes=drift.changes,
        unconfirmed=unconfirmed,
        unearned=unearned,
        qualifications=tuple(caveats.qualifications(capsule, history)),
        notes=(*caveats.notes(history), *caveats.notes_on_files(capsule, drift.absent)),
    )


def _why_unearned(capsule: Capsule) -> str:
    """Evaluate again a run that older rules judged. They let a sample size refute, or satisfy a control."""
    deciding = capsule.history.deciding
    if not (deciding and deciding.end and capsule.history.verdict):
        return ""
    if deciding.end.rules == RULES or deciding.outcome == "failed":
        return ""
    if deciding.name in integrity.lost_runs(capsule) or any(integrity.archive_problems(capsule, deciding)):
        return ""
    try:
        faults = evaluate_attempt(capsule, capsule.frozen_prereg(), deciding).faults
    except ResearchError:
        return ""
    if not faults:
        return ""
    return f"it was {deciding.outcome} only because a sample-size check counted as a prediction: {faults[0]}"


def _why_unconfirmed(capsule: Capsule) -> str:
    """Find predictions with no check, which `freeze` once let pass."""
    try:
        prereg = capsule.prereg()
    except ResearchError:
        return ""
    if not (prereg and (unchecked := certainly_unchecked(prereg))):
        return ""
    return (
        f"the checks passed, but none covers {unchecked} of the {counted(len(prereg.predictions), 'prediction')}. "
        "Give each a check in a new capsule"
    )


def stage(capsule: Capsule) -> str:
    """Give the stage that the ledger has reached."""
    history = capsule.history
    if not history.plan:
        return "designed" if (capsule.path / files.PREREG).exists() else "draft"
    if history.verdict and history.deciding and history.deciding.end:
        # A verdict can take from what the run earned, and never add to it.
        earned = history.deciding.end.outcome or "failed"
        return earned if history.verdict.status == "verified" else history.verdict.status
    if history.deciding:
        return "run"
    if any(attempt.end for attempt in history.confirming) and not any(each.waiting for each in history.confirming):
        return "failed"
    if not capsule.has_code:
        return "frozen"
    by_agent = any(phase.phase == "implement" and not phase.error for phase in history.under_plan(Phase))
    unchanged = history.plan.code and history.plan.code == files.digest(inputs.hash_code(capsule))
    return "frozen" if unchanged and not by_agent else "implemented"


def watched_files(capsule: Capsule) -> list[str]:
    """List the files that the status rests on, and the folders in which one could appear."""
    history, path = capsule.history, capsule.path
    names = {files.MANIFEST, files.LEDGER, files.VERIFICATION, "results"}
    names |= {*(history.plan.hashes if history.plan else ())}
    names |= {f"{files.HISTORY}/{each.archive}/{name}" for each in history.revisions for name in each.texts}
    if (deciding := history.deciding) and deciding.end:
        names |= {*deciding.start.code, *(f"results/{name}" for name in deciding.end.outputs)}
        names |= {os.path.relpath(each, path) for each in staleness.watched_paths(capsule, deciding)}
    elif history.plan and history.plan.code:
        code = inputs.split_folder(capsule)[0]
        names |= {*code, *(name.rpartition("/")[0] for name in code)}
    return ["", *sorted(names)]


def summary(capsule: Capsule, status: Status) -> dict[str, Any]:
    """Give the facts that a listing shows."""
    history = capsule.history
    return {
        "id": capsule.id,
        "name": capsule.path.name,
        "title": capsule.title,
        "question": capsule.manifest["question"],
        "status": status.name,
        "label": status.label,
        "folder": capsule.folder,
        "tags": capsule.manifest["tags"],
        "frozen": history.plan is not None,
        "revisions": len(history.revisions),
        "updated_at": str(capsule.manifest.get("updated_at", "")),
        "decided": history.deciding is not None,
        "unended": sum(attempt.end is None for attempt in history.attempts),
        "former_ids": [each.old for each in history.all(Renumbered)],
        "submitted": len(history.waiting),
    }
