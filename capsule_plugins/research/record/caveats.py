"""List what a reader should know beside a verdict: qualifications, which take from it, and notes, which do not."""

from collections.abc import Iterator, Sequence

from capsule_plugins.kit.formatting import counted
from capsule_plugins.research.record import files, integrity
from capsule_plugins.research.record.capsule import Capsule
from capsule_plugins.research.record.entries import RULES, Branched, Frozen, Phase, Renumbered, Restored
from capsule_plugins.research.record.files import PREREG, QUESTION, digest
from capsule_plugins.research.record.history import Attempt, History, setup_digest
from capsule_plugins.research.record.seed_use import reads_seed


def some(names: Sequence[str], shown: int = 5) -> str:
    """Join the first few *names*, and count the rest."""
    rest = f" and {len(names) - shown:,} more" if len(names) > shown else ""
    return ", ".join(names[:shown]) + rest


def qualifications(capsule: Capsule, history: History) -> Iterator[str]:
    """List every way in which this was more than one try, on an unseen seed, at a plan fixed in advance."""
    opened, plan, deciding = history.opened, history.plan, history.deciding
    if capsule.is_copy():
        yield f"this is a copy of capsule {opened.id}, with its ledger"
    if plan:
        yield from _about_the_plan(capsule, plan)
    yield from _about_revisions(history)
    if deciding and (opened.results_existed or opened.verdict):
        earlier = f", with the verdict {opened.verdict}" if opened.verdict else ""
        yield f"results existed before the ledger began{earlier}"
    for phase in history.all(Phase):
        if phase.tampered:
            yield f"the agent tampered during {phase.phase}: {'; '.join(phase.tampered)}"
    for restored in history.all(Restored):
        if restored.reason:
            yield f"part of the record was lost ({'; '.join(restored.problems)}): {restored.reason}"
    for branched in history.all(Branched):
        yield from (f"on another git branch, {setback}" for setback in branched.setbacks)
    if plan and deciding:
        yield from _about_other_tries(history, deciding)
        yield from _about_tuning(history, deciding) if plan.deterministic else _about_the_seed(capsule, deciding)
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


def _about_revisions(history: History) -> Iterator[str]:
    plan, late = history.plan, [revision for revision in history.revisions if revision.results_existed]
    superseded = [each for each in history.attempts if each.counts and each not in history.confirming]
    if late and plan and all(revision.superseded_sha256 == plan.hashes[PREREG] for revision in late):
        yield f"the same plan was frozen again after results existed ({counted(len(late), 'time')})"
    elif late:
        yield f"the plan was revised after results existed ({counted(len(late), 'time')})"
    elif plan and (plan.results_existed or any(each.gave_results for each in superseded)):
        yield "results existed before the plan was frozen"
    elif plan and superseded:
        yield f"{counted(len(superseded), 'confirming run')} under an earlier freeze came to no result"


def _about_other_tries(history: History, deciding: Attempt) -> Iterator[str]:
    place = history.confirming.index(deciding)
    later = history.confirming[place + 1 :]
    # A merge can list a run after one that it came before.
    if unfinished := place + sum(not each.end and each.start.at < deciding.start.at for each in later):
        yield f"{counted(unfinished, 'earlier confirming run')} did not finish"
    earlier, unused = history.attempts[: history.attempts.index(deciding)], history.unused_seeds
    if dropped := {each.start.seed for each in earlier if each.start in unused}:
        yield f"{counted(len(dropped), 'seed')} had been drawn for other code, whose run never started"
    if others := [each for each in later if each.end and each.outcome != deciding.outcome]:
        yield f"{counted(len(others), 'later run')} ended otherwise ({others[-1].result}); the first decides"
    tries = [run for run in history.other_runs if run.counts and (run.at < deciding.start.at or not run.held)]
    if tries:
        yield f"{counted(len(tries), 'confirming run')} on another git branch, or undone by git ({tries[-1].result})"
    if verdict := history.verdict:
        if lost := verdict.lost_elsewhere:
            yield f"the same claim did not hold in {counted(len(lost), 'other capsule')}: {some(lost)}"
        if broken := verdict.unfinished_elsewhere:
            yield f"another try at this claim came to no result in {counted(len(broken), 'capsule')}: {some(broken)}"
    if late := [each.path for each in (deciding.end.imported if deciding.end else ()) if each.late]:
        yield f"code that it imported was changed after the seed was drawn: {some(late)}"


def _dropped_seed_unseen(capsule: Capsule, deciding: Attempt) -> bool:
    """Whether a run under older rules was credited with a line that reads the seed and drops it."""
    kept, code = capsule.run_folder(deciding.code_folder), deciding.start.code
    if not deciding.end or deciding.end.rules == RULES or not all((kept / name).is_file() for name in code):
        return False
    return not reads_seed(kept, code)


def _about_the_seed(capsule: Capsule, deciding: Attempt) -> Iterator[str]:
    history = capsule.history
    if not deciding.start.reads_seed or _dropped_seed_unseen(capsule, deciding):
        yield (
            "the code ignores the seed: it never reads CAPSULE_SEED, or drops it. "
            "A plan that has no randomness says so under [deterministic]"
        )
    elif deciding.end and deciding.end.same_replicates:
        yield "the code ignores the seed: all replicates gave the same results"
    elif twin := _same_on_another_seed(history, deciding):
        yield (
            f"the code ignores the seed: run {twin.name} had another and gave the same results. "
            "If that was chance, a pilot that differs clears this"
        )


