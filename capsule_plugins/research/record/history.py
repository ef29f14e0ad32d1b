"""What the entries of a ledger mean: which plan is in force, which run decides, and what a reader should know."""

import functools
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeVar

from capsule_plugins.research.record.entries import (
    Ended,
    Entry,
    Frozen,
    Judgement,
    Opened,
    Phase,
    Restored,
    Started,
    Unfrozen,
    Verdict,
)
from capsule_plugins.research.record.files import PREREG, digest
from capsule_plugins.research.wording import count

E = TypeVar("E", bound=Entry)


class Attempt(NamedTuple):
    start: Started
    end: Ended | None

    @property
    def name(self) -> str:
        return self.start.run

    @property
    def finished(self) -> bool:
        return self.end is not None and self.end.error is None

    @property
    def counts(self) -> bool:
        """It was a try at confirming. One that never ended counts, as its result may have been seen."""
        return not self.start.pilot and (self.end is None or self.end.ran)

    @property
    def result(self) -> str:
        if self.end is None:
            return "has not ended"
        words = {"verified": "checks held", "refuted": "predictions did not hold", "failed": "broken results"}
        return self.end.error or words.get(self.end.outcome or "", "no plan to check against")


class History:
    def __init__(self, entries: Sequence[Entry]) -> None:
        self.entries = entries
        turns = [at for at, entry in enumerate(entries) if isinstance(entry, (Frozen, Unfrozen))]
        self._since = turns[-1] if turns else 0
        last = entries[self._since] if turns else None
        self.plan = last if isinstance(last, Frozen) else None
        """The plan in force."""

    def all(self, kind: type[E]) -> list[E]:
        return [entry for entry in self.entries if isinstance(entry, kind)]

    def under_plan(self, kind: type[E]) -> list[E]:
        return [entry for entry in self.entries[self._since :] if self.plan and isinstance(entry, kind)]

    @property
    def opened(self) -> Opened:
        return next(iter(self.all(Opened)), Opened(id=""))

    @property
    def revisions(self) -> list[Unfrozen]:
        return self.all(Unfrozen)

    @functools.cached_property
    def attempts(self) -> list[Attempt]:
        ends = {end.run: end for end in reversed(self.all(Ended))}
        return [Attempt(start, ends.get(start.run)) for start in self.all(Started)]

    @functools.cached_property
    def confirming(self) -> list[Attempt]:
        current = {start.run for start in self.under_plan(Started)}
        return [attempt for attempt in self.attempts if attempt.counts and attempt.name in current]

    @property
    def deciding(self) -> Attempt | None:
        """The first confirming run under the plan in force that came to its end."""
        return next((attempt for attempt in self.confirming if attempt.finished), None)

    @property
    def verdict(self) -> Verdict | None:
        return next(reversed(self.verdicts), None)

    @property
    def verdicts(self) -> list[Verdict]:
        return [each for each in self.under_plan(Verdict) if self.deciding and each.run == self.deciding.name]

    @property
    def judgement(self) -> Judgement | None:
        """The first that was decided stands: asking again would be another free try."""
        given = [verdict.judge for verdict in self.verdicts if verdict.judge]
        decided = (judge for judge in given if judge.supports_hypothesis is not None)
        return next(decided, given[-1] if given else None)

    @property
    def results_seen(self) -> bool:
        ran = any(attempt.end is None or attempt.end.ran for attempt in self.attempts)
        noted: list[Opened | Frozen | Unfrozen] = [self.opened, *self.all(Frozen), *self.revisions]
        return ran or any(entry.results_existed for entry in noted)

    @property
    def failed_claims(self) -> list[str]:
        """The claims that lost a confirming run. One that never ended is lost too: it may have been killed for it."""
        claims = {plan.hashes.get(PREREG): plan.claim for plan in self.all(Frozen)}
        lost = [each for each in self.attempts if each.counts and not (each.end and each.end.outcome == "verified")]
        return sorted({claims[each.start.plan] for each in lost if each.start.plan in claims})

    def role(self, attempt: Attempt) -> str:
        if attempt.start.pilot:
            return "pilot"
        if attempt not in self.confirming:
            return "superseded plan" if attempt.counts else "never started"
        if attempt == self.deciding:
            return "decides"
        later = self.deciding and self.confirming.index(attempt) > self.confirming.index(self.deciding)
        return "later run, does not decide" if later else "unfinished"

    def qualifications(self, capsule_id: str) -> Iterator[str]:
        """Every way in which this was more than one try, on an unseen seed, at a plan fixed in advance."""
        if self.opened.id != capsule_id:
            yield f"this is a copy of capsule {self.opened.id}, with its ledger"
        if self.plan and self.plan.seems_irrefutable:
            yield "the predictions may be impossible to refute: every value that was tried passes their checks"
        if late := sum(revision.results_existed for revision in self.revisions):
            yield f"the plan was revised after results existed ({count(late, 'time')})"
        elif self.plan and (self.plan.results_existed or len(self.confirming) < sum(a.counts for a in self.attempts)):
            yield "results existed before the plan was frozen"
        if self.deciding and (self.opened.results_existed or self.opened.verdict):
            earlier = f", with the verdict {self.opened.verdict}" if self.opened.verdict else ""
            yield f"results existed before the ledger began{earlier}"
        for phase in self.all(Phase):
            if phase.tampered:
                yield f"the agent tampered during {phase.phase}: {'; '.join(phase.tampered)}"
        for restored in self.all(Restored):
            if restored.reason:
                yield f"part of the record was lost ({'; '.join(restored.problems)}): {restored.reason}"
        if self.deciding:
            yield from self._about_runs(self.deciding)
        opinion = self.judgement.supports_hypothesis if self.judgement else None
        if opinion is False:
            yield "the judge found that the evidence does not support the hypothesis"
        elif opinion is None and any(verdict.strict for verdict in self.verdicts):
            yield "a strict verify got no verdict from the judge"

    def _about_runs(self, deciding: Attempt) -> Iterator[str]:
        place = self.confirming.index(deciding)
        if place:
            yield f"{count(place, 'earlier confirming run')} did not finish"
        outcome = deciding.end and deciding.end.outcome
        if others := [each for each in self.confirming[place + 1 :] if each.end and each.end.outcome != outcome]:
            yield f"{count(len(others), 'later run')} ended otherwise ({others[-1].result}); the first decides"
        if twins := list(dict.fromkeys(twin for each in self.all(Verdict) for twin in each.lost_elsewhere)):
            yield f"the same claim did not hold in {count(len(twins), 'other capsule')}: {', '.join(twins[:5])}"
        if not deciding.start.reads_seed:
            yield "the code ignores the seed: it never reads CAPSULE_SEED"
        elif twin := self._same_on_another_seed(deciding):
            yield f"the code ignores the seed: run {twin.name} had another and gave the same results"

    def _on_other_seeds(self, deciding: Attempt) -> list[Attempt]:
        return [each for each in self.attempts if each.finished and each.start.seed != deciding.start.seed]

    def _same_on_another_seed(self, deciding: Attempt) -> Attempt | None:
        """Results with few possible values agree by chance, so one run of this code that differs clears it."""
        others = self._on_other_seeds(deciding)
        values = deciding.end and deciding.end.values
        same = [each for each in others if values and each.end and each.end.values == values]
        cleared = any(each.start.code == deciding.start.code and each not in same for each in others)
        return same[-1] if same and not cleared else None

    def notes(self) -> Iterator[str]:
        """What is worth knowing but takes nothing from a verdict."""
        if self.plan and self.plan.code:
            yield "code existed before the plan was frozen"
        if pilots := [attempt for attempt in self.attempts if attempt.start.pilot]:
            versions = len({digest(attempt.start.code) for attempt in pilots})
            yield f"{count(len(pilots), 'pilot run')}, on {count(versions, 'version')} of the code"
        if implementers := [phase for phase in self.all(Phase) if phase.phase == "implement"]:
            shown = "was not given" if all(phase.blind for phase in implementers) else "could read"
            commands = count(sum(phase.commands for phase in implementers), "shell command")
            yield f"the implementing agent {shown} the predictions, and ran {commands}"
        if repairs := [restored for restored in self.all(Restored) if not restored.reason]:
            yield f"changed files were restored {count(len(repairs), 'time')}"
        if deciding := self.deciding:
            if deciding.start.unrecorded_results and not self.opened.results_existed:
                yield "results/ already held outputs from outside Capsule; they were set aside"
            if later := len(self.confirming) - self.confirming.index(deciding) - 1:
                yield f"{count(later, 'later confirming run')}; only the first decides"
            repeats = [each for each in self._on_other_seeds(deciding) if each.start.code == deciding.start.code]
            if deciding.start.reads_seed and not repeats:
                yield "this code ran on one seed only; a pilot run would show whether the seed matters"
