"""What `doctor` says of each host."""

import os
import shutil
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from capsule_core import CapsuleError, Check, Engine
from capsule_plugins.hosts.claude import presence
from capsule_plugins.hosts.codex import setup as codex
from capsule_plugins.hosts.codex import trust
from capsule_plugins.hosts.configuration import own_folder
from capsule_plugins.hosts.settings import HostSettings
from capsule_plugins.hosts.setup import documents
from capsule_plugins.hosts.setup.installer import TITLES, lay_out
from capsule_plugins.hosts.setup.launching import Setup
from capsule_plugins.hosts.setup.plan import Plan
from capsule_plugins.hosts.setup.probes import ProbeError, probe


def check_hosts(engine: Engine, cwd: Path) -> Iterator[Check]:
    for host in TITLES:
        try:
            yield from _check_host(host, engine, cwd)
        except (CapsuleError, OSError) as error:
            yield Check(host, str(error), f"Correct that, then run `capsule install {host}`.")


def _check_host(host: str, engine: Engine, cwd: Path) -> Iterator[Check]:
    plan, reinstall = Plan(own_folder(host, engine.environ)), f"Run `capsule install {host}`."
    if not plan.record:
        yield from _check_plugin_only(host, plan.folder.parent)
        return
    setup = Setup(**plan.record["setup"])
    if not os.access(setup.python, os.X_OK):
        yield Check(host, f"its hooks start {setup.python}, which is gone", reinstall)
        return
    lay_out(host, plan, setup, engine)
    yield from _check_trust(plan, setup) if host == "codex" else _check_hooks_allowed(plan.folder.parent, cwd)
    if plan.changes:
        names = ", ".join(str(change.path) for change in plan.changes)
        yield Check(host, f"Capsule's part is missing or out of date in {names}", reinstall)
        return
    elsewhere = "" if Path(setup.state) == engine.state.path else f"; without CAPSULE_STATE it uses {setup.state}"
    yield Check(host, f"installed in {plan.folder.parent}{elsewhere}")
    settings = engine.settings(HostSettings)

    def proved(name: str, attempt: Callable[[], str], *, on: bool = True, note: str = "") -> Check:
        try:
            return Check(f"{host} {name}", attempt() + note if on else "switched off")
        except (ProbeError, OSError) as error:
            return Check(f"{host} {name}", str(error), f"Reinstall Capsule's package if it is damaged. {reinstall}")

    with probe(host, plan.folder, setup) as prover:
        yield proved("hooks", prover.hook_command)
        if os.name == "posix" and host == "codex":
            yield proved("shell wrapper", prover.shell_wrapper, on=settings.codex_wrapper)
        elif os.name == "posix":
            yield proved("exit trap", prover.exit_trap, on=settings.claude_trap)
        if host == "claude":
            yield proved("module", prover.read_module, on=settings.claude_module, note=_last_call_of_module(engine))


def _last_call_of_module(engine: Engine) -> str:
    if when := presence.last_call(engine):
        return f"; the host last loaded it on {time.strftime('%Y-%m-%d at %H:%M', time.localtime(when))}"
    return "; no session has loaded it yet, and until one does a Read only loses ends that were shown earlier"


def _check_plugin_only(host: str, config: Path) -> Iterator[Check]:
    settings = documents.load(config / ("config.toml" if host == "codex" else "settings.json"))
    plugins = settings.get("plugins" if host == "codex" else "enabledPlugins") or {}
    name = next((each for each in plugins if each.startswith("capsule@")), None)
    if not name or False in (plugins[name], documents.lookup(plugins[name], "enabled")):
        yield Check(host, f"not set up; `capsule install {host}` does that")
    elif not shutil.which("capsule"):
        yield Check(
            host, f"the plugin {name} needs `capsule` on PATH", f"Put it there, or run `capsule install {host}`."
        )
    elif host == "claude":
        yield Check(host, f"enabled as the plugin {name}")
    elif any(key.startswith(name) for key in documents.lookup(settings, "hooks", "state") or {}):
        yield Check(host, f"enabled as the plugin {name}; for code mode, also run `capsule install codex`")
    else:
        yield Check(host, f"the hooks of the plugin {name} are untrusted", "Trust them with /hooks in Codex.")


def _check_hooks_allowed(config: Path, cwd: Path) -> Iterator[Check]:
    for path in (config / "settings.json", cwd / ".claude/settings.json", cwd / ".claude/settings.local.json"):
        settings = documents.load(path)
        if settings.get("disableAllHooks") or documents.lookup(settings, "enabledPlugins", "capsule@capsule") is False:
            fix = "Take that out, or fall back on `capsule install claude --global-policy`."
            yield Check("claude hooks", f"{path} switches off all hooks, or the plugin", fix)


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
    for event, group in codex.groups_for(plan.folder, setup).items():
        if group in (documents.lookup(hooks, "hooks", event) or []):
            keys = ("hooks", "state", trust.key_of(hooks_file, hooks, event, group))
            state = documents.lookup(config, *keys) or {}
            if "trusted_hash" not in state or state != documents.lookup(wanted, *keys) or state.get("enabled") is False:
                skipped.append(event)
    if skipped:
        fix = "Trust and enable them with /hooks in Codex, or run `capsule install codex`."
        yield Check("codex trust", f"Codex skips these hooks as untrusted or disabled: {', '.join(skipped)}", fix)
