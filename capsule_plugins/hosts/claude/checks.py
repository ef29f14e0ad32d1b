"""What `doctor` checks in Claude Code: its switches, each route, and the last session."""

import functools
import os
import shlex
import shutil
from collections.abc import Iterator
from pathlib import Path

from capsule_core.history import HistorySettings
from capsule_core.plugin import Check
from capsule_plugins.hosts.claude import config, trap
from capsule_plugins.hosts.claude.hooks import ClaudeExchange
from capsule_plugins.hosts.claude.install import cold_hook
from capsule_plugins.kit.hosts import Host, sessions
from capsule_plugins.kit.hosts.fields import table
from capsule_plugins.kit.hosts.install import documents
from capsule_plugins.kit.hosts.install.last_session import check_session, last_session_id
from capsule_plugins.kit.hosts.install.launchers import Setup
from capsule_plugins.kit.hosts.install.plan import Plan
from capsule_plugins.kit.hosts.install.probe import FAILING, Probe, ProbeError, probing
from capsule_plugins.kit.hosts.other_hooks import AFTER, HARMLESS_FIX

_PLUGIN = ("enabledPlugins", "capsule@capsule")
_SWITCHES = {("disableAllHooks",): True, _PLUGIN: False}
"""Each setting, with the value that switches Capsule off."""


def check_install(host: Host, plan: Plan, setup: Setup, cwd: Path) -> Iterator[Check]:
    yield from _check_switches(host, cwd)
    if plan.changes:
        return
    settings = host.engine.settings(config.ClaudeSettings)
    with probing(host, setup) as probe:
        probe.env["CLAUDE_ENV_FILE"] = str(probe.folder / "env.sh")
        yield probe.check_hook(cold_hook(probe.argv))
        if os.name == "posix":
            yield probe.check("exit trap", functools.partial(_try_trap, probe), on=settings.claude_trap)
        yield probe.check("module", functools.partial(_try_module, probe), on=settings.claude_module)
    yield from _check_last_session(host, cwd)


def check_plugin(host: Host) -> Check | None:
    plugins = table(documents.load(host.config_folder / "settings.json").get("enabledPlugins"))
    name = next((each for each in plugins if each.startswith("capsule@") and plugins[each] is not False), None)
    if name and not shutil.which("capsule"):
        fix = "Put it there, or run `capsule install claude`."
        return Check(host.name, f"the plugin {name} needs `capsule` on PATH", fix)
    return Check(host.name, f"enabled as the plugin {name}") if name else None


def _check_switches(host: Host, cwd: Path) -> Iterator[Check]:
    settings = {file: documents.load(file) for file in config.settings_files(cwd, host.config_folder)}
    for keys, off in _SWITCHES.items():
        strongest = next((file for file in settings if documents.lookup(settings[file], *keys) is not None), None)
        if strongest and documents.lookup(settings[strongest], *keys) is off:
            fix = "Take that out, or fall back on `capsule install claude --global-policy`."
            yield Check("claude hooks", f"{'.'.join(keys)} in {strongest} switches them off", fix)
    managed = config.managed_files(host.config_folder)
    # A plugin that the administrator enables counts as managed.
    if not any(documents.lookup(settings[file], *_PLUGIN) for file in managed):
        for file in (file for file in managed if settings[file].get("allowManagedHooksOnly") is True):
            fix = f"Ask your administrator to enable the plugin {_PLUGIN[1]} there."
            yield Check("claude hooks", f"allowManagedHooksOnly in {file} switches them off", fix)


def _check_last_session(host: Host, cwd: Path) -> Iterator[Check]:
    session_id = last_session_id(host)
    yield check_session(host, session_id)
    is_known = bool(sessions.find(host.engine, session_id))
    exchange = ClaudeExchange(host, {"session_id": session_id if is_known else "", "cwd": str(cwd)})
    if is_known:
        ran = "ran" if exchange.module_takes_over else "did not run"
        yield Check("claude module", f"it {ran} in the last session")
    yield _check_folding(host, exchange, cwd)
    if hook := exchange.hook_on(AFTER, "Bash"):
        if is_known and not exchange.module_takes_over:
            yield Check("claude hooks", f"{hook} may mask output, so no command's output is shortened", HARMLESS_FIX)
        else:
            yield Check("claude hooks", f"{hook} may mask output, so only the module shortens commands, after it")


def _check_folding(host: Host, exchange: ClaudeExchange, cwd: Path) -> Check:
    settings, name = host.engine.settings(HistorySettings), "claude folding"
    if not (settings.fold and host.engine.settings(config.ClaudeSettings).claude_module):
        return Check(name, "switched off")
    variables = [table(documents.load(file).get("env")) for file in config.settings_files(cwd, host.config_folder)]
    is_disabled = any(each.get("DISABLE_AUTO_COMPACT") for each in (host.engine.environ, *variables))
    failure = exchange.session.facts.get("fold_failed")
    if is_disabled or failure == "ignored":
        fix = "Turn auto-compact on in /config and unset DISABLE_AUTO_COMPACT, or set history.fold = false."
        return Check(name, "Claude Code does not compact by itself, so no fold can start", fix)
    if failure:
        return Check(name, "it stopped in the last session, as a request failed after a fold")
    return Check(name, f"at a cold cache or a due summary{', and when it pays' * settings.paying_folds}")


def _try_trap(probe: Probe) -> str:
    script = Path(probe.env["CLAUDE_ENV_FILE"])
    line = f". {shlex.quote(str(script))} && eval {shlex.quote(FAILING)} < /dev/null && pwd -P >| /dev/null"
    if not script.exists() or trap.command_in(line) != FAILING:
        raise ProbeError("the hook at the start of a session did not set it")
    probe.issue_ticket()
    # As in the host, the shell's output is a file.
    to_file = '"$0" -c "$1" >>out 2>&1; code=$?; cat out; exit $code'
    return probe.try_failure(["sh", "-c", to_file, probe.shell, line], {"CLAUDE_CODE_SESSION_ID": "probe"})


def _try_module(probe: Probe) -> str:
    numbered = "\n".join(f"{number}\tvalue_{number} = {number * 7919}" for number in range(1, 200))
    read = {"tool_name": "Read", "tool_input": {"file_path": "probe.py"}, "content": numbered}
    answer = probe.call_server(
        ("hook", {**probe.event, "hook_event_name": "ModuleReport", "facts": {}}),
        ("hook", {**probe.event, "hook_event_name": "ModuleResult", **read}),
    )
    if "value_199 = " not in answer or len(answer) > len(numbered):
        raise ProbeError(f"the server did not shorten a Read: {answer[:200]}")
    return "the server shortens a Read for it"
