"""Interpret the entries of a ledger: which plan is in force, and which run decides."""

import functools
import itertools
from collections.abc import Sequence
from typing import NamedTuple, TypeVar

import attrs

from capsule_plugins.research.record.entries import (
    Branched,
    Ended,
    Entry,
    Frozen,
    Judgement,
    Opened,
    OtherRun,
    Renumbered,
    Started,
    Unfrozen,
    Verdict,
)
from capsule_plugins.research.record.files import LOG, PREREG, Hashes, digest, is_document

E = TypeVar("E", bound=Entry)
_ENVIRONMENT_FILES = ("pixi.toml", "pixi.lock", "pyproject.toml", "uv.lock", "environment.yml")
_OUTCOME_WORDS = {"verified": "checks held", "refuted": "predictions did not hold", "failed": "broken results"}


def method_digest(code: Hashes) -> str:
    """Hash code without its write-ups, and without its environment's files, which name their capsule."""
    return digest(
        {name: found for name, found in code.items() if not (name in _ENVIRONMENT_FILES or is_document(name))}
    )


def setup_digest(start: Started) -> str:
    """Hash all that a run was given, apart from its seed and where and in what it ran."""
    code = {name: found for name, found in start.code.items() if name not in _ENVIRONMENT_FILES}
    return digest([code, {name: each.sha256 for name, each in start.inputs.items()}, start.variables])


class Attempt(NamedTuple):
    """One run: its start, and its end if that is known."""

    start: Started
    end: Ended | None

    @property
    def name(self) -> str:
        return self.start.run

    @property
    def code_folder(self) -> str:
        """The folder under runs/ with the copy of its code, which runs of the same code share."""
        return f"code-{digest(self.start.code)[:12]}"

    @property
    def finished(self) -> bool:
        return self.end is not None and self.end.error is None

    @property
    def waiting(self) -> bool:
        """Whether it was handed to a cluster and has not been collected."""
        return self.end is None and self.start.ticket is not None

    @property
    def outcome(self) -> str | None:
        return self.end.outcome if self.end else None

    @property
    def counts(self) -> bool:
        """Whether it was a try at confirming. One that never ended counts, as its result may have been seen."""
        return not self.start.pilot and (self.end is None or self.end.ran)

    @property
    def gave_results(self) -> bool:
        """Whether it wrote a file or printed a number. One that never ended may have."""
        if self.end is None:
            return True
        wrote = any(name.rpartition("/")[2] != LOG for name in self.end.outputs) or self.end.other_file_count > 0
        return self.end.ran and (wrote or self.end.printed_numbers)

    @property
    def result(self) -> str:
        """How it ended, in words."""
        if self.end is None:
            return "submitted, not collected" if self.waiting else "has not ended"
        return self.end.error or _OUTCOME_WORDS.get(self.end.outcome or "", "no plan to check against")


class History:
    """The questions that can be asked of a list of entries."""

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
        """List the entries of a kind that follow the plan in force."""
        return [entry for entry in self.entries[self._since :] if self.plan and isinstance(entry, kind)]

    @property
    def opened(self) -> Opened:
        return next(iter(self.all(Opened)), Opened(id=""))

    @property
    def id(self) -> str:
        """The id that the ledger last knew the capsule by."""
        renumberings = self.all(Renumbered)
        return renumberings[-1].new if renumberings else self.opened.id

    @property
    def revisions(self) -> list[Unfrozen]:
        return self.all(Unfrozen)

    @functools.cached_property
    def attempts(self) -> list[Attempt]:
        ends = {end.run: end for end in reversed(self.all(Ended))}
        return [Attempt(start, ends.get(start.run)) for start in self.all(Started)]

    @functools.cached_property
    def confirming(self) -> list[Attempt]:
        """The tries under the plan in force. A merge can put a run of an older plan after it."""
        plan = self.plan.hashes[PREREG] if self.plan else None
        current = {start.run for start in self.under_plan(Started) if start.plan == plan}
        return [attempt for attempt in self.attempts if attempt.counts and attempt.name in current]

    @property
    def deciding(self) -> Attempt | None:
        """The first confirming run under the plan in force that came to its end."""
        return next((attempt for attempt in self.confirming if attempt.finished), None)

    @property
    def waiting(self) -> list[Attempt]:
        return [attempt for attempt in self.attempts if attempt.waiting]

    @property
    def other_runs(self) -> list[OtherRun]:
        """The runs on other branches, as last seen, but for those that a merge has since brought in."""
        latest = {run.run: run for entry in self.all(Branched) for run in entry.runs}
        here = {attempt.name for attempt in self.attempts if attempt.end}
        return [run for run in latest.values() if run.run not in here]

    @property
    def unused_seeds(self) -> list[Started]:
        """Confirming runs that never started, and whose seed no other has taken over."""
        used = {attempt.start.seed for attempt in self.attempts if attempt.counts}
        return [each.start for each in self.attempts if not each.start.pilot and each.start.seed not in used]

    @property
    def verdict(self) -> Verdict | None:
        return next(reversed(self.verdicts), None)

    @property
    def verdicts(self) -> list[Verdict]:
        return [each for each in self.under_plan(Verdict) if self.deciding and each.run == self.deciding.name]

    @property
    def judgement(self) -> Judgement | None:
        """The judge's first decided answer. Asking again would be another free try."""
        given = [verdict.judge for verdict in self.verdicts if verdict.judge]
        decided = (judge for judge in given if judge.supports_hypothesis is not None)
        return next(decided, given[-1] if given else None)

    @property
    def results_seen(self) -> bool:
        """Whether anyone can have seen a result so far."""
        runs: list[Attempt | OtherRun] = [*self.attempts, *self.other_runs]
        noted: list[Opened | Frozen | Unfrozen] = [self.opened, *self.all(Frozen), *self.revisions]
        return any(run.gave_results for run in runs) or any(entry.results_existed for entry in noted)

    def plan_of(self, attempt: Attempt) -> Frozen | None:
        return next((plan for plan in self.all(Frozen) if plan.hashes.get(PREREG) == attempt.start.plan), None)

    def was_refuted(self, attempt: Attempt) -> bool:
        """Whether its checks, or a strict judge, refuted the hypothesis."""
        by_verdict = any(each.run == attempt.name and each.status == "refuted" for each in self.all(Verdict))
        return attempt.outcome == "refuted" or by_verdict

    def claims(self, attempt: Attempt) -> set[tuple[str, str]]:
        """Give keys of which two runs share one if any two of their hypothesis, checks and code are the same."""
        plan = self.plan_of(attempt)
        parts = [*plan.claim.split(":"), method_digest(attempt.start.code)] if plan and plan.claim else []
        return set(itertools.combinations(parts, 2))

    def role(self, attempt: Attempt) -> str:
        """Say what part a run plays in the verdict."""
        if attempt.start.pilot:
            return "pilot"
        if attempt not in self.confirming:
            return "superseded plan" if attempt.counts else "never started"
        if attempt == self.deciding:
            return "decides"
        if self.deciding and self.confirming.index(attempt) > self.confirming.index(self.deciding):
            return "later run, does not decide"
        return "submitted" if attempt.waiting else "unfinished"

    def with_entry(self, entry: Entry) -> "History":
        return History([*self.entries, entry])


def same_but_for_time(first: Verdict, second: Verdict) -> bool:
    """Whether two verdicts say the same, whenever they were reached."""
    return attrs.evolve(first, at="", verification="") == attrs.evolve(second, at="", verification="")
