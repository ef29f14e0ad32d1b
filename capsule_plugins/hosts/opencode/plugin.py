"""OpenCode as a host."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from capsule_core import hookimpl
from capsule_plugins.kit.hosts import Answer, Host

if TYPE_CHECKING:
    from collections.abc import Iterable

    from capsule_core import Engine, HostLimits
    from capsule_core.events import ToolCall
    from capsule_core.logs import LogFormat
    from capsule_core.plugin import Check
    from capsule_plugins.kit.hosts.fields import Fields
    from capsule_plugins.kit.hosts.install.launchers import Setup
    from capsule_plugins.kit.hosts.install.plan import Plan


class OpenCode(Host):
    name = "opencode"
    title = "OpenCode"
    session_variable = "CAPSULE_OPENCODE_SESSION"

    def answer(self, fields: Fields, meta: Fields | None) -> Answer:
        from capsule_plugins.hosts.opencode.hooks import OpenCodeExchange

        return OpenCodeExchange(self, fields).answer()

    def limits(self, call: ToolCall, exit_code: int | None) -> HostLimits | None:
        from capsule_plugins.hosts.opencode.results import default_limits

        return default_limits(call, exit_code)

    @property
    def config_folder(self) -> Path:
        return self.folder_in("XDG_CONFIG_HOME", ".config") / "opencode"

    @property
    def skill_home(self) -> Path:
        return self.config_folder / "skills"

    def plan_install(self, plan: Plan, setup: Setup) -> None:
        from capsule_plugins.hosts.opencode.install import plan_shim

        plan_shim(self, plan, setup)

    def plan_uninstall(self, plan: Plan) -> None:
        from capsule_plugins.hosts.opencode.install import plan_shim

        plan_shim(self, plan, None)

    def checks(self, plan: Plan, setup: Setup, cwd: Path) -> Iterable[Check]:
        from capsule_plugins.hosts.opencode.install import check_install

        return () if plan.changes else check_install(self, setup, cwd)

    def fold_threshold(self, *, switched_on: bool) -> int | None:
        return 0

    def logs(self) -> LogFormat:
        from capsule_plugins.hosts.opencode.logs import OpenCodeLogs

        return OpenCodeLogs(self.folder_in("XDG_DATA_HOME", ".local/share") / "opencode")


@hookimpl
def capsule_hosts(engine: Engine) -> list[Host]:
    return [OpenCode(engine)]
