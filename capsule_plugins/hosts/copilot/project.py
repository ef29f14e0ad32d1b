"""Set Capsule up in a repository's hooks for Copilot CLI."""

import json
from pathlib import Path

from capsule_plugins.kit.hosts.install import project
from capsule_plugins.kit.hosts.install.plan import Plan

_EVENTS = ("sessionStart", "userPromptSubmitted", "postToolUse", "preCompact")


def plan_project(plan: Plan, top: Path, *, wanted: bool) -> None:
    bash, powershell = project.hook_lines("copilot", "COPILOT_HOME", ".copilot")
    hook = {"type": "command", "bash": bash, "powershell": powershell, "timeoutSec": project.TIMEOUT_SECONDS}
    hooks = {event: [hook] for event in _EVENTS}
    content = {"version": 1, "description": "Written by `capsule install copilot --project`.", "hooks": hooks}
    text = json.dumps(content, indent=2) + "\n" if wanted else None
    plan.write_beside(top / ".github/hooks/capsule.json", text, "Capsule's hooks")