def _about_tuning(history: History, deciding: Attempt) -> Iterator[str]:
    """No fresh seed guards a deterministic plan, so the first results that anyone saw must be those that decide."""
    values, setup = deciding.end and deciding.end.values, setup_digest(deciding.start)
    place = history.attempts.index(deciding)
    tuned, unsteady = [], []
    for at, each in enumerate(history.attempts):
        theirs = each.end and each.end.values
        if theirs == values or not each.gave_results:
            continue
        if setup_digest(each.start) != setup:
            tuned += [each.name] if at < place else []
        elif theirs and each.start.plan == deciding.start.plan:
            unsteady.append(each.name)
    tuned += [run.run for run in history.other_runs if run.gave_results and run.at < deciding.start.at]
    if tuned:
        yield f"the plan is deterministic, and other code or settings gave results before these: {some(tuned)}"
    if unsteady:
        yield f"the plan says that it is deterministic, but the same code gave other results in {some(unsteady)}"


def _on_other_seeds(history: History, deciding: Attempt) -> list[Attempt]:
    return [each for each in history.attempts if each.finished and each.start.seed != deciding.start.seed]


def _same_on_another_seed(history: History, deciding: Attempt) -> Attempt | None:
    """Find a run with another seed and the same results. That can be chance, so one that differs clears it."""
    others = [each for each in _on_other_seeds(history, deciding) if each.outcome != "failed"]
    values = deciding.end and deciding.end.values
    same = [each for each in others if values and each.end and each.end.values == values]
    cleared = any(setup_digest(each.start) == setup_digest(deciding.start) and each not in same for each in others)
    return same[-1] if same and not cleared else None


def notes(history: History) -> Iterator[str]:
    """List what is worth knowing and takes nothing from a verdict."""
    plan = history.plan
    for renumbered in history.all(Renumbered):
        if not renumbered.copied:
            yield f"it was capsule {renumbered.old} until {renumbered.at[:10]}"
    if plan and plan.adopted:
        yield "the freeze is older than the ledger, so only .prereg.lock vouches for its date"
    if plan and plan.code:
        yield "code existed before the plan was frozen"
    if pilots := [attempt for attempt in history.attempts if attempt.start.pilot]:
        versions = len({digest(attempt.start.code) for attempt in pilots})
        yield f"{counted(len(pilots), 'pilot run')}, on {counted(versions, 'version')} of the code"
    if history.other_runs:
        yield f"{counted(len(history.other_runs), 'run')} on other git branches"
    for attempt in history.waiting:
        yield f"run {attempt.name} was submitted to {attempt.start.executor}; `capsule collect {history.id}` fetches it"
    if implementers := [phase for phase in history.all(Phase) if phase.phase == "implement"]:
        shown = "was not given" if all(phase.blind for phase in implementers) else "could read"
        commands = counted(sum(phase.commands for phase in implementers), "shell command")
        yield f"the implementing agent {shown} the predictions, and ran {commands}"
    if repairs := [restored for restored in history.all(Restored) if not restored.reason]:
        yield f"changed files were restored {counted(len(repairs), 'time')}"
    if plan and history.deciding:
        yield from _notes_on_runs(history, plan, history.deciding)


def _notes_on_runs(history: History, plan: Frozen, deciding: Attempt) -> Iterator[str]:
    start, end = deciding
    if start.unrecorded_results and not history.opened.results_existed:
        yield "results/ already held outputs from outside Capsule; they were set aside"
    if later := len(history.confirming) - history.confirming.index(deciding) - 1:
        yield f"{counted(later, 'later confirming run')}; only the first decides"
    repeats = [each for each in _on_other_seeds(history, deciding) if each.start.code == start.code]
    if plan.deterministic:
        yield f"deterministic by plan ({plan.deterministic.rstrip('.'):.300}); {_guard(history, plan, deciding)}"
    elif start.reads_seed and not (repeats or start.cells):
        yield "this code ran on one seed only; a pilot run would show whether the seed matters"
    pilots = [each for each in repeats if each.start.pilot and each.start.plan == start.plan]
    if contrary := sum(each.outcome != deciding.outcome for each in pilots):
        yield f"{contrary:,} of {counted(len(pilots), 'pilot')} of this very code ended otherwise"
    if unpinned := [name for name in start.inputs if name not in plan.inputs]:
        yield f"first hashed at the run, and not at the freeze: input {some(unpinned)}"
    if end and end.not_finite:
        yield f"NaN or infinity outside the contract, where no check reads it: {some(end.not_finite)}"
    if history.verdict and (siblings := history.verdict.siblings):
        yield f"planned beside other settings, in which the prediction did not hold: {some(siblings)}"


def _guard(history: History, plan: Frozen, deciding: Attempt) -> str:
    """Say what kept a deterministic experiment from being tuned to its result."""
    if any(_about_tuning(history, deciding)):
        return "nothing guarded it against tuning"
    guards = ["no recorded run gave other results first"]
    if plan.code == digest(deciding.start.code):
        guards.append("its code was fixed at the freeze")
    implementers = [phase for phase in history.all(Phase) if phase.phase == "implement"]
    if implementers and all(phase.blind for phase in implementers):
        guards.append("its implementer was not given the predictions")
    return f"guarded against tuning in that {', and '.join(guards)}"


def notes_on_files(capsule: Capsule, absent: Sequence[str]) -> Iterator[str]:
    """Name the files that are not on this machine, beside those *absent*, and those added to results/."""
    deciding = capsule.history.deciding
    if not (deciding and deciding.end):
        return
    outputs = sorted(f"results/{name}" for name in integrity.absent_outputs(capsule, deciding, "results"))
    if absent or outputs:
        yield f"not present here, so not compared with the record: {some([*absent, *outputs])}"
    added = [name for name in files.walk(capsule.path / "results", links=True) if name not in deciding.end.outputs]
    if added:
        yield f"added to results/ later, and no output of the run: {some(added)}"
