import time

import pytest

from capsule_plugins.advisor import compaction, records
from tests.plugins.advisor.talk import Talk


@pytest.fixture
def talk(engine, workspace, monkeypatch):
    """A conversation in which no error may be swallowed, and no hook gives up for lack of time."""
    monkeypatch.setattr(records, "_WAIT_MS", 600_000)
    monkeypatch.setattr(compaction, "_SWEEP_SECONDS", 600)
    yield Talk(engine, workspace)
    errors = engine.state.path / "errors.log"
    assert not errors.exists(), errors.read_text()


@pytest.fixture
def tight(talk, monkeypatch):
    """A conversation whose task has four reads."""
    monkeypatch.setenv("CAPSULE_TOOL_CALL_BUDGET", "4")
    talk.prompt()
    return talk


@pytest.fixture
def wait(monkeypatch):
    """Move the clock on by some seconds, and stop it there."""

    def skip(seconds):
        then = time.time() + seconds
        monkeypatch.setattr(time, "time", lambda: then)

    return skip
