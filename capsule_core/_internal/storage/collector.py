"""Decide which capsules go. Every store follows this one rule."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from capsule_core._internal.settings import CacheSettings


class Entry(NamedTuple):
    capsule_id: str
    size: int
    used: float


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
        expired = now - entry.used > limits.ttl_days * 86_400
        if expired or total > limits.max_bytes or count > limits.max_entries:
            break
        kept |= group
    return [entry for entry in newest_first if entry.capsule_id not in kept]
