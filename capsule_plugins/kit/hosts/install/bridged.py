"""Install and check the shim of a host whose plugins are JavaScript."""

import json
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path

from capsule_core.plugin import Check
from capsule_plugins.kit.hosts import Host
from capsule_plugins.kit.hosts.fields import Fields
from capsule_plugins.kit.hosts.install.last_session import check_last_session
from capsule_plugins.kit.hosts.install.launchers import Setup, capsule_argv
from capsule_plugins.kit.hosts.install.plan import FOLDING_NOTE, Plan
from capsule_plugins.kit.hosts.install.policy import set_policy
from capsule_plugins.kit.hosts.install.probe import probing


def shim_source(host: Host, setup: Setup, shim: Path) -> str:
    """Give one file of JavaScript: the install's facts as `CAPSULE`, the class `Bridge`, and the host's *shim*."""
    facts = {
        "host": host.name,
        "argv": capsule_argv(host.own_folder, setup),
        "timeout": setup.hook_timeout,
        "bin": str(host.own_folder / "bin"),
        "serverEnv": host.server_variables,
    }
    scripts = (path.read_text(encoding="utf-8") for path in (files("capsule_plugins.kit.hosts") / "bridge.js", shim))
    return "\n".join([f"// Written by `capsule install {host.name}`.\nconst CAPSULE = {json.dumps(facts)}\n", *scripts])


def set_shim(host: Host, plan: Plan, setup: Setup | None, *, shim: Path, place: str) -> None:
    """Plan the host's *shim* at *place* in its folder, and the policy in `AGENTS.md`. With no *setup*, both go."""
    if setup:
        source = shim_source(host, setup, shim)
        plan.write_beside(host.config_folder / place, source, "hands results to Capsule, and adds its tools")
        plan.notes.append(FOLDING_NOTE)
    else:
        plan.write_beside(host.config_folder / place, None, "Capsule's own")
    set_policy(plan, host.config_folder / "AGENTS.md", wanted=bool(setup and setup.global_policy))


def check_bridge(host: Host, setup: Setup, failure: Fields) -> Iterator[Check]:
    """Send a result as the shim would. *failure* has the fields of a command that printed `probe.FAILURE`."""
    with probing(host, setup) as probe:
        event = {**probe.event, "hook_event_name": "PostToolUse", **failure}
        argv = [*probe.argv, "hook", host.name, "--lines"]
        yield probe.check_result(argv, event, lambda it: it["hookSpecificOutput"]["text"])
    yield from check_last_session(host)
