"""`capsule install`, `capsule uninstall`, and what `doctor` says of them."""

import json
import os
import shutil
import subprocess
import sys
import tomllib

import pytest

from capsule_core import Caller, SettingsError
from capsule_plugins.hosts.claude.checks import check_hooks_allowed
from capsule_plugins.hosts.setup.checks import check_hosts
from capsule_plugins.hosts.setup.installer import plan_install, plan_uninstall
from capsule_plugins.hosts.setup.launchers import hook_command
from tests.plugins.hosts.scenes import disposable_python

OTHER_HOOK = {"matcher": "Bash", "hooks": [{"type": "command", "command": "other-tool"}]}
CONFIG = """\
# My settings.
model = "m"  # The good one.

[shell_environment_policy]
set = { BASH_ENV = "/etc/mine.sh", EDITOR = "vi" }

[mcp_servers.other]
command = "other"
"""
OWN = {
    "claude": {
        "settings.json": json.dumps({"model": "é", "hooks": {"PreToolUse": [OTHER_HOOK]}}),
        "CLAUDE.md": "Notes",
    },
    "codex": {
        "hooks.json": json.dumps({"hooks": {"PreToolUse": [OTHER_HOOK]}}),
        "config.toml": CONFIG,
        "AGENTS.md": "Notes\n",
    },
}


@pytest.fixture(autouse=True)
def home(private_world, monkeypatch):
    """A home in which no real host can be found."""
    folders = [each for each in os.environ["PATH"].split(os.pathsep) if not shutil.which("codex", path=each)]
    monkeypatch.setenv("PATH", os.pathsep.join(folders))
    return private_world / "home"


def furnish(home, host, change=str.encode, **files):
    (folder := home / f".{host}").mkdir()
    for name, text in (files or OWN[host]).items():
        (folder / name).write_bytes(change(text))
    return folder


def contents(folder):
    return {path: path.read_bytes() if path.is_file() else None for path in folder.rglob("*")}


def fixes(engine):
    return {check.name: f"{check.detail} {check.fix}" for check in check_hosts(engine, Caller().cwd) if check.fix}


@pytest.mark.parametrize("host", OWN)
@pytest.mark.parametrize("saved", [str.encode, lambda text: text.replace("\n", "\r\n").encode("utf-8-sig")])
def test_a_second_install_changes_nothing_and_uninstall_restores_every_byte(engine, home, host, saved):
    folder = furnish(home, host, saved)
    before = contents(folder)
    plan_install(host, engine, global_policy=True).apply()

    assert all(
        b"other-tool" in data
        for path, data in contents(folder).items()
        if path.parent == folder and path.suffix == ".json"
    )
    assert b"capsule run" in next(folder.glob("*.md")).read_bytes()
    assert plan_install(host, engine).changes == []
    plan_uninstall(host, engine).apply()
    assert contents(folder) == before


@pytest.mark.parametrize("host", OWN)
def test_the_command_shows_its_plan_and_needs_consent(capsule, home, host):
    refused = capsule("install", host)
    assert refused.returncode == 1 and "--yes" in refused.stderr and not list(home.iterdir())
    assert f"create {home}/.{host}/" in refused.stdout and "outside" in refused.stdout
    assert capsule("install", host.upper(), "--yes").returncode == 0
    assert not list(home.rglob("*.md"))
    assert capsule("uninstall", host, "--yes").returncode == 0
    assert contents(home / f".{host}") == {}


def test_only_the_reading_tool_is_approved_and_variables_are_forwarded(engine, home):
    for host in OWN:
        plan_install(host, engine).apply()
    allowed = json.loads((home / ".claude/settings.json").read_text())["permissions"]
    server = tomllib.loads((home / ".codex/config.toml").read_text())["mcp_servers"]["capsule"]
    assert allowed == {"allow": ["mcp__plugin_capsule_capsule__capsule_read"]}
    assert server["tools"] == {"capsule_read": {"approval_mode": "approve"}}
    assert {"CAPSULE_STATE", "CAPSULE_UNIVERSAL_HARD_CAP", "CAPSULE_CACHE_GC"} <= set(server["env_vars"])


