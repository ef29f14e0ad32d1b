"""What the entries of a ledger mean: which plan is in force, and which run decides."""

import functools
import itertools
from collections.abc import Sequence
from typing import NamedTuple, TypeVar

from capsule_plugins.research.record.entries import (
    Ended,
    Entry,
    Frozen,
    Judgement,
    Opened,
    Started,
    Unfrozen,
    Verdict,
)
from capsule_plugins.research.record.files import PREREG, Hashes, digest

E = TypeVar("E", bound=Entry)


def method_digest(code: Hashes) -> str:
    """Hash code without pixi's files, which name their capsule and say only where it runs."""
    return digest({name: found for name, found in code.items() if name not in ("pixi.toml", "pixi.lock")})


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
    def outcome(self) -> str | None:
        return self.end.outcome if self.end else None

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
        refuted = {verdict.run for verdict in self.all(Verdict) if verdict.status == "refuted"}
        lost = [each for each in self.attempts if each.counts and (each.outcome != "verified" or each.name in refuted)]
        return sorted({key for attempt in lost for key in self.claims(attempt)})

    def claims(self, attempt: Attempt) -> set[str]:
        """Two runs share one of these if any two of their hypothesis, prediction checks and code are the same."""
        code = method_digest(attempt.start.code)
        plans = (plan for plan in self.all(Frozen) if plan.hashes.get(PREREG) == attempt.start.plan)
        pairs = (pair for plan in plans for pair in itertools.combinations([*plan.claim.split(":"), code[:16]], 2))
        return {":".join(pair) for pair in pairs}

    def role(self, attempt: Attempt) -> str:
        if attempt.start.pilot:
            return "pilot"
        if attempt not in self.confirming:
            return "superseded plan" if attempt.counts else "never started"
        if attempt == self.deciding:
            return "decides"
        later = self.deciding and self.confirming.index(attempt) > self.confirming.index(self.deciding)
        return "later run, does not decide" if later else "unfinished"
