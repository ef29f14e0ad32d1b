"""The repository's root is a plugin for both hosts."""

import json
import os
from pathlib import Path

import pytest

from capsule_core import __version__, recovery_id
from capsule_core.plugin import variables_of
from capsule_plugins.hosts.claude import install as claude
from capsule_plugins.hosts.codex import install as codex
from capsule_plugins.kit.hosts.install.launchers import TIMEOUT_SECONDS
from tests.plugins.hosts.driver import DIRECT_MODEL, PATIENCE_SECONDS, SCRIPTS, Host, Shell, Tool
from tests.plugins.hosts.scenes import SOURCE, write_noisy

ROOT = Path(__file__).parents[3]
MODULE = "capsule_plugins/hosts/claude/module.js"
PREFIX = "capsule_plugins/hosts/claude/prefix.js"


def plugin_files(timeout):
    files = claude.plugin_files(["capsule"], f"../{MODULE}", timeout) | codex.plugin_files(claude.DESCRIPTION, timeout)
    texts = {name: json.dumps(content, indent=2) + "\n" for name, content in files.items()}
    return texts | {MODULE: claude.module_source(timeout), PREFIX: claude.prefix_source({})}


@pytest.mark.parametrize("name", plugin_files(TIMEOUT_SECONDS))
def test_files_match_what_the_installer_registers(name):
    assert (ROOT / name).read_text() == plugin_files(TIMEOUT_SECONDS)[name]


def test_codex_forwards_variables_that_settings_really_have(engine):
    known = {name for each in engine.plugins.gather("capsule_settings") for name in variables_of(each).values()}
    listed = json.loads((ROOT / ".codex-plugin/mcp.json").read_text())["mcpServers"]["capsule"]["env_vars"]
    assert {"CAPSULE_ADVISOR", "CAPSULE_MCP_EXECUTE"} <= set(listed)
    assert {name for name in listed if name.startswith("CAPSULE_")} <= known | {"CAPSULE_RAW", "CAPSULE_STATE"}


def test_codex_version_carries_build_metadata():
    version = json.loads((ROOT / ".codex-plugin/plugin.json").read_text())["version"]
    assert version.startswith(f"{__version__}+codex.")


def _with_plugin(name, tmp_path, verb, **options):
    """The clone has the root's files, as the test above shows, except that its hooks are given longer."""
    for path, text in plugin_files(PATIENCE_SECONDS).items():
        (tmp_path / "clone" / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "clone" / path).write_text(text)
    host = Host(name, tmp_path, **options)
    host.env["PATH"] = f"{SCRIPTS}{os.pathsep}{host.env['PATH']}"
    for words in (["marketplace", "add", tmp_path / "clone"], [verb, "capsule@capsule"]):
        done = host.run(name, "plugin", *words)
        assert done.returncode == 0, done.stderr
    write_noisy(host.project)
    (host.project / "a.py").write_text(SOURCE)
    return host


@pytest.mark.host
def test_it_loads_in_claude_code(need, tmp_path):
    need("claude")
    host = _with_plugin("claude", tmp_path, "install")
    steps = [Shell("./noisy 3"), Tool("Read", {"file_path": str(host.project / "a.py")})]
    failure, read = host.play(steps, "--allowedTools", "Bash").outputs
    assert recovery_id(failure) and "error: boom" in failure
    assert "\nvalue_2 = " in read


@pytest.mark.host
def test_it_loads_in_codex_and_yields_to_an_install(need, tmp_path):
    need("codex")
    host = _with_plugin("codex", tmp_path, "add", model=DIRECT_MODEL)
    assert "untrusted" in host.capsule("doctor").stdout
    trusting = ("-s", "workspace-write", "--dangerously-bypass-hook-trust")
    [failure] = host.play([Shell("./noisy 3")], *trusting).outputs
    assert failure.startswith("Process exited with code 3\n") and recovery_id(failure)

    host.install()
    host.env["CAPSULE_HOSTS_CODEX_WRAPPER"] = "0"
    [read] = host.play([Shell("cat -n a.py")], *trusting).outputs
    assert "value_30 = " in read and "shown earlier" not in read
