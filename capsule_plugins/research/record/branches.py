"""Find what happened to a capsule on other git branches, from the copies of its ledger that this machine keeps.

Switching branches is no offence, but it must not buy a second first run. So the ledger is told of the other runs.
"""

from collections.abc import Iterable, Iterator

from capsule_plugins.research.record.entries import Branched, Entry, OtherRun, Phase, Restored, Verdict
from capsule_plugins.research.record.history import History
from capsule_plugins.research.record.ledger import Chain


def news_from(copies: Iterable[Chain], ledger: Chain) -> Branched | None:
    """Give an entry for whatever the *copies* hold and the *ledger* has not heard of."""
    history, known_hashes = History(ledger.entries), set(ledger.hashes)
    runs, setbacks = dict[str, OtherRun](), list[str]()
    for copy in copies:
        if copy.root != ledger.root:
            continue
        unknown = [entry for entry, found in zip(copy.entries, copy.hashes, strict=True) if found not in known_hashes]
        setbacks += _setbacks(unknown)
        for attempt in History(copy.entries).attempts:
            if (attempt.end or attempt.start) in unknown and (attempt.end or attempt.name not in runs):
                runs[attempt.name] = OtherRun(
                    run=attempt.name,
                    at=attempt.start.at,
                    counts=attempt.counts,
                    held=attempt.outcome == "verified",
                    gave_results=attempt.gave_results,
                    result=attempt.result,
                )
    told = {setback for entry in history.all(Branched) for setback in entry.setbacks}
    new_runs = tuple(run for run in runs.values() if run not in history.other_runs)
    new_setbacks = tuple(each for each in dict.fromkeys(setbacks) if each not in told)
    return Branched(runs=new_runs, setbacks=new_setbacks) if new_runs or new_setbacks else None


def _setbacks(entries: Iterable[Entry]) -> Iterator[str]:
    for entry in entries:
        match entry:
            case Verdict(judge=judge) if judge and judge.supports_hypothesis is False:
                yield "the judge found that the evidence does not support the hypothesis"
            case Verdict(strict=True, judge=judge) if not judge or judge.supports_hypothesis is None:
                yield "a strict verify got no verdict from the judge"
            case Phase(tampered=tampered) if tampered:
                yield f"the agent tampered during {entry.phase}"
            case Restored(reason=reason) if reason:
                yield "part of the record was lost"
