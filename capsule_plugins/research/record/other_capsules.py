"""Find other capsules that tried the same claim. A fresh capsule for each try is one more way to try twenty times."""

import json
from collections.abc import Iterator
from typing import NamedTuple

from capsule_plugins.research.errors import ResearchError
from capsule_plugins.research.record import files
from capsule_plugins.research.record.capsule import Capsule
from capsule_plugins.research.record.entries import Renumbered
from capsule_plugins.research.record.history import Attempt, History, method_digest
from capsule_plugins.research.record.ledger import Chain
from capsule_plugins.research.record.workspace import Workspace, id_of


class OtherTries(NamedTuple):
    """The ids of the capsules in which the claim was tried and did not hold, by how that came about."""

    lost: tuple[str, ...] = ()
    unfinished: tuple[str, ...] = ()
    siblings: tuple[str, ...] = ()


def other_tries(workspace: Workspace, capsule: Capsule, deciding: Attempt) -> OtherTries:
    """Search the workspace, its removed capsules and this machine's copies of ledgers."""
    history = capsule.history
    assert history.plan
    claims = history.claims(deciding)
    own = {each.start.at for each in history.attempts} | {run.at for run in history.other_runs}
    tries: dict[str, tuple[str, History, Attempt]] = {}
    for capsule_id, chain in _ledgers_naming(workspace, history.plan.claim.split(":")):
        theirs = History(chain.entries)
        for attempt in theirs.attempts:
            if attempt.start.at in own or not claims & theirs.claims(attempt):
                continue
            # One run can be in several copies of a ledger, of which some are older.
            known = tries.get(attempt.start.at)
            if known is None or (attempt.end and not known[2].end) or theirs.was_refuted(attempt):
                tries[attempt.start.at] = (known[0] if known else capsule_id, theirs, attempt)
    lost, unfinished, siblings = set[str](), set[str](), set[str]()
    for capsule_id, theirs, attempt in tries.values():
        if not attempt.counts or (attempt.outcome == "verified" and not theirs.was_refuted(attempt)):
            continue
        if _planned_together((history, deciding), (theirs, attempt)):
            siblings.add(capsule_id)
        else:
            (lost if theirs.was_refuted(attempt) else unfinished).add(capsule_id)
    # What another machine knew stays on the record, unless the capsule that it named is here to say otherwise.
    seen = {capsule_id for capsule_id, _, _ in tries.values()}
    seen |= {each.old for _, theirs, _ in tries.values() for each in theirs.all(Renumbered)}
    for verdict in history.verdicts:
        lost |= set(verdict.lost_elsewhere) - seen
        unfinished |= set(verdict.unfinished_elsewhere) - seen
        siblings |= set(verdict.siblings) - seen
    return OtherTries(tuple(sorted(lost)), tuple(sorted(unfinished - lost)), tuple(sorted(siblings - lost)))


def _planned_together(*runs: tuple[History, Attempt]) -> bool:
    """Whether two runs had different plans and different code, all of it frozen before either capsule ran."""
    first_run = min(attempt.start.at for history, _ in runs for attempt in history.attempts)
    for history, attempt in runs:
        plan = history.plan_of(attempt)
        if not (plan and plan.at < first_run and plan.code == files.digest(attempt.start.code)):
            return False
    starts = [attempt.start for _, attempt in runs]
    return len({each.plan for each in starts}) == len({method_digest(each.code) for each in starts}) == len(runs)


def _ledgers_naming(workspace: Workspace, digests: list[str]) -> Iterator[tuple[str, Chain]]:
    """Give each ledger whose text holds one of the *digests*, which spares parsing the rest."""
    paths = [(id_of(each.rpartition("/")[2]), workspace.capsules / each / files.LEDGER) for each in workspace.folders()]
    paths += [(id_of(file.stem), file) for file in workspace.mirrors()]
    texts = (
        (capsule_id, path.read_text("utf-8-sig", errors="replace"))
        for capsule_id, path in paths
        if path.is_file() and not path.is_symlink()
    )
    removed = (
        (str(trace.get("id")), "\n".join(map(json.dumps, trace["ledger"])))
        for trace in workspace.removed()
        if isinstance(trace.get("ledger"), list)
    )
    for source in (texts, removed):
        for capsule_id, text in source:
            if any(each in text for each in digests):
                try:
                    yield capsule_id, Chain.parse(text)
                except ResearchError:  # A newer format in one capsule must not hold up another.
                    continue
