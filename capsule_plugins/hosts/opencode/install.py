"""Install Capsule in OpenCode, as one plugin that also registers the server."""

import functools
from collections.abc import Iterator
from pathlib import Path

from capsule_core.plugin import Check
from capsule_plugins.kit.hosts import Host
from capsule_plugins.kit.hosts.install.bridged import check_bridge, set_shim
from capsule_plugins.kit.hosts.install.launchers import Setup
from capsule_plugins.kit.hosts.install.probe import FAILURE, STATUS

plan_shim = functools.partial(set_shim, shim=Path(__file__).with_name("shim.js"), place="plugins/capsule.js")


def check_install(host: Host, setup: Setup, cwd: Path) -> Iterator[Check]:
    call = {"tool_name": "bash", "tool_input": {"command": "./probe"}}
    return check_bridge(host, setup, {**call, "output": FAILURE, "metadata": {"exit": STATUS}})
