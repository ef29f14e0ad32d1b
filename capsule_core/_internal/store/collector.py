"""Decide which capsules go. Every store follows this one rule."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from capsule_core._internal.settings import CacheSettings

_DAY = 86_400
_GRACE_DAYS = 7


class Entry(NamedTuple):
    capsule_id: str
    size: int
    used: float


def trusted_now(newest_first: Sequence[Entry], limits: CacheSettings, now: float) -> float:
    """Give the time by which capsules and pins expire: *now*, less a long silence that has only just ended.

    Such a silence may be a jump of the clock, which would make new capsules look old. It counts after a week.
    """
    grace = min(_GRACE_DAYS, limits.ttl_days) * _DAY
    for later, earlier in itertools.pairwise([now, *(entry.used for entry in newest_first)]):
        if now - later >= grace:
            break
        if later - earlier > grace:
            return now - (later - earlier)
    return now


def choose_victims(
    newest_first: Sequence[Entry],
    *,
    predecessors: Mapping[str, Iterable[str]],
    references: Mapping[str, Iterable[str]],
    pinned: Iterable[str],
    limits: CacheSettings,
    now: float,
) -> list[Entry]:
    """Keep the protected capsules, then the newest that fit, each with all that it refers to."""
    sizes = {entry.capsule_id: entry.size for entry in newest_first}
    kept: set[str] = set()

    def newly_reached(roots: Iterable[str]) -> set[str]:
        reached: set[str] = set()
        waiting = list(roots)
        while waiting:
            capsule_id = waiting.pop()
            if capsule_id in sizes and capsule_id not in kept and capsule_id not in reached:
                reached.add(capsule_id)
                waiting.extend(references.get(capsule_id, ()))
        return reached

    recent = [entry.capsule_id for entry in newest_first[: limits.min_recent]]
    earlier = [before for capsule_id in recent for before in predecessors.get(capsule_id, ())]
    # Pins have their owners' limits. Counting them here would let one large index push out all other evidence.
    kept |= newly_reached(pinned)
    protected = newly_reached([*recent, *earlier])
    kept |= protected
    count, total = len(protected), sum(sizes[capsule_id] for capsule_id in protected)
    for entry in newest_first:
        group = newly_reached([entry.capsule_id])
        count += len(group)
        total += sum(sizes[capsule_id] for capsule_id in group)
        expired = now - entry.used > limits.ttl_days * _DAY
        if expired or total > limits.max_bytes or count > limits.max_entries:
            break
        kept |= group
    return [entry for entry in newest_first if entry.capsule_id not in kept]
