"""How the messages of a conversation were last sent, and how that is kept in the store.

Each request adds a checkpoint: a capsule with what has changed since the one before.
A store finds only content, so a second capsule, whose content is the prefix's name, follows it in a series.
"""

import collections
import hashlib
import json
import threading
from collections.abc import Iterable, Sequence
from typing import Any

import attrs

from capsule_core._internal.errors import DamagedCapsuleError, StoreError, UnknownCapsuleError
from capsule_core._internal.memory.base import UNNAMED, HashedLines, Seen
from capsule_core._internal.store.base import Store, id_of
from capsule_core._internal.store.claims import ProjectStore

FORMAT = 1
_KIND = "conversation"
_MOST_WARM = 32
Views = dict[int, list[tuple[int, int, str]]]
"""By message: the number of a result, the number of one of its texts, and that text's view."""


@attrs.define(kw_only=True)
class Folded:
    """The messages before `start` have given way to `record`, but for those `kept`."""

    start: int = 0
    record: str = ""
    capsule_id: str = ""
    kept: list[int] = attrs.Factory(list)
    bare: list[int] = attrs.Factory(list)
    """Kept for the user's words, without the results beside them."""
    detached: list[int] = attrs.Factory(list)
    """Kept without the thinking that may have led their response."""


@attrs.define(kw_only=True)
class Totals:
    """Where a conversation stands. Tokens are Capsule's estimates, but for `prefix`."""

    length: int = 0
    time: float = 0
    original_tokens: int = 0
    sent_tokens: int = 0
    prefix: int | None = None
    """The provider's tokens for what is sent beside the messages, once a usage has told."""
    requests: int | None = None
    """Since the last fold."""
    thinking_from: int = 0
    """Bound thinking before this index is not sent."""


@attrs.define(kw_only=True)
class Plan:
    """All that is needed to send the same bytes again, and to shorten what comes next."""

    totals: Totals = attrs.Factory(Totals)
    folded: Folded = attrs.Factory(Folded)
    views: Views = attrs.Factory(dict)
    seen: Seen = attrs.Factory(Seen)
    checkpoint: str | None = None
    """The last one saved. After a fold there is none to build on."""
    new_views: Views = attrs.Factory(dict)
    new_lines: list[HashedLines | None] = attrs.Factory(list)

    def next(self) -> "Plan":
        """Give a plan to go on with, which takes over `seen`. This one still gives the same messages."""
        seen, self.seen = self.seen, Seen()
        totals, views = attrs.evolve(self.totals), dict(self.views)
        return Plan(totals=totals, folded=self.folded, views=views, seen=seen, checkpoint=self.checkpoint)

    def show(self, index: int, views: list[tuple[int, int, str]]) -> None:
        self.views[index] = self.new_views[index] = views

    def remember(self, lines: HashedLines | None) -> None:
        """Note that the model has *lines*. `None` forgets all."""
        self.new_lines.append(lines)
        if lines is None:
            self.seen = Seen()
        else:
            self.seen.add(lines.delivery(UNNAMED, 0))


class Plans:
    """Finds and saves plans. The latest are also held here, to spare reading their checkpoints again."""

    def __init__(self) -> None:
        self._warm: collections.OrderedDict[bytes, Plan] = collections.OrderedDict()
        self._lock = threading.Lock()

    def take(self, names: Sequence[bytes], store: Store) -> Plan:
        """Give the plan of the last prefix that has one. It is the caller's alone, until `hold`."""
        for name in reversed(names):
            origins = store.origins(id_of(hashlib.sha256(_anchor(name)).hexdigest()))
            if checkpoint := next((each.predecessor for each in origins if each.kind == _KIND), None):
                with self._lock:
                    plan = self._warm.pop(name, None)
                return plan if plan and plan.checkpoint == checkpoint else _load(checkpoint, store)
        return Plan()

    def held(self, names: Sequence[bytes]) -> Plan:
        """Give the last plan that this process has, only to apply it: for when the store cannot be read."""
        with self._lock:
            return next((self._warm[name] for name in reversed(names) if name in self._warm), Plan())

    def hold(self, name: bytes, plan: Plan) -> None:
        with self._lock:
            self._warm[name] = plan
            if len(self._warm) > _MOST_WARM:
                self._warm.popitem(last=False)

    def save(self, name: bytes, plan: Plan, originals: Iterable[str], store: ProjectStore) -> None:
        """Store what is new in *plan*. The *originals* that it names last as long as the conversation's checkpoints."""
        fields = {
            "format": FORMAT,
            "parent": plan.checkpoint,
            "totals": attrs.asdict(plan.totals),
            "folded": None if plan.checkpoint else attrs.asdict(plan.folded),
            "views": plan.new_views,
            "lines": plan.new_lines,
        }
        anchor = _anchor(name)
        series = hashlib.sha256(anchor).hexdigest()[32:]
        needed = [*originals, *filter(None, [plan.checkpoint])]
        plan.checkpoint = store.put_checked(json.dumps(fields).encode(), kind=_KIND, series=series, references=needed)
        store.put_checked(anchor, kind=_KIND, series=series, references=[plan.checkpoint])
        self.hold(name, plan)


def _anchor(name: bytes) -> bytes:
    # Hashed once more, since the first name of a conversation is also the key of its lines.
    return f"conversation {FORMAT} {hashlib.sha256(name).hexdigest()}".encode()


def _load(checkpoint: str, store: Store) -> Plan:
    """Give the plan at a checkpoint. If part of it is lost, give an empty one: the messages have all the originals."""
    chain: list[dict[str, Any]] = []
    try:
        while parent := chain[-1]["parent"] if chain else checkpoint:
            chain.append(json.loads(b"".join(store.chunks(parent))))
            if chain[-1]["format"] != FORMAT:
                raise StoreError("This conversation was compacted by a newer Capsule. Upgrade this one.")
    except (UnknownCapsuleError, DamagedCapsuleError):
        return Plan()
    plan = Plan(totals=Totals(**chain[0]["totals"]), folded=Folded(**chain[-1]["folded"]), checkpoint=checkpoint)
    for fields in reversed(chain):
        plan.views.update((int(index), views) for index, views in fields["views"].items())
        for lines in fields["lines"]:
            plan.remember(lines and HashedLines(*lines))
    return plan
