"""Install Capsule in Claude Code, as a plugin, since only a plugin can have a module."""

import json
import re
from pathlib import Path
from typing import Any

from capsule_core import __version__
from capsule_plugins.hosts.claude import footprint, prefix
from capsule_plugins.hosts.claude.tools import READ_TOOL
from capsule_plugins.kit.hosts import Host
from capsule_plugins.kit.hosts.fields import Fields, table
from capsule_plugins.kit.hosts.install import documents
from capsule_plugins.kit.hosts.install.documents import Entry
from capsule_plugins.kit.hosts.install.hook_table import TOOL_FIELDS, WARM_EVENTS, cold_groups, warm_group
from capsule_plugins.kit.hosts.install.launchers import Setup, capsule_argv
from capsule_plugins.kit.hosts.install.plan import FOLDING_NOTE, Plan
from capsule_plugins.kit.hosts.install.policy import set_policy

EXPAND_RULE = "Bash(capsule expand:*)"
DESCRIPTION = "Shorter tool output, with every original kept byte-exact."
_RUN_SCRIPT = "import sys; exec(open(sys.argv.pop(1), 'rb').read())"


def cold_hook(argv: list[str]) -> dict[str, Any]:
    """Give the fields of a hook that starts Capsule by *argv*, with no shell.

    Python exits with 2 if a script is missing, as after an uninstall, and with that status a hook blocks the host.
    """
    start = [*argv[:-1], "-c", _RUN_SCRIPT, argv[-1]] if argv[-1].endswith(".py") else argv
    return {"command": start[0], "args": [*start[1:], "hook", "claude"]}


def _hook_groups(argv: list[str], timeout: int) -> dict[str, dict[str, Any]]:
    groups = cold_groups(cold_hook(argv), timeout)
    for event, fields in (WARM_EVENTS | {"PostToolUseFailure": (*TOOL_FIELDS, "error")}).items():
        # The module's calls to the server fire tool hooks too.
        matcher = {"matcher": "^(?!mcp__plugin_capsule_capsule__hook$)"} if "tool_name" in fields else {}
        sent = ("agent_id", "prompt_id", "permission_mode", *fields)
        groups[event] = matcher | warm_group("plugin:capsule:capsule", sent, timeout, host="claude")
    return groups


def plugin_files(argv: list[str], module: str, hook_timeout: int) -> dict[str, Any]:
    """Give the JSON files of a plugin that starts Capsule by *argv*. *module* is relative to `hooks/`."""
    plugin = {"name": "capsule", "description": DESCRIPTION}
    groups = _hook_groups(argv, hook_timeout)
    return {
        ".claude-plugin/marketplace.json": {
            "name": "capsule",
            "owner": {"name": "Capsule"},
            "plugins": [{**plugin, "source": "./"}],
        },
        ".claude-plugin/plugin.json": {
            **plugin,
            "version": __version__,
            "license": "MIT",
            "hooks": "./hooks/claude.json",
            "mcpServers": {"capsule": {"command": argv[0], "args": [*argv[1:], "mcp"]}},
        },
        "hooks/claude.json": {"modules": [module], "hooks": {event: [group] for event, group in groups.items()}},
    }


def module_source(hook_timeout: int) -> str:
    """The file is no template, since a clone that is loaded as a plugin uses it as it is."""
    source = Path(__file__).with_name("module.js").read_text(encoding="utf-8")
    return re.sub(r"(?<=const TIMEOUT_SECONDS = )\d+", str(hook_timeout), source)


def prefix_source(deferred: Fields) -> str:
    source = Path(__file__).with_name("prefix.js").read_text(encoding="utf-8")
    lists = json.dumps({name: deferred.get(name, []) for name in ("tools", "skills")})
    return re.sub(r"(?<=const DEFERRED = ).*", lambda _: lists, source) if deferred else source


def with_deferred(setup: Setup, host: Host) -> Setup:
    """Put what is to be deferred in the place of a fresh `--defer`. A later install keeps that choice."""
    is_fresh = setup.options.get("defer") is True
    return setup._replace(options={**setup.options, "defer": prefix.choose(host)}) if is_fresh else setup


def plan_install(plan: Plan, setup: Setup) -> None:
    for name, content in plugin_files(capsule_argv(plan.folder, setup), "./module.js", setup.hook_timeout).items():
        plan.write(plan.folder / name, json.dumps(content, indent=2) + "\n", "the plugin: hooks and the server")
    module = module_source(setup.hook_timeout)
    plan.write(
        plan.folder / "hooks/module.js",
        module,
        "the plugin's module, which shortens results and asks the host for permission",
    )
    deferred = table(setup.options.get("defer"))
    plan.write(plan.folder / "hooks/prefix.js", prefix_source(deferred), "the part of the module behind --defer")
    plan.notes.append(prefix.describe(deferred))
    entries = [
        Entry(("extraKnownMarketplaces", "capsule"), {"source": {"source": "directory", "path": str(plan.folder)}}),
        Entry(("enabledPlugins", "capsule@capsule"), True),
        Entry(("permissions", "allow"), READ_TOOL, listed=True, shared=True),
        Entry(("permissions", "allow"), EXPAND_RULE, listed=True, shared=True),
    ]
    why = "enables the plugin, and pre-approves capsule_read and `capsule expand`"
    plan.edit(plan.folder.parent / "settings.json", entries, why, footprint.settings)
    plan.notes.append(FOLDING_NOTE)
    _forget_plugin(plan, unless_at=str(plan.folder))
    set_policy(plan, plan.folder.parent / "CLAUDE.md", wanted=setup.global_policy)


def plan_uninstall(plan: Plan) -> None:
    plan.edit(plan.folder.parent / "settings.json", [], "Capsule's entries go", footprint.settings)
    set_policy(plan, plan.folder.parent / "CLAUDE.md", wanted=False)
    _forget_plugin(plan)


def _forget_plugin(plan: Plan, unless_at: str = "") -> None:
    """The host copies the marketplace and the plugin into lists of its own, and would go on looking for them."""
    lists = plan.folder.parent / "plugins"
    places = {"known_marketplaces.json": ("capsule",), "installed_plugins.json": ("plugins", "capsule@capsule")}
    known = documents.load(lists / "known_marketplaces.json").get("capsule")
    if not footprint.is_own_marketplace(known) or documents.lookup(known, "source", "path") == unless_at:
        return
    for name, keys in places.items():
        if (found := documents.lookup(documents.load(path := lists / name), *keys)) is not None:
            plan.write(path, documents.edited(path, path.read_bytes(), remove=[Entry(keys, found)]), "its entry goes")
