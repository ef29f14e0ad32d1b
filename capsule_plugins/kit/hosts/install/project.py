"""Set Capsule up for a repository, in files that can be committed.

They hold only hooks, each a line that does nothing where there is no `capsule` on PATH.
A server cannot be declared that way: a host reports one that does not start.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from capsule_core import PayloadError
from capsule_core.plugin import SettingsError, checkout_of
from capsule_plugins.kit.hosts import Host
from capsule_plugins.kit.hosts.fields import Fields, table, tables
from capsule_plugins.kit.hosts.install import documents
from capsule_plugins.kit.hosts.install.documents import Entry
from capsule_plugins.kit.hosts.install.plan import RECORD, Plan

TIMEOUT_SECONDS = 30
_OWN_LINE = re.compile(r"\bcapsule hook \w+ --project\b")


def plan_project(host: Host, cwd: Path, *, wanted: bool) -> Plan:
    """Plan the install in the checkout that holds *cwd*, or its removal."""
    if (top := checkout_of(cwd)) is None:
        raise PayloadError(f"{cwd} is in no git repository. Run this in one, or leave --project out.")
    # Entries are known by their shape, since a colleague has no record of them. Nobody can commit one here.
    plan = Plan(top / ".git/capsule", comments=host.allows_comments)
    host.plan_project(plan, top, wanted=wanted)
    for change in plan.changes:
        if not change.path.resolve().is_relative_to(top):
            raise SettingsError(f"{change.path} is a link out of the repository. Replace it with a file of its own.")
    plan.changes = [change._replace(mode=0o644) for change in plan.changes]
    return plan


def hook_lines(host: str, variable: str, default: str) -> tuple[str, str]:
    """Give the lines for sh and for PowerShell that run a hook. They succeed in silence if they cannot.

    The host's folder is in *variable*, or else at *default* in the user's.
    If it has an install of the user's own, sh does not even start Capsule.
    """
    call = f"capsule hook {host} --project"
    record = f'"${{{variable}:-$HOME/{default}}}/capsule/{RECORD}"'
    # A host may report a hook that leaves its input unread.
    return f"[ ! -e {record} ] && {call} 2>/dev/null || cat >/dev/null", f"try {{ {call} }} catch {{}}; exit 0"


def set_hooks(plan: Plan, path: Path, groups: Mapping[str, Any], rules: Sequence[Entry] = ()) -> None:
    """Make *groups* Capsule's hooks in a JSON file, by event. The *rules* come and go with them."""

    def recognise(content: Fields) -> Iterator[Entry]:
        own = list(_own_hooks(content))
        yield from [*own, *rules] if own else ()

    hooks = [Entry(("hooks", event), group, listed=True) for event, group in groups.items()]
    had_hooks = any(_own_hooks(documents.load(path)))
    why = "adds Capsule's hooks after the others" if groups else "Capsule's entries go"
    if not plan.edit(path, [*hooks, *rules] if groups else [], why, recognise) and had_hooks:
        plan.changes[-1] = plan.changes[-1]._replace(after=None)


def _own_hooks(content: Fields) -> Iterator[Entry]:
    for event, groups in table(content.get("hooks")).items():
        for group in tables(groups):
            handlers = tables(group.get("hooks"))
            if handlers and all(_OWN_LINE.search(str(each.get("command"))) for each in handlers):
                yield Entry(("hooks", event), group, listed=True)
