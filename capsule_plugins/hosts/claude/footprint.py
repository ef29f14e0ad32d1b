"""Recognise by their shape the entries that an install, on any machine, has left in Claude Code's files."""

import os
import re
from collections.abc import Iterator

from capsule_plugins.kit.hosts.fields import Fields
from capsule_plugins.kit.hosts.install.documents import Entry, lookup

_MARKETPLACE = ("extraKnownMarketplaces", "capsule")
_PLUGIN = ("enabledPlugins", "capsule@capsule")
_ALLOWED = ("permissions", "allow")
_OWN_RULE = re.compile(r"mcp__plugin_capsule_capsule__capsule_read|Bash\(capsule expand\b.*")


def is_own_marketplace(marketplace: object) -> bool:
    """Whether it is the folder that an install makes. A clone that the user added has the same name."""
    path = lookup(marketplace, "source", "path")
    return str(path).endswith(("/capsule", "\\capsule")) and not os.access(f"{path}/capsule_core", os.F_OK)


def settings(rest: Fields) -> Iterator[Entry]:
    if is_own_marketplace(lookup(rest, *_MARKETPLACE)):
        yield from (Entry(keys, lookup(rest, *keys)) for keys in (_MARKETPLACE, _PLUGIN))
        rules = lookup(rest, *_ALLOWED) or []
        yield from (Entry(_ALLOWED, rule, listed=True) for rule in rules if _OWN_RULE.fullmatch(str(rule)))
