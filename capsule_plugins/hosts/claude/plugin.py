"""Claude Code as a host."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from capsule_core import hookimpl
from capsule_core.events import Prompt
from capsule_plugins.kit.hosts import Answer, Host

if TYPE_CHECKING:
    from collections.abc import Iterable

    from capsule_core import Caller, Engine, HostLimits
    from capsule_core.events import Event, Reply, ToolCall
    from capsule_core.logs import LogFormat
    from capsule_core.plugin import Check, SettingsSection
    from capsule_plugins.kit.hosts import SkillFolder
    from capsule_plugins.kit.hosts.fields import Fields
    from capsule_plugins.kit.hosts.install.launchers import Setup
    from capsule_plugins.kit.hosts.install.plan import Plan
    from capsule_plugins.kit.hosts.spending import Advice, Spending


class ClaudeCode(Host):
    name = "claude"
    title = "Claude Code"
    session_variable = "CLAUDE_CODE_SESSION_ID"
    mcp_client = "claude-code"
    lists_hook_tool = True
    own_files = (
        ".claude-plugin/marketplace.json",
        ".claude-plugin/plugin.json",
        "hooks/claude.json",
        "hooks/module.js",
        "hooks/prefix.js",
    )
    install_flags: ClassVar = {"defer": "Defer the tools and the skills' descriptions that your logs never use."}

    def answer(self, fields: Fields, meta: Fields | None) -> Answer:
        from capsule_plugins.hosts.claude.hooks import ClaudeExchange
        from capsule_plugins.hosts.claude.results import with_objects

        return ClaudeExchange(self, fields if meta is None else with_objects(fields)).answer()

    def limits(self, call: ToolCall, exit_code: int | None) -> HostLimits | None:
        from capsule_plugins.hosts.claude.limits import default_limits

        return default_limits(call, exit_code)

    @property
    def defers_tools(self) -> bool:
        from capsule_plugins.hosts.claude.config import has_tool_search

        return has_tool_search(self.engine.environ)

    def caller(self, meta: Fields, *, preapproved: bool) -> Caller:
        from capsule_plugins.hosts.claude.permissions import caller_of

        return caller_of(meta, self.engine, preapproved=preapproved)

    @property
    def config_folder(self) -> Path:
        from capsule_plugins.hosts.claude.config import config_folder

        return config_folder(self.engine.environ)

    @property
    def skill_home(self) -> Path:
        # In the plugin, since other hosts also read the skills in `~/.claude`.
        return self.own_folder / "skills"

    def complete_setup(self, plan: Plan, setup: Setup) -> Setup:
        from capsule_plugins.hosts.claude.install import with_deferred

        return with_deferred(setup, self)

    def plan_install(self, plan: Plan, setup: Setup) -> None:
        from capsule_plugins.hosts.claude.install import plan_install

        plan_install(plan, setup)

    def plan_uninstall(self, plan: Plan) -> None:
        from capsule_plugins.hosts.claude.install import plan_uninstall

        plan_uninstall(plan)

    def plan_project(self, plan: Plan, top: Path, *, wanted: bool) -> None:
        from capsule_plugins.hosts.claude.project import plan_project

        plan_project(plan, top, wanted=wanted)

    def checks(self, plan: Plan, setup: Setup, cwd: Path) -> Iterable[Check]:
        from capsule_plugins.hosts.claude.checks import check_install

        return check_install(self, plan, setup, cwd)

    def check_without_install(self) -> Check | None:
        from capsule_plugins.hosts.claude.checks import check_plugin

        return check_plugin(self)

    def logs(self) -> LogFormat:
        from capsule_plugins.hosts.claude.logs import ClaudeLogs

        return ClaudeLogs(self.config_folder)

    def fold_threshold(self, *, switched_on: bool) -> int | None:
        return 0

    def advice(self, spending: Spending) -> Iterable[Advice]:
        from capsule_plugins.hosts.claude.advice import advice

        return advice(self, spending)

    def skill_folders(self, project: list[Path], problems: list[str]) -> Iterable[SkillFolder]:
        from capsule_plugins.hosts.claude.skills import skill_folders

        return skill_folders(project, self.config_folder, problems)


@hookimpl
def capsule_hosts(engine: Engine) -> list[Host]:
    return [ClaudeCode(engine)]


@hookimpl
def capsule_event(event: Event, engine: Engine) -> Reply | None:
    if not (isinstance(event, Prompt) and event.host == ClaudeCode.name):
        return None
    from capsule_plugins.hosts.claude.prefix import route

    return route(event, ClaudeCode(engine))


@hookimpl
def capsule_settings() -> list[type[SettingsSection]]:
    from capsule_plugins.hosts.claude.config import ClaudeSettings

    return [ClaudeSettings]
