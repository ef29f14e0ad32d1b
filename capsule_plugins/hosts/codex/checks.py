"""What `doctor` checks in Codex: trust in the hooks, the shell wrapper, and the last session."""

import functools
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from capsule_core.plugin import Check
from capsule_plugins.hosts.codex import buffers, fold_setup, trust
from capsule_plugins.hosts.codex.config import CodexSettings
from capsule_plugins.hosts.codex.hooks import CodexExchange
from capsule_plugins.hosts.codex.install import cold_hook, groups_for, startup_variables
from capsule_plugins.kit.hosts import Host, sessions
from capsule_plugins.kit.hosts.fields import table
from capsule_plugins.kit.hosts.install import documents
from capsule_plugins.kit.hosts.install.last_session import check_session, last_session_id
from capsule_plugins.kit.hosts.install.launchers import Setup
from capsule_plugins.kit.hosts.install.plan import Plan
from capsule_plugins.kit.hosts.install.probe import FAILING, SECONDS, Probe, probing
from capsule_plugins.kit.hosts.other_hooks import AFTER, HARMLESS_FIX


def check_install(host: Host, plan: Plan, setup: Setup, cwd: Path) -> Iterator[Check]:
    yield from _check_trust(plan, setup)
    if threshold := fold_setup.threshold_in(host.config_folder):
        yield Check("codex folding", f"at {threshold:,} tokens")
    elif setup.options.get("fold"):
        fix = "Run `capsule install codex` with --fold to turn it on again, or with --no-fold."
        yield Check("codex folding", "it was switched off, as the history could not have been restored", fix)
    if plan.changes:
        return
    with probing(host, setup) as probe:
        yield probe.check_hook(cold_hook(probe.argv))
        if os.name == "posix":
            is_on = host.engine.settings(CodexSettings).codex_wrapper
            yield probe.check("shell wrapper", functools.partial(_try_wrapper, probe, plan.folder), on=is_on)
    session_id = last_session_id(host)
    yield check_session(host, session_id)
    fields = {"session_id": session_id if sessions.find(host.engine, session_id) else "", "cwd": str(cwd)}
    if hook := CodexExchange(host, fields).hook_on(AFTER, "Bash"):
        yield Check("codex hooks", f"{hook} may mask output, so no command's output is shortened", HARMLESS_FIX)


def check_plugin(host: Host) -> Check | None:
    config = documents.load(host.config_folder / "config.toml")
    plugins = table(config.get("plugins"))
    name = next((each for each in plugins if each.startswith("capsule@")), None)
    if not name or table(plugins[name]).get("enabled") is False:
        return None
    if not shutil.which("capsule"):
        fix = "Put it there, or run `capsule install codex`."
        return Check(host.name, f"the plugin {name} needs `capsule` on PATH", fix)
    if any(key.startswith(name) for key in documents.lookup(config, "hooks", "state") or {}):
        return Check(host.name, f"enabled as the plugin {name}; for code mode, also run `capsule install codex`")
    return Check(host.name, f"the hooks of the plugin {name} are untrusted", "Trust them with /hooks in Codex.")


def _try_wrapper(probe: Probe, own_folder: Path) -> str:
    held = buffers.prepare(str(probe.folder))
    probe.issue_ticket(buffers.instructions(held, FAILING, hold_ms=SECONDS * 1000, min_bytes=1))
    variables = {"CODEX_TOOL_CALL_ID": "probe", "SHLVL": "1", **startup_variables(own_folder)}
    return probe.try_failure([probe.shell, "-c", FAILING], variables)


def _check_trust(plan: Plan, setup: Setup) -> Iterator[Check]:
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
