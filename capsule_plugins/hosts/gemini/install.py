"""Install Capsule in Gemini CLI: an extension, and a policy, since an extension may allow nothing."""

import json
import os
import shlex
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from capsule_core import __version__
from capsule_core.plugin import Check
from capsule_plugins.hosts.gemini.config import Config
from capsule_plugins.hosts.gemini.rules import READ_TOOL, SHELL
from capsule_plugins.kit.hosts import Host
from capsule_plugins.kit.hosts.footer import launcher_word
from capsule_plugins.kit.hosts.install.last_session import check_last_session
from capsule_plugins.kit.hosts.install.launchers import Setup, capsule_argv, hook_lines
from capsule_plugins.kit.hosts.install.plan import Plan
from capsule_plugins.kit.hosts.install.policy import set_policy
from capsule_plugins.kit.hosts.install.probe import FAILURE, STATUS, probing
from capsule_plugins.kit.hosts.install.skill import skill_text

_RULES = """\
# Written by `capsule install gemini`. At this priority, each rule of your own comes first.

[[rule]]
mcpName = "capsule"
toolName = "capsule_read"
decision = "allow"
priority = 0

[[rule]]
toolName = "run_shell_command"
commandPrefix = {prefixes}
decision = "allow"
priority = 0
"""
_POLICY = "policies/zz-capsule.toml"
"""Of two rules with one priority, that in the earlier file wins."""
_TOOLS = "^(?!mcp_capsule_)(?:run_shell_command|read_file|grep_search|glob|web_fetch|mcp_.*)$"


def plan_install(host: Host, plan: Plan, setup: Setup) -> None:
    argv = capsule_argv(plan.folder, setup)
    # This host adds 45 tokens to each tool, and the other one's actions work in the shell.
    tools = {"includeTools": ["capsule_read"]}
    server = {"command": argv[0], "args": [*argv[1:], "mcp"], "env": host.server_variables, **tools}
    manifest = {"name": "capsule", "version": __version__, "mcpServers": {"capsule": server}}
    command = hook_lines(argv, host.name)[sys.platform == "win32"]
    hook = {"name": "capsule", "type": "command", "command": command, "timeout": setup.hook_timeout * 1000}
    guard = (
        hook if sys.platform == "win32" else {**hook, "command": f"{_has_policies(plan.folder.parent)} && {command}"}
    )
    events = {
        "SessionStart": [{"hooks": [hook]}],
        "BeforeTool": [{"matcher": f"^(?:{SHELL}|{READ_TOOL})$", "hooks": [guard]}],
        "AfterTool": [{"matcher": _TOOLS, "hooks": [hook]}],
    }
    *json_files, skill_file = host.own_files
    for name, content in zip(json_files, (manifest, {"hooks": events}), strict=True):
        plan.write(plan.folder / name, json.dumps(content, indent=2) + "\n", "the extension: hooks and the server")
    # As a skill it would be listed three times in every request.
    skill = json.dumps(skill_text(host).partition("\n---\n")[2], ensure_ascii=False)
    plan.write(plan.folder / skill_file, f"prompt = {skill}\n", "the skill, as the command /capsule-cli")
    prefixes = json.dumps(["capsule expand", f"{launcher_word(host)} expand"], ensure_ascii=False)
    why = "pre-approves capsule_read and `capsule expand`"
    plan.write_beside(host.config_folder / _POLICY, _RULES.format(prefixes=prefixes), why)
    set_policy(plan, host.config_folder / "GEMINI.md", wanted=setup.global_policy)


def _has_policies(extensions: Path) -> str:
    """Give a test in sh for an extension that may have rules, so that other users' commands wait for no Python."""
    each = f"{shlex.quote(str(extensions))}/*"
    return f"{{ ls {each}/policies; grep -l link {each}/.gemini-extension-install.json; }} 2>/dev/null | grep -q ."


def plan_uninstall(host: Host, plan: Plan) -> None:
    plan.write_beside(host.config_folder / _POLICY, None, "Capsule's rules")
    set_policy(plan, host.config_folder / "GEMINI.md", wanted=False)


def check_install(host: Host, setup: Setup, cwd: Path) -> Iterator[Check]:
    config = Config(cwd, host.config_folder, host.engine.environ)
    switches = [file for file, is_on in list(config.values("hooksConfig", "enabled"))[:1] if not is_on]
    switches += [file for file, names in config.values("hooksConfig", "disabled") if "capsule" in names]
    for file in switches:
        yield Check("gemini hooks", f"hooksConfig in {file} switches them off", "Take that out.")
    # The view goes beside the log. Inside the workspace, a repository above it would rule the view out.
    with probing(host, setup) as probe, tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as logs:
        content = f"<untrusted_context>\nOutput: {FAILURE}Exit Code: {STATUS}\n</untrusted_context>"
        call = {"tool_name": "run_shell_command", "tool_input": {"command": "./probe"}}
        event = {**probe.event, "hook_event_name": "AfterTool", **call, "tool_response": {"llmContent": content}}
        event["transcript_path"] = os.fspath(Path(logs, "chats/log.jsonl"))

        def view_in(reply: Any) -> str:
            return Path(reply["hookSpecificOutput"]["tailToolCallRequest"]["args"]["file_path"]).read_text("utf-8")

        yield probe.check_result(probe.hook_in_shell(), event, view_in)
    yield from check_last_session(host)
