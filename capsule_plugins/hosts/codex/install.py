"""Install Capsule in Codex, as a server, hooks and a shell start-up file. A plugin could not set the last."""

import functools
import os
import re
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from capsule_core import Engine, __version__
from capsule_core.plugin import SettingsError, variables_of
from capsule_plugins.hosts.codex import fold_setup, footprint, trust, waiting
from capsule_plugins.hosts.codex.config import CodexSettings
from capsule_plugins.hosts.codex.footprint import ONLY_VARIABLES, SERVER, SHELL
from capsule_plugins.kit.hosts.fields import Fields
from capsule_plugins.kit.hosts.install import documents
from capsule_plugins.kit.hosts.install.documents import Entry
from capsule_plugins.kit.hosts.install.hook_table import WARM_EVENTS, cold_groups, warm_group
from capsule_plugins.kit.hosts.install.launchers import Setup, capsule_argv
from capsule_plugins.kit.hosts.install.plan import Plan
from capsule_plugins.kit.hosts.install.policy import set_policy
from capsule_plugins.kit.hosts.shims import shell_script

_BUILD = 1
"""Codex caches a plugin by its version, so this goes up whenever the plugin's files change within one version."""
_NO_FOLDING = "Old history is not folded in Codex unless you add --fold."
_FOLDING = (
    "Old history is folded at {:,} tokens, with no model call, and stays searchable. Codex calls this unfinished.\n"
    "Subagents are switched off, since their history could not be restored.\n"
    "If Capsule could not restore the history, Codex stops once and folding goes off. --no-fold turns it off too."
)
_STARTUP_SECONDS = 30
_TOOL_SECONDS = 600
_PROXIES = ("ALL_PROXY", "HTTPS_PROXY", "HTTP_PROXY", "NO_PROXY")
_FOR_FETCH = (*_PROXIES, *map(str.lower, _PROXIES), "SSL_CERT_DIR", "SSL_CERT_FILE")
_ALWAYS_FORWARDED = ("CAPSULE_RAW", "CAPSULE_STATE", "CODEX_HOME", "TMPDIR", "XDG_DATA_HOME", *_FOR_FETCH)
_WAIT_EVENT = "PostModelRequest"
_FORWARDED_BY_PLUGIN = """
    ADVISOR ADVISOR_TASK_TTL_MS ADVISOR_VISIBLE CACHE_GC CACHE_MAX_BYTES CACHE_MAX_ENTRIES CACHE_MIN_RECENT
    CACHE_TTL_DAYS MCP_EXECUTE PROJECT_CACHE_MAX_BYTES PROJECT_CACHE_MAX_PROJECTS PROJECT_CACHE_TTL_DAYS
    PROJECT_FAST_CACHE UNIVERSAL_HARD_CAP UNIVERSAL_HARD_CAP_CHARS
""".split()
"""An install forwards the variable of every setting. A plugin's files are fixed, so they name the main ones."""


def cold_hook(argv: list[str], *, windows: bool = os.name == "nt") -> dict[str, Any]:
    """Give the fields of a hook that starts Capsule by *argv*, as a line for the session's shell.

    Python exits with 2 if a script is missing, as after an uninstall, and with that status a hook blocks the host.
    """
    words = [*argv, "hook", "codex"]
    if windows:
        # In PowerShell a curly quote is a quote too.
        quoted = ("'" + re.sub("['\u2018-\u201b]", r"\g<0>\g<0>", word) + "'" for word in words)
        return {"command": f"& {' '.join(quoted)}; exit 0"}
    return {"command": f"{shlex.join(words)} || exit 1"}


def hook_groups(start: dict[str, Any], timeout: int, **constants: str) -> dict[str, dict[str, Any]]:
    """Give one group for each event. *constants* go with every call to the server."""
    warm = {
        event: warm_group("capsule", fields, timeout, host="codex", **constants)
        for event, fields in WARM_EVENTS.items()
    }
    return cold_groups(start, timeout) | warm


