"""Plan an install or an uninstall."""

import sys
from typing import Any

from capsule_core import Engine, variables_of
from capsule_plugins.hosts.claude import setup as claude
from capsule_plugins.hosts.codex import setup as codex
from capsule_plugins.hosts.configuration import own_folder
from capsule_plugins.hosts.setup.launchers import Setup
from capsule_plugins.hosts.setup.plan import RECORD, Plan
from capsule_plugins.hosts.setup.policy import has_policy

TITLES = {"codex": "Codex", "claude": "Claude Code"}
_OWN_FILES = (
    "launch.py",
    "bin/capsule",
    ".zshenv",
    ".claude-plugin/marketplace.json",
    ".claude-plugin/plugin.json",
    "hooks/claude.json",
    "hooks/module.js",
    RECORD,
)


def plan_install(host: str, engine: Engine, **choices: Any) -> Plan:
    """*choices* are `global_policy` and `hook_timeout`. Where one is `None`, an earlier install's stands."""
    plan = Plan(own_folder(host, engine.environ))
    chosen = {name: value for name, value in choices.items() if value is not None}
    here = {"python": sys.executable, "state": str(engine.state.path)}
    earlier = plan.record.get("setup") or {"global_policy": has_policy(plan.folder.parent)}
    setup = Setup(**earlier | here | chosen)
    if host == "codex":
        setup = codex.with_startup_files(plan, setup, engine.environ)
    lay_out(host, plan, setup, engine)
    plan.keep_record(setup._asdict())
    return plan


def lay_out(host: str, plan: Plan, setup: Setup, engine: Engine) -> None:
    if host == "claude":
        claude.plan_install(plan, setup)
        return
    sections = engine.plugins.gather("capsule_settings")
    codex.plan_install(plan, setup, [name for section in sections for name in variables_of(section).values()])


def plan_uninstall(host: str, engine: Engine) -> Plan:
    plan = Plan(own_folder(host, engine.environ))
    (claude if host == "claude" else codex).plan_uninstall(plan)
    for name in _OWN_FILES:
        plan.write(plan.folder / name, None, "Capsule's own")
    return plan
