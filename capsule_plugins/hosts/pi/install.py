"""Install Capsule in pi, as one extension that also registers the server."""

from collections.abc import Iterator
from pathlib import Path

from capsule_core.plugin import Check
from capsule_plugins.kit.hosts import Host
from capsule_plugins.kit.hosts.install.bridged import check_bridge, shim_source
from capsule_plugins.kit.hosts.install.launchers import Setup
from capsule_plugins.kit.hosts.install.plan import FOLDING_NOTE, Plan
from capsule_plugins.kit.hosts.install.policy import set_policy
from capsule_plugins.kit.hosts.install.probe import FAILURE, STATUS

_EXTENSION = "extensions/capsule.js"


def plan_install(host: Host, plan: Plan, setup: Setup) -> None:
    source = shim_source(host, setup, Path(__file__).with_name("shim.js"))
    plan.write_beside(host.config_folder / _EXTENSION, source, "the extension, which also adds Capsule's tools")
    set_policy(plan, host.config_folder / "AGENTS.md", wanted=setup.global_policy)
    plan.notes.append(FOLDING_NOTE)


def plan_uninstall(host: Host, plan: Plan) -> None:
    plan.write_beside(host.config_folder / _EXTENSION, None, "Capsule's extension")
    set_policy(plan, host.config_folder / "AGENTS.md", wanted=False)


def check_install(host: Host, setup: Setup, cwd: Path) -> Iterator[Check]:
    content = [{"type": "text", "text": f"{FAILURE}\n\nCommand exited with code {STATUS}"}]
    call = {"tool_name": "bash", "tool_input": {"command": "./probe"}}
    return check_bridge(host, setup, {**call, "content": content, "is_error": True, "extensions": {}})
