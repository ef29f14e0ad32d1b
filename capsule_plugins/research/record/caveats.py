"""What a reader should know beside a verdict: qualifications, which take from it, and notes, which do not."""

from collections.abc import Iterator

from capsule_plugins._support.wording import counted
from capsule_plugins.research.record.capsule import Capsule
from capsule_plugins.research.record.entries import Frozen, Phase, Restored, Verdict
from capsule_plugins.research.record.files import QUESTION, digest
from capsule_plugins.research.record.history import Attempt, History


def qualifications(capsule: Capsule, history: History) -> Iterator[str]:
    """Every way in which this was more than one try, on an unseen seed, at a plan fixed in advance."""
    opened, plan, deciding = history.opened, history.plan, history.deciding
    if opened.id != capsule.id:
        yield f"this is a copy of capsule {opened.id}, with its ledger"
    if plan:
        yield from _about_the_plan(capsule, plan)
    if late := sum(revision.results_existed for revision in history.revisions):
        yield f"the plan was revised after results existed ({counted(late, 'time')})"
    elif plan and (plan.results_existed or len(history.confirming) < sum(each.counts for each in history.attempts)):
        yield "results existed before the plan was frozen"
    if deciding and (opened.results_existed or opened.verdict):
        earlier = f", with the verdict {opened.verdict}" if opened.verdict else ""
        yield f"results existed before the ledger began{earlier}"
    for phase in history.all(Phase):
        if phase.tampered:
            yield f"the agent tampered during {phase.phase}: {'; '.join(phase.tampered)}"
    for restored in history.all(Restored):
        if restored.reason:
            yield f"part of the record was lost ({'; '.join(restored.problems)}): {restored.reason}"
    if deciding:
        yield from _about_runs(history, deciding)
    opinion = history.judgement.supports_hypothesis if history.judgement else None
    if opinion is False:
        yield "the judge found that the evidence does not support the hypothesis"
    elif opinion is None and any(verdict.strict for verdict in history.verdicts):
        yield "a strict verify got no verdict from the judge"


def _about_the_plan(capsule: Capsule, plan: Frozen) -> Iterator[str]:
    if plan.seems_irrefutable:
        yield "the predictions may be impossible to refute: every value that was tried passes their checks"
    # A listing shows the verdict beside the title, so a new title would lend it to another claim.
    for key, frozen in (("title", plan.title), ("question", plan.question)):
        if frozen not in (None, capsule.manifest[key]):
            yield f'the {key} in capsule.toml was changed after the freeze, from "{frozen:.300}"'
    if QUESTION not in plan.hashes and (capsule.path / QUESTION).exists():
        yield f"{QUESTION} was written after the freeze"


def _about_runs(history: History, deciding: Attempt) -> Iterator[str]:
    if place := history.confirming.index(deciding):
        yield f"{counted(place, 'earlier confirming run')} did not finish"
    earlier, unused = history.attempts[: history.attempts.index(deciding)], history.unused_seeds
    if dropped := {each.start.seed for each in earlier if each.start in unused}:
        yield f"{counted(len(dropped), 'seed')} had been drawn for other code, whose run never started"
    if others := [each for each in history.confirming[place + 1 :] if each.end and each.outcome != deciding.outcome]:
        yield f"{counted(len(others), 'later run')} ended otherwise ({others[-1].result}); the first decides"
    if twins := list(dict.fromkeys(twin for each in history.all(Verdict) for twin in each.lost_elsewhere)):
        yield f"the same claim did not hold in {counted(len(twins), 'other capsule')}: {', '.join(twins[:5])}"
    if not deciding.start.reads_seed:
        yield "the code ignores the seed: it never reads CAPSULE_SEED"
    elif twin := _same_on_another_seed(history, deciding):
        yield (
            f"the code ignores the seed: run {twin.name} had another and gave the same results. "
            "If that was chance, a pilot that differs clears this"
        )


def _on_other_seeds(history: History, deciding: Attempt) -> list[Attempt]:
    return [each for each in history.attempts if each.finished and each.start.seed != deciding.start.seed]


def _same_on_another_seed(history: History, deciding: Attempt) -> Attempt | None:
    """Results with few possible values agree by chance, so one sound run of this code that differs clears it."""
    others = [each for each in _on_other_seeds(history, deciding) if each.outcome != "failed"]
    values = deciding.end and deciding.end.values
    same = [each for each in others if values and each.end and each.end.values == values]
    cleared = any(each.start.code == deciding.start.code and each not in same for each in others)
    return same[-1] if same and not cleared else None


def notes(history: History) -> Iterator[str]:
    if history.plan and history.plan.adopted:
        yield "the freeze is older than the ledger, so only .prereg.lock vouches for its date"
    if history.plan and history.plan.code:
        yield "code existed before the plan was frozen"
    if pilots := [attempt for attempt in history.attempts if attempt.start.pilot]:
        versions = len({digest(attempt.start.code) for attempt in pilots})
        yield f"{counted(len(pilots), 'pilot run')}, on {counted(versions, 'version')} of the code"
    if implementers := [phase for phase in history.all(Phase) if phase.phase == "implement"]:
        shown = "was not given" if all(phase.blind for phase in implementers) else "could read"
        commands = counted(sum(phase.commands for phase in implementers), "shell command")
        yield f"the implementing agent {shown} the predictions, and ran {commands}"
    if repairs := [restored for restored in history.all(Restored) if not restored.reason]:
        yield f"changed files were restored {counted(len(repairs), 'time')}"
    if history.deciding:
        yield from _notes_on_runs(history, history.deciding)


def _notes_on_runs(history: History, deciding: Attempt) -> Iterator[str]:
    if deciding.start.unrecorded_results and not history.opened.results_existed:
        yield "results/ already held outputs from outside Capsule; they were set aside"
    if later := len(history.confirming) - history.confirming.index(deciding) - 1:
        yield f"{counted(later, 'later confirming run')}; only the first decides"
    repeats = [each for each in _on_other_seeds(history, deciding) if each.start.code == deciding.start.code]
    if deciding.start.reads_seed and not repeats:
        yield "this code ran on one seed only; a pilot run would show whether the seed matters"
    pilots = [each for each in repeats if each.start.pilot and each.start.plan == deciding.start.plan]
    if contrary := sum(each.outcome != deciding.outcome for each in pilots):
        yield f"{contrary:,} of {counted(len(pilots), 'pilot')} of this very code ended otherwise"
