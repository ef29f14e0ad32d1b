"""What a user of Claude Code could change to lower the bill."""

from collections.abc import Iterator

from capsule_core.history import HistorySettings
from capsule_plugins.hosts.claude import prefix
from capsule_plugins.kit.hosts import Host
from capsule_plugins.kit.hosts.spending import Advice, Spending


def advice(host: Host, spending: Spending) -> Iterator[Advice]:
    options = host.installed_options()
    if options is None:
        yield Advice("capsule install claude: fold history once the cache has expired", spending.folding)
    elif not host.engine.settings(HistorySettings).fold:
        yield Advice("capsule config set history.fold true: fold once the cache has expired", spending.folding)
    if not (options or {}).get("defer"):
        found = prefix.unused(spending, host.engine)
        what = f"{len(found.tools)} tools and {len(found.skills)} skills"
        yield Advice(f"capsule install claude --defer: defer the {what} that you never use", found.worth)
