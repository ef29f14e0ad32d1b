"""The `saving` action: how one conversation stands, for a host's status line and its `/capsule` command."""

import time

import attrs

from capsule_core import Action, Caller, Engine, Result, option
from capsule_plugins.usage import bills
from capsule_plugins.usage.database import AccountsSettings
from capsule_plugins.usage.totals import dollars, table


@attrs.frozen(kw_only=True)
class Saving:
    """Show one conversation's saving, whether its cache is warm, and its latest views."""

    session: str | None = option("The host's id of the conversation. By default this one, or the latest.", default=None)
    line: bool = option("Give one short line, for a status bar.", default=False)
    views: int = option("How many of the latest views to list.", default=5, minimum=0, maximum=100)
    cache_expires: float | None = option("When the cache expires, in Unix seconds, if the host says.", default=None)


def saving(payload: Saving, engine: Engine, caller: Caller) -> Result:
    if not engine.applies(cwd=caller.cwd):
        return Result("Capsule is off here." if engine.enabled else "Capsule is off.", data={"enabled": False})
    session = payload.session or (caller.reader.session if caller.reader else None)
    standing = bills.standing(session, engine, caller.project, views=payload.views)
    if not standing or not standing.comparison.requests:
        return Result("Capsule is on. No request has been priced yet.", data={"enabled": True})
    total, price = standing.comparison, engine.settings(AccountsSettings).usd_per_million
    expires = standing.cache_expires if payload.cache_expires is None else payload.cache_expires
    is_warm = engine.clock() < expires < engine.clock() + 86_400
    cache = f"cache warm until {time.strftime('%H:%M', time.localtime(expires))}" if is_warm else "cache cold"
    data = {"enabled": True, **total.data(price), "cache_warm": is_warm, "cache_expires": expires}
    data["views"] = [dict(zip(("capsule_id", "profile", "saved_tokens"), each, strict=True)) for each in standing.views]
    if payload.line:
        # At the start of a conversation the overhead is all there is, and its share of so little means nothing.
        saved = (
            f"saved {total.share:z.0%} ({dollars(total.saved, price)})" if total.saved >= 0 else "has saved nothing yet"
        )
        return Result(f"Capsule {saved}, {cache}", data=data)
    parts = [f"{total.headline(price)} {cache.capitalize()}."]
    if standing.views:
        views = table(("latest views", "profile", "tokens saved"), standing.views)
        parts.append(f"{views}\nIn a terminal, `capsule explain ID` shows what a view left out.")
    return Result("\n\n".join(parts), data=data)


ACTION = Action("saving", Saving, saving, group="Measuring")
