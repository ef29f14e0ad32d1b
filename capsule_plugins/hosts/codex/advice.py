"""What a user of Codex could change to lower the bill."""

from collections.abc import Iterator

from capsule_plugins.kit.hosts import Host
from capsule_plugins.kit.hosts.spending import Advice, Spending


def advice(host: Host, spending: Spending) -> Iterator[Advice]:
    options = host.installed_options()
    if options is None:
        yield Advice("capsule install codex: let a cell outlast its poll, with no wait call", spending.polls["wait"])
    if not (options or {}).get("wait"):
        held = sum(price for tool, price in spending.close_polls.items() if tool in ("write_stdin", "exec"))
        yield Advice("capsule install codex --wait: hold polls until the command ends", held)
    if not (options or {}).get("fold"):
        yield Advice("capsule install codex --fold: fold old history at a threshold", spending.folding)
