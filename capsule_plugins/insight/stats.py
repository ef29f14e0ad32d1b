"""The `stats` action."""

import attrs

from capsule_core import Action, Caller, Engine, Result, option
from capsule_plugins._support.wording import counted
from capsule_plugins.insight import books
from capsule_plugins.insight.totals import Totals, listing


@attrs.frozen(kw_only=True)
class Stats:
    """Give the totals of what was captured, shown and saved."""

    recent: int = option("How many of the latest results to list.", default=0, minimum=0, maximum=1000)


def stats(payload: Stats, engine: Engine, caller: Caller) -> Result:
    entries = books.entries(engine)
    totals, usage = Totals.of(entries), engine.store.usage()
    text = (
        f"{totals.text()}\nCaptured {totals.captured_bytes:,} bytes; "
        f"the store has {counted(usage.entries, 'capsule')} in {usage.size / 2**20:.1f} MiB."
    )
    latest, recent = listing(entries, payload.recent)
    data = {**totals.data(), "capsules": usage.entries, "store_bytes": usage.size, "recent": recent}
    return Result(f"{text}\n\n{latest}" if recent else text, data=data)


ACTION = Action("stats", Stats, stats, group="Measuring")
