"""Set Capsule up in a repository's hooks for Codex.

The shell's start-up file is left out: naming it would replace every colleague's own `BASH_ENV`.
"""

from pathlib import Path

from capsule_plugins.kit.hosts.install import project
from capsule_plugins.kit.hosts.install.hook_table import WARM_EVENTS
from capsule_plugins.kit.hosts.install.plan import Plan

_EVENTS = ("SessionStart", "PreCompact", *WARM_EVENTS)
_NOTE = (
    "Codex skips a repository's hooks until each person trusts them with /hooks.\n"
    "In code mode, which most of its models use, output is shortened only after `capsule install codex`."
)


def plan_project(plan: Plan, top: Path, *, wanted: bool) -> None:
    line, powershell = project.hook_lines("codex", "CODEX_HOME", ".codex")
    handler = {"type": "command", "command": line, "commandWindows": powershell, "timeout": project.TIMEOUT_SECONDS}
    groups = {event: {"hooks": [handler]} for event in _EVENTS if wanted}
    project.set_hooks(plan, top / ".codex/hooks.json", groups)
    plan.notes += [_NOTE] if wanted else []