def plugin_files(description: str, hook_timeout: int) -> dict[str, Any]:
    """Give the JSON files that make a folder a Codex plugin, for a `capsule` that is on PATH."""
    groups = hook_groups({"command": "capsule hook codex"}, hook_timeout, registered_by="plugin")
    variables = sorted([*_ALWAYS_FORWARDED, *(f"CAPSULE_{name}" for name in _FORWARDED_BY_PLUGIN)])
    server = {"command": "capsule", "args": ["mcp"], "env_vars": variables}
    return {
        ".codex-plugin/plugin.json": {
            "name": "capsule",
            "description": description,
            "version": f"{__version__}+codex.{_BUILD}",
            "license": "MIT",
            "hooks": "./hooks/codex.json",
            "mcpServers": "./.codex-plugin/mcp.json",
        },
        ".codex-plugin/mcp.json": {"mcpServers": {"capsule": {**server, "startup_timeout_sec": _STARTUP_SECONDS}}},
        "hooks/codex.json": {"hooks": {event: [group] for event, group in groups.items()}},
    }


def with_startup_files(plan: Plan, setup: Setup, environ: Mapping[str, str]) -> Setup:
    """Note the start-up files that Capsule's will stand in for, so that it can go on to them."""
    config = _users_config(plan)

    def users(variable: str) -> str:
        earlier = setup.options.get(variable.lower(), "")
        # What an earlier install found may have been on another machine.
        is_here = os.path.exists(os.path.expanduser(os.path.expandvars(earlier)))  # noqa: PTH110, PTH111
        values = (documents.lookup(config, *SHELL, variable), environ.get(variable), is_here and earlier)
        return next((str(each) for each in values if each and not footprint.is_own_startup(each)), "")

    return setup._replace(options={**setup.options, "bash_env": users("BASH_ENV"), "zdotdir": users("ZDOTDIR")})


def startup_variables(folder: Path) -> dict[str, str]:
    """Give the variables that make a shell read Capsule's start-up file. Bash expands the name, and zsh does not."""
    return {"BASH_ENV": re.sub(r"[$`\\]", r"\\\g<0>", str(folder / ".zshenv")), "ZDOTDIR": str(folder)}


def groups_for(folder: Path, setup: Setup) -> dict[str, dict[str, Any]]:
    groups = hook_groups(cold_hook(capsule_argv(folder, setup)), setup.hook_timeout)
    if setup.options.get("wait"):
        start = cold_hook([setup.python, "-I", "-S", waiting.__file__, str(folder.parent), setup.state])
        shown = {"statusMessage": "Capsule is waiting for the command to end"}
        handler = {"type": "command", **start, "timeout": waiting.LONGEST_HOLD_SECONDS + 10, **shown}
        groups[_WAIT_EVENT] = {"hooks": [handler]}
    return fold_setup.with_fallbacks(groups) if setup.options.get("fold") else groups


def startup_script(folder: Path, setup: Setup) -> str:
    return shell_script(
        Path(__file__).with_name("startup.sh"),
        python=setup.python,
        state=setup.state,
        relay=Path(__file__).with_name("relay.py"),
        own=folder,
        own_bash_env=startup_variables(folder)["BASH_ENV"],
        user_bash_env=setup.options.get("bash_env", ""),
        user_zdotdir=setup.options.get("zdotdir", ""),
    )


def plan_install(plan: Plan, setup: Setup, engine: Engine) -> None:
    config_file = plan.folder.parent / "config.toml"
    config = _users_config(plan)
    if documents.lookup(config, *SERVER, "url"):
        raise SettingsError(f"{config_file} has another server named capsule. Rename that one first.")
    sections = engine.plugins.gather("capsule_settings")
    variables = [name for section in sections for name in variables_of(section).values()]
    argv, groups = capsule_argv(plan.folder, setup), groups_for(plan.folder, setup)
    entries = [
        Entry((*SERVER, "command"), argv[0]),
        Entry((*SERVER, "args"), [*argv[1:], "mcp"]),
        Entry((*SERVER, "startup_timeout_sec"), _STARTUP_SECONDS, shared=True),
        Entry((*SERVER, "tool_timeout_sec"), _TOOL_SECONDS, shared=True),
        *(
            Entry((*SERVER, "env_vars"), name, listed=True, shared=True)
            for name in sorted({*variables, *_ALWAYS_FORWARDED})
        ),
        Entry((*SERVER, "tools", "capsule_read", "approval_mode"), "approve", shared=True),
    ]
    # A switch, `code_mode = true`, leaves no room for a table of that name.
    if not isinstance(documents.lookup(config, *footprint.CELL_YIELD.keys[:-1]), bool):
        entries.append(footprint.CELL_YIELD)
    if os.name == "posix":
        startup = plan.folder / ".zshenv"
        plan.write(startup, startup_script(plan.folder, setup), "the start-up file of Codex's bash and zsh")
        entries += _shell_entries(plan.folder, config)
    why = "adds the server and the start-up file, pre-approves capsule_read, trusts the hooks, and lets cells wait"
    threshold = engine.settings(CodexSettings).codex_fold_tokens if setup.options.get("fold") else 0
    entries += fold_setup.entries(argv, threshold, config) if threshold else []
    _edit(plan, groups, entries, "adds Capsule's hooks after yours", why)
    if threshold:
        fold_setup.check_plan(plan, engine.environ)
    plan.notes.append(_FOLDING.format(threshold) if threshold else _NO_FOLDING)
    _set_policy(plan, wanted=setup.global_policy)