def test_the_hosts_the_server_and_the_module_get_one_time_out_which_a_later_install_keeps(engine, home):
    for host, name in (("claude", ".claude/capsule/hooks/claude.json"), ("codex", ".codex/hooks.json")):
        plan_install(host, engine, hook_timeout=45).apply()
        assert plan_install(host, engine, hook_timeout=None).changes == []
        [hook] = json.loads((home / name).read_text())["hooks"]["PostToolUse"][0]["hooks"]
        assert hook["timeout"] == hook["input"]["timeout_seconds"] == 45
    assert "const TIMEOUT_SECONDS = 45\n" in (home / ".claude/capsule/hooks/module.js").read_text()


def test_what_the_user_changes_later_survives_uninstall(engine, home):
    folder = furnish(home, "codex")
    plan_install("codex", engine).apply()
    hooks = json.loads((folder / "hooks.json").read_text())
    hooks["hooks"]["Stop"].append(OTHER_HOOK)
    (folder / "hooks.json").write_text(json.dumps(hooks))
    with (folder / "config.toml").open("a") as config:
        config.write(f'\n[hooks.state."{folder}/hooks.json:stop:1:0"]\ntrusted_hash = "theirs"\n')
    plan_install("codex", engine).apply()
    plan_uninstall("codex", engine).apply()

    config = (folder / "config.toml").read_text()
    trust = {"hooks": {"state": {f"{folder}/hooks.json:stop:0:0": {"trusted_hash": "theirs"}}}}
    assert tomllib.loads(config) == tomllib.loads(CONFIG) | trust and "# The good one." in config
    assert json.loads((folder / "hooks.json").read_text()) == {
        "hooks": {"PreToolUse": [OTHER_HOOK], "Stop": [OTHER_HOOK]}
    }


@pytest.mark.parametrize("has_record", [True, False])
def test_uninstall_leaves_no_server_without_a_command(engine, home, has_record):
    """Codex refuses to start with one. It adds this table itself when a tool is approved for good."""
    folder = furnish(home, "codex")
    plan_install("codex", engine).apply()
    with (folder / "config.toml").open("a") as config:
        config.write('\n[mcp_servers.capsule.tools.capsule]\napproval_mode = "approve"\n')
    if not has_record:
        shutil.rmtree(folder / "capsule")
    plan_uninstall("codex", engine).apply()
    assert tomllib.loads((folder / "config.toml").read_text())["mcp_servers"] == {"other": {"command": "other"}}


@pytest.mark.parametrize(
    "config",
    [
        'shell_environment_policy.inherit = "all"\nmcp_servers.other.command = "o"\n',
        '[shell_environment_policy]\ninclude_only = ["PATH", "SHLVL"]\n',
        'mcp_servers = { other = { command = "o" } }\n',
        '[mcp_servers.a]\ncommand = "a"\n[tui]\nx = 1\n[mcp_servers.b]\ncommand = "b"',
        '[mcp_servers.capsule]\ncommand = "old"\nenv_vars = ["CAPSULE_RAW"]\ntool_timeout_sec = 5\n',
    ],
)
def test_toml_in_any_style_is_kept(engine, home, config):
    path = furnish(home, "codex", **{"config.toml": config}) / "config.toml"
    plan_install("codex", engine).apply()
    assert tomllib.loads(path.read_text())["mcp_servers"]["capsule"]["command"] == sys.executable
    path.write_text("# Added later.\n" + path.read_text())
    plan_uninstall("codex", engine).apply()
    assert tomllib.loads(path.read_text()) == tomllib.loads(config) and "Added later" in path.read_text()


