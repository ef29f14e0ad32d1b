"""Tiny Agent as a host."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from capsule_core import Engine, Reader, hookimpl
from capsule_core.events import AfterTool, BeforeCompaction, ToolCall
from capsule_plugins.kit.hosts import Answer, Host
from capsule_plugins.kit.hosts.install.documents import Entry
from capsule_plugins.kit.hosts.install.launchers import Setup, capsule_argv
from capsule_plugins.kit.hosts.install.plan import Plan


class TinyAgent(Host):
    name = "tinyagent"
    title = "Tiny Agent"
    session_variable = "TINYAGENT_SESSION"

    def answer(self, fields: Mapping[str, Any], meta: Mapping[str, Any] | None) -> Answer:
        cwd = Path(fields["cwd"])
        project = Path(self.session(fields["session"], cwd).project)
        where: dict[str, Any] = {"host": self.name, "reader": Reader(fields["session"]), "cwd": cwd, "project": project}
        if fields["event"] == "compact":
            return Answer({}, self.engine.handle(BeforeCompaction(**where)).commit)
        call, status = ToolCall(kind="shell", command=fields["command"]), fields["status"]
        event = AfterTool(
            **where, call=call, output=fields["output"], exit_code=status, limits=self.limits(call, status)
        )
        outcome = self.engine.handle(event)
        is_shortened = outcome.view and outcome.view.shortened
        return Answer({"text": outcome.view.text} if is_shortened else {}, outcome.commit)

    @property
    def config_folder(self) -> Path:
        return Path(self.engine.environ.get("HOME") or Path.home(), ".tinyagent")

    def plan_install(self, plan: Plan, setup: Setup) -> None:
        hook = Entry(("hook",), [*capsule_argv(plan.folder, setup), "hook", self.name])
        plan.edit(self.config_folder / "settings.json", [hook], "adds Capsule's hook", own_entries)

    def plan_uninstall(self, plan: Plan) -> None:
        plan.edit(self.config_folder / "settings.json", [], "Capsule's hook goes", own_entries)


def own_entries(settings: dict[str, Any]) -> Iterator[Entry]:
    """Recognise Capsule's hook in a file that came from another machine."""
    if settings.get("hook", [])[-2:] == ["hook", "tinyagent"]:
        yield Entry(("hook",), settings["hook"])


@hookimpl
def capsule_hosts(engine: Engine) -> list[Host]:
    return [TinyAgent(engine)]