def _shell_entries(folder: Path, config: dict[str, Any]) -> list[Entry]:
    variables = startup_variables(folder)
    entries = [Entry((*SHELL, name), value) for name, value in variables.items()]
    # Without it a sandboxed bash takes itself for a remote shell, and skips BASH_ENV.
    entries.append(Entry((*SHELL, "SHLVL"), "1", shared=True))
    if documents.lookup(config, *ONLY_VARIABLES):
        entries += [Entry(ONLY_VARIABLES, entry.keys[-1], listed=True, shared=True) for entry in entries]
    replaced = {name: documents.lookup(config, *SHELL, name) for name in variables}
    return [*entries, *(Entry((*SHELL, footprint.REPLACED + name), value) for name, value in replaced.items() if value)]


def plan_uninstall(plan: Plan) -> None:
    _edit(plan, {}, [], "Capsule's hooks go", "Capsule's entries go, and what they replaced comes back")
    _set_policy(plan, wanted=False)


def _edit(plan: Plan, groups: dict[str, Any], entries: list[Entry], why_hooks: str, why_config: str) -> None:
    hooks_file, config_file = plan.folder.parent / "hooks.json", plan.folder.parent / "config.toml"
    before, config = documents.load(hooks_file), documents.load(config_file)
    wanted = [Entry(("hooks", event), group, listed=True) for event, group in groups.items()]
    after = plan.edit(hooks_file, wanted, why_hooks, footprint.hooks)
    try:
        hashes = trust.hashes(groups) if groups else {}
    except OSError as error:
        hashes = trust.present_hashes(hooks_file, before, config, groups)
        plan.notes.append(
            f"Codex could not be asked for the hashes of the hooks ({error}). "
            "It skips them until you trust them with /hooks, or install again with `codex` on PATH."
        )
    trusted = [
        Entry(("hooks", "state", trust.key_of(hooks_file, after, event, groups[event]), "trusted_hash"), digest)
        for event, digest in hashes.items()
    ]
    recognise = functools.partial(_footprint, before, config, for_good=not groups)
    moves = list(trust.moves(hooks_file, before, after, config))
    plan.edit(config_file, [*entries, *trusted], why_config, recognise, move=moves)


def _footprint(hooks: Fields, config: Fields, rest: Fields, *, for_good: bool) -> Iterator[Entry]:
    yield from (footprint.whole_server if for_good else footprint.server)(config, rest)
    yield from footprint.startup(config, rest)
    yield from fold_setup.footprint(rest)
    if home := footprint.unrecorded_home(config, rest):
        yield from trust.own_entries(f"{home}hooks.json", hooks, rest, [*hook_groups({}, 0), _WAIT_EVENT])


def _users_config(plan: Plan) -> dict[str, Any]:
    config_file = plan.folder.parent / "config.toml"
    whole = documents.load(config_file)
    return plan.users_content(config_file, lambda rest: [*footprint.startup(whole, rest), *fold_setup.footprint(rest)])


def _set_policy(plan: Plan, *, wanted: bool) -> None:
    override, usual = (plan.folder.parent / name for name in ("AGENTS.override.md", "AGENTS.md"))
    in_force = override if override.exists() else usual
    for path in (override, usual):
        set_policy(plan, path, wanted=wanted and path == in_force)
