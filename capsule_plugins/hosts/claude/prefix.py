"""Shorten the fixed start of every request: defer the tools, and describe only the skills, that the logs never use.

A deferred tool loads through ToolSearch. A skill keeps its name, and its description comes with a prompt that it fits.
"""

import collections
import re
from typing import NamedTuple

from capsule_core import Caller, Engine, HostLimits
from capsule_core.events import Prompt, Reply
from capsule_core.plugin import SettingsError
from capsule_plugins.kit.hosts import Host
from capsule_plugins.kit.hosts.fields import Fields, table
from capsule_plugins.kit.hosts.meter import token_scale
from capsule_plugins.kit.hosts.spending import Spending

TOOL_CHARS = {"Agent": 5494, "ListAgents": 2020, "ReportFindings": 2630, "ScheduleWakeup": 4799, "Workflow": 5863}
"""The tools that the host sends with every request though most work needs none, and the sizes of their schemas."""
_CHARS_A_TOKEN = 4.4
_NEWEST_LOGS, _MOST_BYTES = 200, 512 * 2**20
_LISTED = re.compile(r"- (\S+): (.+)", re.DOTALL)
_DESCRIPTION_CHARS = 400


class Unused(NamedTuple):
    tools: list[str]
    skills: list[str]
    worth: float
    """What leaving them out would have saved, in input tokens."""


def unused(spending: Spending, engine: Engine) -> Unused:
    tools = [name for name in TOOL_CHARS if name not in spending.tools]
    tokens = sum(TOOL_CHARS[name] for name in tools) / _CHARS_A_TOKEN * spending.carriage
    skills = set()
    for line, carriage in spending.listed.items():
        if (listed := _LISTED.match(line)) and listed[1].rpartition(":")[2] not in spending.skills:
            skills.add(listed[1])
            tokens += engine.count_tokens(listed[2]) * carriage
    return Unused(tools, sorted(skills), tokens * token_scale(spending.model))


def choose(host: Host) -> Fields:
    """Read the newest logs, and give what an install is to defer, with its share of their bill."""
    logs, spending, room = host.logs(), Spending(host.engine), _MOST_BYTES
    assert logs
    for file in sorted(logs.find(), key=lambda file: -file.modified)[:_NEWEST_LOGS]:
        if file.size <= room:
            room -= file.size
            collections.deque(spending.watch(logs.read(file.path)), maxlen=0)
    if not (bill := sum(spending.bill.values())):
        raise SettingsError(
            f"--defer goes by what you use, and {host.config_folder} has no log of that yet. Leave it out for now."
        )
    found = unused(spending, host.engine)
    return {"tools": found.tools, "skills": found.skills, "logs": spending.logs, "share": round(found.worth / bill, 4)}


def describe(chosen: Fields) -> str:
    """Say in an install's plan what is deferred."""
    if not chosen:
        return "--defer leaves out tools and skills that you never use. `capsule audit` says what that is worth."
    return (
        f"Unused in your logs ({chosen['logs']} read), and deferred in new conversations: "
        f"the tools {', '.join(chosen['tools']) or '(none)'}, and the descriptions of {len(chosen['skills'])} skills.\n"
        f"That would have saved about {chosen['share']:.1%} of their bill. All stay usable; --no-defer undoes it."
    )


def route(event: Prompt, host: Host) -> Reply | None:
    """Describe the skill that fits a prompt, if the listing has only its name."""
    engine, deferred = host.engine, table((host.installed_options() or {}).get("defer")).get("skills")
    if not (deferred and event.reader and event.text.strip() and "skills" in engine.actions):
        return None
    caller = Caller(cwd=event.cwd, project=event.project, host=HostLimits(host.name))
    skill = engine.call("skills", {"query": event.text.strip()[:2_000]}, caller=caller).data["skill"]
    if not skill or skill["name"] not in deferred or engine.was_shown(event.reader, "skill", skill["name"]):
        return None
    engine.mark_shown(event.reader, "skill", skill["name"])
    return Reply(context=f"The skill {skill['name']} may fit: {skill['description'][:_DESCRIPTION_CHARS]}")