@pytest.mark.parametrize(
    ("host", "name", "data", "cause"),
    [
        ("claude", "settings.json", b'{"model": "m",}', "not valid JSON"),
        ("claude", "settings.json", b"[]", "one JSON object"),
        ("claude", "settings.json", b'{"permissions": {"allow": "Bash"}}', "permissions.allow must be a list"),
        ("claude", "settings.json", "{}".encode("utf-16"), "not UTF-8"),
        ("claude", "CLAUDE.md", b"<!-- capsule:begin -->\nmine", "capsule:end"),
        ("codex", "config.toml", b"model = m", "not valid TOML"),
        ("codex", "config.toml", b'mcp_servers.capsule.url = "http://localhost"', "another server named capsule"),
        ("codex", "hooks.json", b'{"hooks": []}', "hooks must be a table"),
    ],
)
def test_a_file_that_cannot_be_understood_is_named_and_untouched(engine, home, host, name, data, cause):
    folder = furnish(home, host, bytes, **{name: data})
    with pytest.raises(SettingsError, match=f"{name}.*{cause}"):
        plan_install(host, engine).apply()
    assert contents(folder) == {folder / name: data}


def test_a_linked_file_stays_a_link_with_its_mode(engine, home):
    (home / "dotfile.json").write_text("{}")
    (home / "dotfile.json").chmod(0o640)
    (link := furnish(home, "claude", other="") / "settings.json").symlink_to(home / "dotfile.json")
    plan_install("claude", engine).apply()
    assert link.is_symlink() and "capsule" in link.read_text() and link.stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize("host", OWN)
def test_uninstall_works_after_the_folder_was_deleted(engine, home, host):
    folder = furnish(home, host, other="")
    plan_install(host, engine).apply()
    shutil.rmtree(folder / "capsule")
    plan_uninstall(host, engine).apply()
    assert not any(b"launch.py" in data or b"capsule@" in data for data in contents(folder).values())


@pytest.mark.parametrize("host", OWN)
def test_doctor_proves_an_install_under_an_awkward_path(engine, tmp_path, need, host):
    need("bash")
    python = disposable_python(tmp_path)
    subprocess.run([python, "-m", "capsule_cli", "install", host, "--yes"], check=True, capture_output=True)
    checks = {check.name: check for check in check_hosts(engine, tmp_path)}
    route = checks["codex shell wrapper" if host == "codex" else "claude exit trap"]
    assert "the server expands the id" in route.detail and "starts and answers" in checks[f"{host} hooks"].detail
    assert [name for name, check in checks.items() if check.fix] == (["codex trust"] if host == "codex" else [])

    next(python.parents[1].glob("lib/*/site-packages/real.pth")).unlink()
    assert {f"{host} hooks", route.name} <= set(fixes(engine))


def test_doctor_names_what_is_missing_or_switched_off(engine, home):
    assert fixes(engine) == {}
    plan_install("claude", engine).apply()
    (home / ".claude/settings.json").write_text('{"disableAllHooks": true}')
    found = fixes(engine)
    assert "settings.json" in found["claude"] and "capsule install claude" in found["claude"]
    assert "--global-policy" in found["claude hooks"]


def test_doctor_goes_by_the_strongest_of_claudes_settings(engine, home, workspace):
    furnish(home, "claude", **{"settings.json": '{"disableAllHooks": true}'})
    furnish(workspace, "claude", **{"settings.json": '{"disableAllHooks": false}'})
    assert not list(check_hooks_allowed(engine, workspace)) and list(check_hooks_allowed(engine, home))


def test_a_windows_path_survives_each_hosts_shell(tmp_path, need):
    """A backslash is an ordinary letter in a POSIX name, so the line itself can be run here."""
    script = r"C:\Users\Test User's $x\tools\launch.py"
    argv = [sys.executable, "-c", "import sys; print(*sys.argv[1:], sep='|')", script]
    for host, shell, seen in (("claude", ["bash", "-c"], script.replace("\\", "/")), ("codex", ["pwsh", "-c"], script)):
        line = hook_command(host, argv, windows=True)
        done = subprocess.run([need(shell[0]), shell[1], line], capture_output=True, text=True, cwd=tmp_path)
        assert done.stdout == f"{seen}|hook|{host}\n"
