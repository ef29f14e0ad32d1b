"""What `doctor` says of each host."""

import os
import shutil
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from capsule_core import CapsuleError, Check, Engine
from capsule_core.logs import Request
from capsule_plugins.hosts import sessions
from capsule_plugins.hosts.calls import exchange_for
from capsule_plugins.hosts.claude.checks import check_hooks_allowed
from capsule_plugins.hosts.codex.checks import check_trust
from capsule_plugins.hosts.configuration import own_folder
from capsule_plugins.hosts.other_hooks import AFTER
from capsule_plugins.hosts.settings import HostSettings
from capsule_plugins.hosts.setup import documents
from capsule_plugins.hosts.setup.installer import TITLES, lay_out
from capsule_plugins.hosts.setup.launchers import Setup
from capsule_plugins.hosts.setup.plan import RECORD, Plan
from capsule_plugins.hosts.setup.probes import ProbeError, probe

_ID_CHARS = 36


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
    yield from check_trust(plan, setup) if host == "codex" else check_hooks_allowed(engine, cwd)
    if plan.changes:
        names = ", ".join(str(change.path) for change in plan.changes)
        yield Check(host, f"Capsule's part is missing or out of date in {names}", reinstall)
        return
    elsewhere = "" if Path(setup.state) == engine.state.path else f"; without CAPSULE_STATE it uses {setup.state}"
    yield Check(host, f"installed in {plan.folder.parent}{elsewhere}")
    settings = engine.settings(HostSettings)

    def proved(name: str, attempt: Callable[[], str], *, on: bool = True) -> Check:
        try:
            return Check(f"{host} {name}", attempt() if on else "switched off")
        except (ProbeError, OSError) as error:
            return Check(f"{host} {name}", str(error), f"Reinstall Capsule's package if it is damaged. {reinstall}")

    with probe(host, plan.folder, setup) as prover:
        yield proved("hooks", prover.hook_command)
        if os.name == "posix" and host == "codex":
            yield proved("shell wrapper", prover.shell_wrapper, on=settings.codex_wrapper)
        elif os.name == "posix":
            yield proved("exit trap", prover.exit_trap, on=settings.claude_trap)
        if host == "claude":
            yield proved("module", prover.read_module, on=settings.claude_module)
    yield _check_last_session(host, engine, cwd, installed=(plan.folder / RECORD).stat().st_mtime)


def _check_last_session(host: str, engine: Engine, cwd: Path, *, installed: float) -> Check:
    """Judge by what the host last did, since a policy on its server or its command line leaves no file to read."""
    name, since = f"{host} sessions", max(installed, time.time() - sessions.ACTIVE_SECONDS)
    logs = next(each for each in engine.plugins.gather("capsule_log_formats", engine=engine) if each.host == host)
    started, session_id = 0.0, ""
    for log in logs.find(archived=False):
        if log.modified > since and not log.subagent:
            first = next((record.time for record in logs.read(log.path) if isinstance(record, Request)), None)
            if first and first > max(since, started):
                started, session_id = first, log.path.stem[-_ID_CHARS:]
    session = sessions.find(engine, session_id)
    if session_id and not session:
        fix = "Look for a policy or an option that switches hooks off, such as --bare. Then start a session and check again."
        return Check(name, f"no hook reached Capsule in {TITLES[host]}'s last session, so nothing was shortened", fix)
    exchange = exchange_for(host, {"session_id": session_id, "cwd": str(cwd)}, engine)
    has_module = bool(session and session.facts.get("module")) and exchange.settings.claude_module
    if hook := exchange.hook_on(AFTER, "Bash"):
        fix = "If it changes no result, name it under `hosts.harmless_hooks`. Otherwise narrow its matcher."
        if host == "claude" and (has_module or not session):
            return Check(name, f"{hook} may mask output, so commands are shortened only after it, by the module")
        return Check(name, f"{hook} may mask output, so no command's output is shortened", fix)
    if not session:
        return Check(name, "none has been seen today, so it is not yet proved that the host runs the hooks")
    module = f", {'and so did' if has_module else 'but not'} the module" if host == "claude" else ""
    return Check(name, f"the hooks ran in the last one{module}")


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
