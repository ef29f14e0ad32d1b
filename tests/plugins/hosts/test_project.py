"""`capsule install HOST --project`: the files that it writes, and the real hosts on them."""

import json
import os
import shutil
import subprocess

import pytest

from tests.plugins.hosts.agents import AGENTS
from tests.plugins.hosts.driver import DIRECT_MODEL, SCRIPTS, Shell
from tests.plugins.hosts.scenes import expansion_as_printed, write_noisy

FILES = {"claude": ".claude/settings.json", "codex": ".codex/hooks.json", "copilot": ".github/hooks/capsule.json"}
NOTE = "Releases are cut from main"


@pytest.fixture
def repository(workspace):
    subprocess.run(["git", "init", "-q"], check=True)
    (workspace / "src").mkdir()
    return workspace


@pytest.mark.parametrize("name", FILES)
def test_the_file_names_no_machine_and_goes_without_a_trace(capsule, repository, private_world, name):
    done = capsule("install", name, "--project", "--yes", cwd=repository / "src")
    text = (repository / FILES[name]).read_text()
    assert done.returncode == 0 and not any(str(each) in text for each in (repository, private_world, SCRIPTS))
    assert "already" in capsule("install", name, "--project", "--yes").stdout
    assert not list((private_world / "home").iterdir())
    capsule("uninstall", name, "--project", "--yes")
    assert not (repository / FILES[name]).exists()


def test_the_teams_own_entries_stay(capsule, repository):
    own = {"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "make"}]}]}, "permissions": {"deny": ["Edit"]}}
    file, before = repository / FILES["claude"], (json.dumps(own, indent=4) + "\n").replace("\n", "\r\n").encode()
    file.parent.mkdir()
    file.write_bytes(before)
    capsule("install", "claude", "--project", "--yes")
    theirs, ours = json.loads(file.read_text())["hooks"]["Stop"]
    assert [theirs] == own["hooks"]["Stop"] and "set up for this repository" in capsule("doctor").stdout
    # Where there is no Capsule, the line takes its input and says nothing.
    line = [shutil.which("sh"), "-c", ours["hooks"][0]["command"]]
    env = {"PATH": os.defpath, "HOME": str(repository), "CLAUDE_CODE_ENTRYPOINT": "cli"}
    done = subprocess.run(line, input=b"x" * 200_000, env=env, capture_output=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")
    capsule("uninstall", "claude", "--project", "--yes")
    assert file.read_bytes() == before


def test_a_refusal_names_the_way_out(capsule, repository, tmp_path):
    assert "`capsule install pi`" in capsule("install", "pi", "--project", "--yes").stderr
    assert "no git repository" in capsule("install", "codex", "--project", "--yes", cwd=tmp_path).stderr
    (repository / ".codex").symlink_to(tmp_path)
    assert "link out of the repository" in capsule("install", "codex", "--project", "--yes").stderr
    assert not (tmp_path / "hooks.json").exists()


@pytest.mark.host
@pytest.mark.parametrize("name", FILES)
def test_colleagues_without_capsule_with_it_and_with_an_install_of_their_own(host_with, need, tmp_path, name):
    if name == "copilot":
        need(name)
        host, options = AGENTS[name](tmp_path, env={"COPILOT_ALLOW_ALL": "true"}), ["--allow-all-tools"]
        write_noisy(host.project)
    elif name == "codex":
        host, options = (
            host_with(name, model=DIRECT_MODEL),
            ["-s", "workspace-write", "--dangerously-bypass-hook-trust"],
        )
        (host.config / "config.toml").write_text(f'[projects."{host.project}"]\ntrust_level = "trusted"\n')
    else:
        host, options = host_with(name), ["--allowedTools", "Bash(./noisy:*)"]
        (host.home / ".claude.json").write_text(
            json.dumps({"projects": {str(host.project): {"hasTrustDialogAccepted": True}}})
        )
    host.run("git", "init", "-q")
    assert host.capsule("install", name, "--project", "--yes").returncode == 0
    host.capsule("remember", NOTE)

    run = host.play([Shell("./noisy 0")], *options)
    assert "step 300 ok" in run.outputs[0] and NOTE not in run.sent
    assert "capsule: " not in run.sent + run.process.stdout + run.process.stderr and "Failed" not in run.process.stderr

    (host.tmp / "bin").mkdir()
    (host.tmp / "bin/capsule").symlink_to(SCRIPTS / "capsule")
    host.env["PATH"] = f"{host.tmp / 'bin'}{os.pathsep}{host.env['PATH']}"
    (host.home / ".profile").write_text(f"PATH='{host.env['PATH']}'")
    run = host.play([Shell("./noisy 3"), expansion_as_printed(0)], *options)
    assert "step 300 ok" not in run.outputs[0] and "error: boom" in run.outputs[0] and "step 30 ok" in run.outputs[1]
    assert run.sent.count(NOTE) == 1

    host.install()
    run = host.play([Shell("./noisy 0")], *options)
    assert run.sent.count(NOTE) == 1 and run.outputs[0].count("capsule expand") == 1
    assert "error: boom" in run.outputs[0]
