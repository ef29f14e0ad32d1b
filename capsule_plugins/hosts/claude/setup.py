"""Capsule in Claude Code is a plugin, since only a plugin can have a module."""

import json
import re
from typing import Any

from capsule_core import __version__
from capsule_plugins.hosts import templates
from capsule_plugins.hosts.claude import footprint
from capsule_plugins.hosts.setup import documents
from capsule_plugins.hosts.setup.documents import Entry
from capsule_plugins.hosts.setup.hook_table import hook_groups
from capsule_plugins.hosts.setup.launchers import Setup, capsule_argv, cold_hook, write_launchers
from capsule_plugins.hosts.setup.plan import Plan
from capsule_plugins.hosts.setup.policy import set_policy

READ_TOOL = "mcp__plugin_capsule_capsule__capsule_read"
EXPAND_RULE = "Bash(capsule expand:*)"
DESCRIPTION = "Shorter tool output, with every original kept byte-exact."


def plugin_files(argv: list[str], module: str, hook_timeout: int) -> dict[str, Any]:
    """Give the JSON files of a plugin that starts Capsule by *argv*. *module* is relative to `hooks/`."""
    plugin = {"name": "capsule", "description": DESCRIPTION}
    groups = hook_groups("claude", cold_hook("claude", argv), hook_timeout)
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
    source = (templates.FOLDER / "claude/module.js").read_text(encoding="utf-8")
    return re.sub(r"(?<=const TIMEOUT_SECONDS = )\d+", str(hook_timeout), source)


def plan_install(plan: Plan, setup: Setup) -> None:
    write_launchers(plan, setup)
    for name, content in plugin_files(capsule_argv(plan.folder, setup), "./module.js", setup.hook_timeout).items():
        plan.write(plan.folder / name, json.dumps(content, indent=2) + "\n", "the plugin: hooks and the server")
    module = module_source(setup.hook_timeout)
    plan.write(
        plan.folder / "hooks/module.js",
        module,
        "the plugin's module, which shortens results and asks the host for permission",
    )
    entries = [
        Entry(("extraKnownMarketplaces", "capsule"), {"source": {"source": "directory", "path": str(plan.folder)}}),
        Entry(("enabledPlugins", "capsule@capsule"), True),
        Entry(("permissions", "allow"), READ_TOOL, listed=True, shared=True),
        Entry(("permissions", "allow"), EXPAND_RULE, listed=True, shared=True),
    ]
    why = "enables the plugin, and pre-approves capsule_read and `capsule expand`"
    plan.edit(plan.folder.parent / "settings.json", entries, why, footprint.settings)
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
