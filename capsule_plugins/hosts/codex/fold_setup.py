"""What `--fold` adds to Codex's files, and how it is switched off again when the history could not be restored."""

import contextlib
import json
import os
import shlex
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from capsule_core.plugin import SettingsError
from capsule_plugins.hosts.codex import trust
from capsule_plugins.hosts.codex.footprint import is_own_hook
from capsule_plugins.kit.hosts.fields import Fields, table, tables
from capsule_plugins.kit.hosts.install import documents
from capsule_plugins.kit.hosts.install.documents import Entry, lookup
from capsule_plugins.kit.hosts.install.plan import Plan

LIMIT, FEATURE, GUARD = (
    ("model_auto_compact_token_limit",),
    ("features", "token_budget"),
    ("mcp_servers", "capsule_fold"),
)
EVENTS = ("SessionStart", "PreCompact")
VETO = "Capsule stopped Codex from dropping its history: {}. Nothing is lost. Start Codex again and resume."
_WHERE_TO_LOOK = (
    "If this conversation has just been reset, Capsule could not restore it. Read the user's task and your work "
    "from the newest log under Codex's sessions folder, and tell the user to run capsule doctor."
)
LOST = {"hookSpecificOutput": {"hookEventName": "SessionStart", "additionalContext": _WHERE_TO_LOOK}}
_GUARD_SECONDS = 150
# Codex goes on after a hook's time-out, and here that would lose the history.
_HOOK_SECONDS = 600


def entries(argv: list[str], threshold: int, users_config: Fields) -> list[Entry]:
    """Give the entries for `config.toml`. Raises `SettingsError` where they could not be taken out again."""
    if os.name != "posix":
        raise SettingsError("--fold needs a POSIX shell for its guard. Install without it.")
    for keys in (LIMIT, FEATURE):
        if lookup(users_config, *keys) is not None:
            raise SettingsError(f"Your config.toml sets {'.'.join(keys)}, which --fold needs. Take that out first.")
    guard = {"command": "sh", "args": ["-c", _script(), "guard", *argv, "hook", "codex"], "required": True}
    guard |= {
        "env_vars": ["CAPSULE_HISTORY_FOLD", "CAPSULE_STATE", "CODEX_HOME"],
        "startup_timeout_sec": _GUARD_SECONDS,
    }
    # Codex's reminder to write notes is left for the very last token, since the fold is the notes.
    feature = {"enabled": True, "reminder_threshold_tokens": 1}
    return [
        Entry(LIMIT, threshold),
        # The feature empties a subagent's history too, and no hook runs afterwards that could restore it.
        Entry(("features", "multi_agent"), False),
        Entry(("agents", "enabled"), False),
        *(Entry((*FEATURE, name), value) for name, value in feature.items()),
        *(Entry((*GUARD, name), value) for name, value in guard.items()),
    ]


def footprint(rest: Fields) -> Iterator[Entry]:
    """Find the entries of an install that no record accounts for."""
    if lookup(rest, *GUARD, "command"):
        yield from (Entry(keys, value) for keys in (LIMIT, FEATURE, GUARD) if (value := lookup(rest, *keys)))


def with_fallbacks(groups: dict[str, Any]) -> dict[str, Any]:
    """Lift the limit on the restored text, and let the shell answer for a Capsule that cannot start."""
    answers = {
        "SessionStart": LOST,
        "PreCompact": veto("Capsule cannot be started"),
    }
    changed = {}
    for event, answer in answers.items():
        (hook,) = groups[event]["hooks"]
        command = f"{hook['command'].removesuffix('exit 1')}printf %s {shlex.quote(json.dumps(answer))}"
        limit = {"additionalContextLimit": 0} if event == "SessionStart" else {}
        changed[event] = {"hooks": [hook | {"command": command, "timeout": _HOOK_SECONDS} | limit]}
    return groups | changed


def veto(cause: str) -> dict[str, Any]:
    return {"continue": False, "stopReason": VETO.format(cause), "systemMessage": VETO.format(cause)}


def threshold_in(folder: Path) -> int:
    """Give the threshold that `--fold` has set in Codex's *folder*, or 0 if it is off."""
    config = documents.load(folder / "config.toml")
    return int(lookup(config, *LIMIT) or 0) if lookup(config, *GUARD) and lookup(config, *FEATURE) else 0


def are_hooks_trusted(folder: Path, config: Fields, hooks: Fields) -> bool:
    """Say whether Codex will run the two hooks of a fold, by the content of its two files in *folder*."""
    if lookup(config, "features", "hooks") is False:
        return False
    groups = {}
    for event in EVENTS:
        own = (group for group in tables(lookup(hooks, "hooks", event)) if "printf %s" in str(group))
        groups[event] = next(filter(is_own_hook, own), {})
    if not all(groups.values()):
        return False
    keys = {event: trust.key_of(folder / "hooks.json", hooks, event, group) for event, group in groups.items()}
    states = {event: table(lookup(config, "hooks", "state", key)) for event, key in keys.items()}
    trusted = {event: state.get("enabled", True) and state.get("trusted_hash") for event, state in states.items()}
    with contextlib.suppress(OSError):  # An editor's Codex need not be on PATH.
        return trusted == trust.hashes(groups)
    return all(trusted.values())


def switch_off(folder: Path, environ: Mapping[str, str]) -> None:
    """Take the feature out of `config.toml`, as the guard does."""
    env = {"PATH": environ.get("PATH", os.defpath), "CODEX_HOME": str(folder)}
    subprocess.run(["/bin/sh", "-c", _script()], env=env, capture_output=True, check=False)


def check_plan(plan: Plan, environ: Mapping[str, str]) -> None:
    """Raise `SettingsError` unless the hooks will run, and the guard can take out the feature and nothing else."""
    folder, planned = plan.folder.parent, {change.path: change.after for change in plan.changes}
    config_file, hooks_file = folder / "config.toml", folder / "hooks.json"
    content, hooks = (planned.get(path) or path.read_bytes() for path in (config_file, hooks_file))
    if not are_hooks_trusted(folder, documents.parse(config_file, content), documents.parse(hooks_file, hooks)):
        fix = "Put `codex` on PATH and enable Capsule's hooks, or install with --no-fold."
        raise SettingsError(f"Codex would skip the hooks that restore a folded history. {fix}")
    with tempfile.TemporaryDirectory() as scratch:
        (copy := Path(scratch, "config.toml")).write_bytes(content)
        switch_off(copy.parent, environ)
        before, after = documents.parse(config_file, content), documents.load(copy)
    for *path, name in (LIMIT, FEATURE, GUARD):
        lookup(before, *path).pop(name) if path else before.pop(name)
    if {name: value for name, value in before.items() if value != {}} != {n: v for n, v in after.items() if v != {}}:
        fix = "Write `features` and `mcp_servers` there as [tables], or install without --fold."
        raise SettingsError(f"Capsule could not switch folding off again in {config_file}. {fix}")


def _script() -> str:
    return Path(__file__).with_name("fold_guard.sh").read_text(encoding="utf-8")
