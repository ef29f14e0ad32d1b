"""`capsule install`, `capsule uninstall`, and what `doctor` says of them."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest

from capsule_core import Caller, Engine
from capsule_core.plugin import SettingsError
from capsule_plugins.hosts.checks import check_host
from capsule_plugins.hosts.claude import install as claude
from capsule_plugins.hosts.codex import install as codex
from capsule_plugins.kit.hosts import host_named, hosts_of
from capsule_plugins.kit.hosts.install import installer
from tests.plugins.hosts.driver import Shell
from tests.plugins.hosts.scenes import capsule_in, disposable_python

PATH_WITH_HOSTS = os.environ["PATH"]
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


def plan_install(name, engine, **choices):
    return installer.plan_install(host_named(name, engine), **choices)


def plan_uninstall(name, engine):
    return installer.plan_uninstall(host_named(name, engine))


def check_hosts(engine, cwd):
    return [check for host in hosts_of(engine) for check in check_host(host, cwd)]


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
    assert [path.name for path in home.rglob("*.md")] == ["SKILL.md"]
    assert capsule("uninstall", host, "--yes").returncode == 0
    assert contents(home / f".{host}") == {}


def test_only_reading_and_expanding_are_approved_and_variables_are_forwarded(engine, home):
    for host in OWN:
        plan_install(host, engine).apply()
    allowed = json.loads((home / ".claude/settings.json").read_text())["permissions"]
    server = tomllib.loads((home / ".codex/config.toml").read_text())["mcp_servers"]["capsule"]
    assert allowed == {"allow": ["mcp__plugin_capsule_capsule__capsule_read", "Bash(capsule expand:*)"]}
    assert server["tools"] == {"capsule_read": {"approval_mode": "approve"}}
    assert {"CAPSULE_STATE", "CAPSULE_UNIVERSAL_HARD_CAP", "CAPSULE_CACHE_GC", "https_proxy"} <= set(server["env_vars"])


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
    assert "not on this machine" in fixes(engine)[host]
    plan_uninstall(host, engine).apply()
    assert fixes(engine) == {}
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
    plan_install("claude", engine).apply()
    for folder, is_off in ((workspace, False), (home, True)):
        assert any("disableAllHooks" in check.detail for check in check_hosts(engine, folder)) == is_off


def test_doctor_fails_where_only_managed_hooks_may_run(engine, home, tmp_path, monkeypatch):
    monkeypatch.setattr("capsule_plugins.hosts.claude.config.MANAGED", tmp_path)
    (tmp_path / "managed-settings.d").mkdir()
    (tmp_path / "managed-settings.d/10-hooks.json").write_text('{"allowManagedHooksOnly": true}')
    plan_install("claude", engine).apply()
    report = engine.call("doctor")
    assert report.exit_code == 1 and "allowManagedHooksOnly" in report.text and "working" not in report.text


AWKWARD_NAME = "a $(touch MARK) `touch MARK` $HOME \\ \" ' ’ é * b"


def start_hook(hook, shell):
    argv = [hook["command"], *hook["args"]] if "args" in hook else [shell, "-c", hook["command"]]
    return subprocess.run(argv, capture_output=True, text=True, input="")


@pytest.mark.parametrize(("host", "shell"), [("claude", "sh"), ("codex", "sh"), ("codex", "zsh"), ("codex", "pwsh")])
def test_a_hook_keeps_its_path_as_text_and_does_not_block_once_its_script_is_gone(workspace, need, host, shell):
    script = workspace / f"{AWKWARD_NAME}.py"
    script.write_text("import sys; print(*sys.argv[1:])")
    argv = [sys.executable, str(script)]
    hook = codex.cold_hook(argv, windows=shell == "pwsh") if host == "codex" else claude.cold_hook(argv)
    assert ("args" in hook) == (host == "claude")
    assert start_hook(hook, need(shell)).stdout == f"hook {host}\n"
    script.unlink()
    assert start_hook(hook, need(shell)).returncode in (0, 1) and not list(workspace.iterdir())


@pytest.mark.parametrize("shell", ["bash", "zsh"])
@pytest.mark.parametrize("restores_snapshot", [False, True])
def test_the_path_of_the_start_up_file_stays_text(home, workspace, need, shell, restores_snapshot):
    folder, own = home / AWKWARD_NAME, home / 'my "own' / ".zshenv"
    own.parent.mkdir()
    own.write_text("MINE=kept")
    environ = {"CODEX_HOME": str(folder), "BASH_ENV": '~/my "own/.zshenv', "ZDOTDIR": str(own.parent)}
    plan_install("codex", Engine(folder / "state", environ=environ)).apply()
    variables = tomllib.loads((folder / "config.toml").read_text())["shell_environment_policy"]["set"]
    command = "echo $MINE; printenv PATH | cut -d: -f1; capsule --version"
    if restores_snapshot:
        command = f"__CODEX_SNAPSHOT_X=1; exec {shell} -c '{command}'"
    env, streams = os.environ | variables, {"capture_output": True, "stdin": subprocess.DEVNULL}
    done = subprocess.run([need(shell), "-c", command], env=env, text=True, **streams)
    assert (done.stdout.splitlines()[:2], done.stderr) == (["kept", f"{folder}/capsule/bin"], "")
    assert done.returncode == 0 and not list(workspace.iterdir())


@pytest.mark.parametrize("name", ["${HOME}", "a:b", "a\nb", os.fsdecode(b"\xff")])
def test_a_folder_that_the_settings_cannot_name_is_refused(home, name):
    with pytest.raises(SettingsError, match="Rename the folder"):
        plan_install("claude", Engine(environ={**os.environ, "CLAUDE_CONFIG_DIR": str(home / name)}))


def parsed(folder):
    readers = {".toml": tomllib.loads, ".json": json.loads, ".md": str}
    return {path.name: readers[path.suffix](path.read_text()) for path in folder.iterdir()}


def machine(home, **environ):
    return Engine(home / "state", environ={"HOME": str(home), **environ})


@pytest.fixture
def codex_gives_hashes(monkeypatch):
    """The real one is asked in the tests of the hosts. Like it, this gives each hook a hash of its own."""

    def hashes(groups):
        return {event: hashlib.sha256(json.dumps(group).encode()).hexdigest() for event, group in groups.items()}

    monkeypatch.setattr("capsule_plugins.hosts.codex.trust.hashes", hashes)


@pytest.mark.parametrize("host", OWN)
@pytest.mark.parametrize("synced", ["files", "files and record", "everything", "files over an install"])
@pytest.mark.parametrize("same_home", [False, True])
@pytest.mark.parametrize("installs", [False, True])
def test_files_from_another_machine_install_and_uninstall_cleanly(
    home, tmp_path, monkeypatch, codex_gives_hashes, host, synced, same_home, installs
):
    (laptop := home if same_home else tmp_path / "laptop").mkdir(exist_ok=True)
    users = parsed(furnish(laptop, host))
    with monkeypatch.context() as patch:
        patch.setattr(sys, "executable", "/laptop/python")
        plan_install(host, machine(laptop, ZDOTDIR="/laptop/zsh"), global_policy=True).apply()
    dotfiles = (laptop / f".{host}").rename(tmp_path / "dotfiles")

    here, folder = machine(home), furnish(home, host)
    plan_install(host, here, global_policy=True).apply()
    fresh = {path: data for path, data in contents(folder).items() if path.name != "install.json"}
    if synced != "files over an install":
        shutil.rmtree(folder / "capsule")
    left_out = {"everything": [], "files and record": ["launch.py", ".*", "bin", "hooks"]}.get(synced, ["capsule"])
    ignore = shutil.ignore_patterns(*left_out)
    shutil.copytree(dotfiles, folder, ignore=ignore, copy_function=shutil.copyfile, dirs_exist_ok=True)

    if installs:
        plan_install(host, here).apply()
        for path, data in fresh.items():
            read = {".toml": lambda data: tomllib.loads(data.decode()), ".json": json.loads}.get(path.suffix, bytes)
            assert data is None or read(path.read_bytes()) == read(data), path
        assert os.access(folder / "capsule/bin/capsule", os.X_OK) and plan_install(host, here).changes == []
    plan_uninstall(host, here).apply()
    assert parsed(folder) == users


def test_the_config_of_a_windows_machine_is_recognised_without_its_hooks(engine, home):
    config = r"""
        [mcp_servers.capsule]
        command = 'C:\Python\python.exe'
        args = ['-E', '-P', 'C:\Users\x\.codex\capsule\launch.py', 'mcp']
        [hooks.state]
        'C:\Users\x\.codex\hooks.json:stop:0:0' = { trusted_hash = 'the users' }
        'C:\Users\x\.codex\hooks.json:stop:1:0' = { trusted_hash = 'ours' }
        'C:\project\.codex\hooks.json:stop:0:0' = { trusted_hash = 'the projects' }
    """
    path = furnish(home, "codex", **{"config.toml": config}) / "config.toml"
    plan_uninstall("codex", engine).apply()
    left = tomllib.loads(path.read_text())
    assert list(left) == ["hooks"]
    assert [each["trusted_hash"] for each in left["hooks"]["state"].values()] == ["the users", "the projects"]


def test_what_only_looks_like_capsules_is_left_alone(engine, home):
    (home / "capsule/capsule_core").mkdir(parents=True)
    (home / "capsule/.zshenv").touch()
    clone = {"extraKnownMarketplaces": {"capsule": {"source": {"source": "directory", "path": f"{home}/capsule"}}}}
    furnish(home, "claude", **{"settings.json": json.dumps(clone)})
    furnish(home, "codex", **{"config.toml": f'shell_environment_policy.set.ZDOTDIR = "{home}/capsule"'})
    assert [plan_uninstall(host, engine).changes for host in OWN] == [[], []]


def test_the_users_hook_keeps_its_trust_when_an_install_moves_capsules_behind_it(engine, home, codex_gives_hashes):
    folder = furnish(home, "codex")
    plan_install("codex", engine).apply()
    hooks = json.loads((folder / "hooks.json").read_text())
    hooks["hooks"]["Stop"].append(OTHER_HOOK)
    (folder / "hooks.json").write_text(json.dumps(hooks))
    with (folder / "config.toml").open("a") as config:
        config.write(f'\n[hooks.state."{folder}/hooks.json:stop:1:0"]\ntrusted_hash = "theirs"\n')
    plan_install("codex", engine, hook_timeout=45).apply()
    plan_uninstall("codex", engine).apply()
    trust = {f"{folder}/hooks.json:stop:0:0": {"trusted_hash": "theirs"}}
    assert parsed(folder)["config.toml"]["hooks"]["state"] == trust


@pytest.mark.parametrize("host", OWN)
def test_one_install_upgrades_that_of_1_0_0_and_uninstall_still_restores_every_byte(
    engine, home, codex_gives_hashes, host
):
    """The archive has what 1.0.0 made of the files in `OWN`, with a mark for the home folder."""
    folder = furnish(home, host)
    before = contents(folder)
    plan_install(host, engine, global_policy=True).apply()
    fresh = contents(folder)
    shutil.rmtree(folder)
    with zipfile.ZipFile(Path(__file__).with_name("install-1.0.0.zip")) as written:
        for name in (name for name in written.namelist() if name.startswith(f".{host}/")):
            (home / name).parent.mkdir(parents=True, exist_ok=True)
            (home / name).write_bytes(written.read(name).replace(b"@HOME@", bytes(home)))
    record = json.loads((folder / "capsule/install.json").read_text())
    for name, edit in record["edits"].items():
        edit["digest"] = hashlib.sha256((folder / name).read_bytes()).hexdigest()
    (folder / "capsule/install.json").write_text(json.dumps(record))

    plan_install(host, engine).apply()
    assert contents(folder).keys() == fresh.keys() and plan_install(host, engine).changes == []
    assert not any(b"/opt/old" in data for data in contents(folder).values() if data)
    plan_uninstall(host, engine).apply()
    assert contents(folder) == before


@pytest.mark.host
@pytest.mark.parametrize(("name", "variable"), [("claude", "CLAUDE_CONFIG_DIR"), ("codex", "CODEX_HOME")])
def test_the_real_host_takes_a_synced_install_at_an_awkward_path(host_with, monkeypatch, name, variable):
    monkeypatch.setenv("PATH", PATH_WITH_HOSTS)
    options = ("--allowedTools", "Bash") if name == "claude" else ("-s", "workspace-write")
    laptop, here = host_with(name, folder="laptop"), host_with(name)
    laptop.install()
    laptop.play([Shell("true")], *options)
    # Codex itself runs a `$(...)` in the name of its folder, with or without Capsule.
    here.config = here.home / "a $HOME ' é"
    here.env[variable] = str(here.config)
    shutil.copytree(laptop.config, here.config, ignore=shutil.ignore_patterns("capsule", "tmp", "*.sqlite*"))
    shutil.rmtree(laptop.home)
    here.install()
    # Only the trap or the wrapper sees the end of so long a failure.
    [view] = here.play([Shell("seq -f 'step %g ok' 100000; ./noisy 3")], *options).outputs
    assert "error: boom" in view and here.capsule("expand", capsule_in(view), "--raw").stdout.count("\n") == 100_601
