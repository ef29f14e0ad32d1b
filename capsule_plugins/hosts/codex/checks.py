"""What in Codex's own settings keeps Capsule's hooks from running."""

from collections.abc import Iterator

from capsule_core import Check
from capsule_plugins.hosts.codex import trust
from capsule_plugins.hosts.codex.setup import groups_for
from capsule_plugins.hosts.setup import documents
from capsule_plugins.hosts.setup.launchers import Setup
from capsule_plugins.hosts.setup.plan import Plan


def check_trust(plan: Plan, setup: Setup) -> Iterator[Check]:
    hooks_file, config_file = plan.folder.parent / "hooks.json", plan.folder.parent / "config.toml"
    hooks, config = documents.load(hooks_file), documents.load(config_file)
    if False in (
        documents.lookup(config, "features", "hooks"),
        documents.lookup(config, "mcp_servers", "capsule", "enabled"),
    ):
        fix = "Take that out, or fall back on `capsule install codex --global-policy`."
        yield Check("codex hooks", f"{config_file} switches off all hooks, or the server", fix)
    # Where Codex could be asked, a hash that is out of date shows as a change that an install would make.
    planned = next((change.after for change in plan.changes if change.path == config_file), None)
    wanted = documents.parse(config_file, planned) if planned else config
    skipped = []
    for event, group in groups_for(plan.folder, setup).items():
        if group in (documents.lookup(hooks, "hooks", event) or []):
            keys = ("hooks", "state", trust.key_of(hooks_file, hooks, event, group))
            state = documents.lookup(config, *keys) or {}
            if "trusted_hash" not in state or state != documents.lookup(wanted, *keys) or state.get("enabled") is False:
                skipped.append(event)
    if skipped:
        fix = "Trust and enable them with /hooks in Codex, or run `capsule install codex`."
        yield Check("codex trust", f"Codex skips these hooks as untrusted or disabled: {', '.join(skipped)}", fix)
