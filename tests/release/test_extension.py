"""The plugin tutorial, with its package really built and installed."""

import shutil
import subprocess
import sys

import pytest

from capsule_core import Engine, Profile, hookimpl
from capsule_core.testing import isolated_engine
from tests.cli.support import PAD, install_plugin
from tests.plugins.hosts.scenes import disposable_python
from tests.release.pages import ROOT, blocks, exchanges, shell

EXAMPLE = ROOT / "examples/capsule-terraform"


HOST_EXAMPLE = ROOT / "examples/capsule-tinyagent"


def build(example, folder):
    source = shutil.copytree(example, folder / "source")
    offline = ["--no-index", "--no-deps", "--no-build-isolation", "--no-cache-dir", "--disable-pip-version-check"]
    subprocess.run([sys.executable, "-m", "pip", "install", *offline, "--target", folder / "site", source], check=True)
    return folder / "site"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    return build(EXAMPLE, tmp_path_factory.mktemp("tutorial"))


@pytest.fixture
def installed(site, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(site))
    monkeypatch.chdir(site.with_name("source"))


def test_the_tutorials_commands_print_what_it_shows(installed):
    (session,) = map(exchanges, blocks("docs/plugins.md", "console"))
    assert [(command, shell(command).stdout) for command, _ in session] == session


def test_the_filter_and_the_action_arrive_by_entry_point(installed, capsule):
    output = "".join(f"- Finding example/provider{n} versions...\n" for n in range(30))
    assert "omitted: provider downloads" in capsule("pipe", "--command", "terraform init", input=output).stdout
    assert "The plan's id." in capsule("call", "--read-only", "discover", "changes").stdout


def test_the_examples_own_tests_pass(installed):
    assert "4 passed" in shell("PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 python -m pytest -q").stdout


@pytest.mark.parametrize("page", ["docs/plugins.md", "docs/extending/rules.md"])
def test_the_tutorial_quotes_the_package(page):
    files = "".join(path.read_text() for pattern in ("*.py", "*.toml") for path in EXAMPLE.rglob(pattern))
    quotes = blocks(page, "python") + blocks(page, "toml")
    assert quotes and [quote for quote in quotes if quote not in files] == []


def test_an_outside_host_installs_shortens_and_uninstalls(tmp_path, monkeypatch):
    # The installed hook ignores PYTHONPATH, so the package needs an environment of its own.
    python = disposable_python(tmp_path)
    (next(python.parent.parent.glob("lib/*/site-packages")) / "host.pth").write_text(str(build(HOST_EXAMPLE, tmp_path)))
    monkeypatch.chdir(tmp_path / "source")

    def run(*args):
        done = subprocess.run([python, *args], capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    job = "seq -f 'step %g ok' 500; echo 'error: disk full'; exit 1"
    run("-m", "capsule_cli", "install", "tinyagent", "--yes")
    assert "ok   tinyagent: installed in" in run("-m", "capsule_cli", "doctor")
    view = run("tinyagent.py", job)
    assert "error: disk full\n[exit 1; capsule expand cap_" in view and "step 250 ok" not in view
    run("-m", "capsule_cli", "uninstall", "tinyagent", "--yes")
    assert "step 250 ok" in run("tinyagent.py", job)
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    assert "5 passed" in run("-m", "pytest", "-q")


def test_the_guide_to_hosts_quotes_the_package():
    files = "".join(path.read_text() for pattern in ("*.py", "*.toml") for path in HOST_EXAMPLE.rglob(pattern))
    quotes = blocks("docs/extending/hosts.md", "python") + blocks("docs/extending/hosts.md", "toml")
    assert quotes and [quote for quote in quotes if quote not in files] == []


def test_the_guide_names_every_hook(engine):
    guide = (ROOT / "docs/plugins.md").read_text()
    assert [hook for hook in vars(engine.plugins.hook) if f"`{hook}`" not in guide] == []


def test_an_isolated_engine_does_not_let_a_plugins_error_pass():
    class Broken:
        @hookimpl
        def capsule_profiles(self):
            return [Profile("broken", lambda capture: 1 / 0)]

    with pytest.raises(AssertionError, match="ZeroDivisionError at release/"), isolated_engine(Broken()) as engine:
        engine.reduce(PAD)


@pytest.mark.parametrize("name", ["profiles", "core"])
def test_a_package_that_takes_a_built_in_name_does_not_displace_it(name, tmp_path, monkeypatch):
    install_plugin(tmp_path / "site", monkeypatch, "")
    (tmp_path / "site/extra-1.dist-info/entry_points.txt").write_text(f"[capsule]\n{name} = string\n")
    monkeypatch.syspath_prepend(tmp_path / "site")
    assert Engine().reduce(PAD, command="job").shortened
