"""Plan a whole install or uninstall."""

import sys
from typing import Any

from capsule_plugins.kit.hosts import Host
from capsule_plugins.kit.hosts.install.launchers import LAUNCHERS, Setup, write_launchers
from capsule_plugins.kit.hosts.install.plan import RECORD, Plan
from capsule_plugins.kit.hosts.install.policy import has_policy
from capsule_plugins.kit.hosts.install.skill import set_skill


def plan_install(host: Host, **choices: Any) -> Plan:
    """Plan an install with these values of its flags. Where one is `None`, an earlier install's stands."""
    plan = Plan(host.own_folder, comments=host.allows_comments)
    chosen = {name: value for name, value in choices.items() if value is not None}
    here = {"python": sys.executable, "state": str(host.engine.state.path)}
    earlier = plan.record.get("setup") or {"global_policy": has_policy(host.config_folder)}
    setup = host.complete_setup(plan, Setup.from_record(earlier | here | chosen))
    plan_files(host, plan, setup)
    plan.keep_record(setup.as_record())
    return plan


def plan_files(host: Host, plan: Plan, setup: Setup) -> None:
    """Add to *plan* all of an install but its record."""
    write_launchers(plan, setup)
    host.plan_install(plan, setup)
    set_skill(plan, host, wanted=True)


def plan_uninstall(host: Host) -> Plan:
    plan = Plan(host.own_folder, comments=host.allows_comments)
    host.plan_uninstall(plan)
    set_skill(plan, host, wanted=False)
    for name in (*LAUNCHERS, *host.own_files, RECORD):
        plan.write(plan.folder / name, None, "Capsule's own")
    return plan
