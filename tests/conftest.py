import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import hypothesis
import pytest
from hypothesis.internal.conjecture import providers

from capsule_core import Engine

# Shrinking a failure can take minutes, and the seed reproduces it anyway.
PHASES = [hypothesis.Phase.explicit, hypothesis.Phase.generate]
hypothesis.settings.register_profile(
    "quick", max_examples=60, derandomize=True, deadline=None, database=None, phases=PHASES
)
hypothesis.settings.load_profile("quick")
# Hypothesis also draws the literals of whichever modules are loaded, so a test's examples would depend on the
# tests that ran before it. It has no setting for that.
providers.is_local_module_file = lambda path: False

EVERY_TOOL_IS_REQUIRED = os.environ.get("CAPSULE_TEST_REQUIRE_TOOLS") == "1"
SCRIPTS = Path(sys.executable).parent


@pytest.fixture(autouse=True, scope="session")
def signals_as_at_a_terminal():
    """A run in the background or under `nohup` ignores these, and so would the children that tests send them to."""
    for name in ("SIGINT", "SIGQUIT", "SIGHUP"):
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) == signal.SIG_IGN:
            signal.signal(getattr(signal, name), lambda *_: None)


@pytest.fixture(autouse=True)
def private_world(tmp_path_factory, monkeypatch):
    """Keep every test away from the real home folder, settings and coding agent."""
    root = tmp_path_factory.mktemp("world")
    for name in list(os.environ):
        if name.startswith(("CAPSULE_", "CLAUDE", "CODEX", "ANTHROPIC", "OPENAI", "XDG_")):
            monkeypatch.delenv(name)
    for name in ("BASH_ENV", "PYTEST_ADDOPTS", "ZDOTDIR"):
        monkeypatch.delenv(name, raising=False)
    for name, folder in (("HOME", "home"), ("TMPDIR", "tmp")):
        (root / folder).mkdir()
        monkeypatch.setenv(name, str(root / folder))
    monkeypatch.setenv("USERPROFILE", str(root / "home"))
    monkeypatch.setenv("CAPSULE_STATE", str(root / "state"))
    monkeypatch.setenv("PATH", f"{SCRIPTS}{os.pathsep}{os.environ['PATH']}")
    return root


@pytest.fixture
def engine(private_world):
    """An engine with all installed plugins, on the state folder that `capsule` uses too."""
    return Engine(private_world / "state")


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    """An empty project folder, which is also the current folder."""
    folder = tmp_path / "workspace"
    folder.mkdir()
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def capsule():
    """Run the real command. Its streams are text unless `text=False` is passed."""

    def run(*args, text=True, **options):
        if "input" not in options:
            options.setdefault("stdin", subprocess.DEVNULL)
        command = [SCRIPTS / "capsule", *map(str, args)]
        return subprocess.run(command, capture_output=True, text=text, timeout=120, check=False, **options)

    return run


@pytest.fixture(scope="session")
def need():
    """Give the path of an outside program or file. Without it the test is skipped, but in CI it fails."""

    def find(name):
        if found := shutil.which(name) or (Path(name).is_absolute() and Path(name).exists() and name):
            return found
        if EVERY_TOOL_IS_REQUIRED:
            pytest.fail(f"{name} is not installed")
        pytest.skip(f"{name} is not installed")

    return find
