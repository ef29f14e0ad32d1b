"""Copilot CLI as a host."""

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


class Copilot(Host):
    name = "copilot"
    title = "Copilot CLI"
    session_variable = "COPILOT_AGENT_SESSION_ID"
    allows_comments = True
    extends_path = False

    def answer(self, fields: Fields, meta: Fields | None) -> Answer:
        if "context_window" in fields:  # The status line's command gets these.
            from capsule_plugins.kit.hosts import person

            return Answer(person.status_line(self.engine, fields["session_id"], Path(fields["cwd"])).encode())
        from capsule_plugins.hosts.copilot.hooks import CopilotExchange

        return CopilotExchange(self, fields).answer()

    def limits(self, call: ToolCall, exit_code: int | None) -> HostLimits | None:
        from capsule_plugins.hosts.copilot.results import default_limits

        return default_limits(call, exit_code)

    @property
    def config_folder(self) -> Path:
        return self.folder_in("COPILOT_HOME", ".copilot")

    @property
    def skill_home(self) -> Path:
        return self.config_folder / "skills"

    def plan_install(self, plan: Plan, setup: Setup) -> None:
        from capsule_plugins.hosts.copilot.install import plan_install

        plan_install(self, plan, setup)

    def plan_uninstall(self, plan: Plan) -> None:
        from capsule_plugins.hosts.copilot.install import plan_uninstall

        plan_uninstall(self, plan)

    def plan_project(self, plan: Plan, top: Path, *, wanted: bool) -> None:
        from capsule_plugins.hosts.copilot.project import plan_project

        plan_project(plan, top, wanted=wanted)

    def checks(self, plan: Plan, setup: Setup, cwd: Path) -> Iterable[Check]:
        from capsule_plugins.hosts.copilot.install import check_install

        return () if plan.changes else check_install(self, setup, cwd)

    def logs(self) -> LogFormat:
        from capsule_plugins.hosts.copilot.logs import CopilotLogs

        return CopilotLogs(self.config_folder)

    def session_of(self, log: Path) -> str:
        return log.parent.name


@hookimpl
def capsule_hosts(engine: Engine) -> list[Host]:
    return [Copilot(engine)]
