"""Set Capsule up in a repository's settings for Claude Code."""

from pathlib import Path

from capsule_plugins.hosts.claude.install import EXPAND_RULE
from capsule_plugins.kit.hosts.install import project
from capsule_plugins.kit.hosts.install.documents import Entry
from capsule_plugins.kit.hosts.install.hook_table import WARM_EVENTS
from capsule_plugins.kit.hosts.install.plan import Plan

_EVENTS = ("SessionStart", "PreCompact", *WARM_EVENTS, "PostToolUseFailure")


def plan_project(plan: Plan, top: Path, *, wanted: bool) -> None:
    line, _ = project.hook_lines("claude", "CLAUDE_CONFIG_DIR", ".claude")
    # Other agents run the hooks in this file too, and would ignore their answers.
    command = f'[ -n "$CLAUDE_CODE_ENTRYPOINT" ] && {line}'
    group = {"hooks": [{"type": "command", "command": command, "timeout": project.TIMEOUT_SECONDS}]}
    rule = Entry(("permissions", "allow"), EXPAND_RULE, listed=True, shared=True)
    project.set_hooks(plan, top / ".claude/settings.json", dict.fromkeys(_EVENTS if wanted else (), group), [rule])
    plan.notes += ["`capsule expand` is pre-approved. It gives back this project's stored output."] if wanted else []
