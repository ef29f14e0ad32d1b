"""Install the skill that teaches a model Capsule's shell commands."""

import re
from importlib.resources import files

from capsule_plugins.kit.hosts import Host
from capsule_plugins.kit.hosts.footer import launcher_word
from capsule_plugins.kit.hosts.install.plan import Plan

NAME = "capsule-cli"


def skill_text(host: Host) -> str:
    """Give `SKILL.md` as this host gets it: without the sections on commands that cannot run here."""
    source = (files("capsule_plugins.kit.hosts.install") / "SKILL.md").read_text(encoding="utf-8")
    head, *sections = re.split(r"(?m)^(?=## capsule )", source)
    if not host.lists_skill:
        head = head.replace("\n---\n", "\ndisable-model-invocation: true\n---\n", 1)
    usable = {name for name, action in host.engine.actions.items() if action.is_available()}
    kept = [section for section in sections if section.split()[2] in usable]
    return "".join([head.replace("@LAUNCHER@", launcher_word(host)), *kept])


def set_skill(plan: Plan, host: Host, *, wanted: bool) -> None:
    if home := host.skill_home:
        why = "the skill, which explains Capsule's shell commands and allows nothing" if wanted else "Capsule's skill"
        plan.write_beside(home / NAME / "SKILL.md", skill_text(host) if wanted else None, why)
        plan.made_folders += [home, home / NAME]
