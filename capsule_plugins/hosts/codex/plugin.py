"""Codex as a host."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from capsule_core import hookimpl
from capsule_plugins.kit.hosts import Answer, Host

if TYPE_CHECKING:
    from collections.abc import Iterable

    from capsule_core import Caller, Engine, HostLimits
    from capsule_core.events import ToolCall
    from capsule_core.logs import LogFormat
    from capsule_core.plugin import Check, SettingsSection
    from capsule_plugins.kit.hosts import SkillFolder
    from capsule_plugins.kit.hosts.fields import Fields
    from capsule_plugins.kit.hosts.install.launchers import Setup
    from capsule_plugins.kit.hosts.install.plan import Plan
    from capsule_plugins.kit.hosts.spending import Advice, Spending


class Codex(Host):
    name = "codex"
    title = "Codex"
    session_variable = "CODEX_SESSION_ID"
    mcp_client = "codex"
    # With these, each call's metadata has the sandbox that is in force, and the host's own program.
    mcp_capabilities = ("codex/sandbox-state-meta", "codex/sandbox-launcher")
    own_files = (".zshenv",)
    install_flags: ClassVar = {
        "fold": "fold old history at a threshold, through a feature that Codex calls unfinished.",
        "wait": "hold a poll for up to a minute, until its command ends or you type.",
    }

    def answer(self, fields: Fields, meta: Fields | None) -> Answer:
        from capsule_plugins.hosts.codex.hooks import answer

        return answer(self, fields, meta)

    def limits(self, call: ToolCall, exit_code: int | None) -> HostLimits | None:
        from capsule_plugins.hosts.codex.limits import output_limits

        if call.kind == "shell" and call.name == "exec":
            from capsule_plugins.hosts.codex.cells import only_prints

            return output_limits() if only_prints(str(call.arguments.get("input"))) else None
        return output_limits() if call.kind == "shell" else None

    @property
    def defers_tools(self) -> bool:
        return True

    def caller(self, meta: Fields, *, preapproved: bool) -> Caller:
        from capsule_plugins.hosts.codex.permissions import caller_of

        return caller_of(meta, self)

    @property
    def config_folder(self) -> Path:
        from capsule_plugins.hosts.codex.config import config_folder

        return config_folder(self.engine.environ)

    @property
    def skill_home(self) -> Path:
        # Not `~/.agents/skills`, which other hosts read too.
        return self.config_folder / "skills"

    def complete_setup(self, plan: Plan, setup: Setup) -> Setup:
        from capsule_plugins.hosts.codex.install import with_startup_files

        return with_startup_files(plan, setup, self.engine.environ)

    def plan_install(self, plan: Plan, setup: Setup) -> None:
        from capsule_plugins.hosts.codex.install import plan_install

        plan_install(plan, setup, self.engine)

    def plan_uninstall(self, plan: Plan) -> None:
        from capsule_plugins.hosts.codex.install import plan_uninstall

        plan_uninstall(plan)

    def plan_project(self, plan: Plan, top: Path, *, wanted: bool) -> None:
        from capsule_plugins.hosts.codex.project import plan_project

        plan_project(plan, top, wanted=wanted)

    def checks(self, plan: Plan, setup: Setup, cwd: Path) -> Iterable[Check]:
        from capsule_plugins.hosts.codex.checks import check_install

        return check_install(self, plan, setup, cwd)

    def check_without_install(self) -> Check | None:
        from capsule_plugins.hosts.codex.checks import check_plugin

        return check_plugin(self)

    def logs(self) -> LogFormat:
        from capsule_plugins.hosts.codex.logs import CodexLogs

        return CodexLogs(self.config_folder)

    def fold_threshold(self, *, switched_on: bool) -> int | None:
        from capsule_plugins.hosts.codex.config import CodexSettings

        is_on = switched_on or (self.installed_options() or {}).get("fold")
        return self.engine.settings(CodexSettings).codex_fold_tokens if is_on else None

    def advice(self, spending: Spending) -> Iterable[Advice]:
        from capsule_plugins.hosts.codex.advice import advice

        return advice(self, spending)

    def skill_folders(self, project: list[Path], problems: list[str]) -> Iterable[SkillFolder]:
        from capsule_plugins.hosts.codex.skills import skill_folders
        from capsule_plugins.kit.roots import home_folder

        return skill_folders(project, home_folder(self.engine.environ), self.config_folder, problems)


@hookimpl
def capsule_hosts(engine: Engine) -> list[Host]:
    return [Codex(engine)]


@hookimpl
def capsule_settings() -> list[type[SettingsSection]]:
    from capsule_plugins.hosts.codex.config import CodexSettings

    return [CodexSettings]
