"""What `doctor` says of a host."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from capsule_core import CapsuleError
from capsule_core.plugin import Check
from capsule_plugins.kit.hosts import Host
from capsule_plugins.kit.hosts.install.installer import plan_files
from capsule_plugins.kit.hosts.install.launchers import Setup
from capsule_plugins.kit.hosts.install.plan import Plan
from capsule_plugins.kit.hosts.install.project import plan_project


def check_host(host: Host, cwd: Path) -> Iterator[Check]:
    try:
        yield from _check_install(host, cwd)
    except (CapsuleError, OSError) as error:
        yield Check(host.name, str(error), f"Correct that, then run `capsule install {host.name}`.")


def _check_project(host: Host, cwd: Path) -> Check | None:
    """Give a finding if the repository that holds *cwd* sets Capsule up."""
    try:
        files = ", ".join(str(change.path) for change in plan_project(host, cwd, wanted=False).changes)
    except CapsuleError:
        return None
    if files and not shutil.which("capsule", path=host.engine.environ.get("PATH", "")):
        return Check(
            host.name, f"{files} needs `capsule` on PATH", f"Put it there, or run `capsule install {host.name}`."
        )
    detail = f"set up for this repository by {files}; `capsule install {host.name}` adds what a repository cannot hold"
    return Check(host.name, detail) if files else None


def _check_install(host: Host, cwd: Path) -> Iterator[Check]:
    plan, reinstall = Plan(host.own_folder, comments=host.allows_comments), f"Run `capsule install {host.name}`."
    if not plan.record:
        host.plan_uninstall(plan)
        if names := ", ".join(str(change.path) for change in plan.changes):
            fix = f"Run `capsule install {host.name}`, or `capsule uninstall {host.name}`."
            yield Check(host.name, f"an install that is not on this machine has left entries in {names}", fix)
        else:
            absent = Check(host.name, f"not set up; `capsule install {host.name}` does that")
            yield host.check_without_install() or _check_project(host, cwd) or absent
        return
    setup = Setup.from_record(plan.record["setup"])
    if not os.access(setup.python, os.X_OK):
        yield Check(host.name, f"its hooks start {setup.python}, which is gone", reinstall)
        return
    plan_files(host, plan, setup)
    if plan.changes:
        names = ", ".join(str(change.path) for change in plan.changes)
        yield Check(host.name, f"Capsule's part is missing or out of date in {names}", reinstall)
    else:
        is_default = Path(setup.state) == host.engine.state.path
        elsewhere = "" if is_default else f"; without CAPSULE_STATE it uses {setup.state}"
        yield Check(host.name, f"installed in {host.config_folder}{elsewhere}")
    yield from host.checks(plan, setup, cwd)
