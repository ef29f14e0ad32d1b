"""Gemini CLI as a host."""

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


class Gemini(Host):
    name = "gemini"
    title = "Gemini CLI"
    has_readers = False
    extends_path = False
    own_files = ("gemini-extension.json", "hooks/hooks.json", "commands/capsule-cli.toml")

    def answer(self, fields: Fields, meta: Fields | None) -> Answer:
        from capsule_plugins.hosts.gemini.hooks import GeminiExchange

        return GeminiExchange(self, fields).answer()

    def limits(self, call: ToolCall, exit_code: int | None) -> HostLimits | None:
        from capsule_plugins.hosts.gemini.results import default_limits

        return default_limits(call, exit_code)

    def shell_project(self) -> Path | None:
        if not self.engine.environ.get("GEMINI_CLI"):
            return None
        from capsule_plugins.hosts.gemini.config import project_above

        return project_above(self.engine)

    @property
    def config_folder(self) -> Path:
        return self.folder_in("GEMINI_CLI_HOME", "") / ".gemini"

    @property
    def own_folder(self) -> Path:
        return self.config_folder / "extensions/capsule"

    def plan_install(self, plan: Plan, setup: Setup) -> None:
        from capsule_plugins.hosts.gemini.install import plan_install

        plan_install(self, plan, setup)

    def plan_uninstall(self, plan: Plan) -> None:
        from capsule_plugins.hosts.gemini.install import plan_uninstall

        plan_uninstall(self, plan)

    def checks(self, plan: Plan, setup: Setup, cwd: Path) -> Iterable[Check]:
        from capsule_plugins.hosts.gemini.install import check_install

        return () if plan.changes else check_install(self, setup, cwd)

    def logs(self) -> LogFormat:
        from capsule_plugins.hosts.gemini.logs import GeminiLogs

        return GeminiLogs(self.config_folder)

    def session_of(self, log: Path) -> str:
        from capsule_plugins.hosts.gemini.logs import session_of

        return session_of(log)


@hookimpl
def capsule_hosts(engine: Engine) -> list[Host]:
    return [Gemini(engine)]
