import time

import pytest

from tests.plugins.advisor.talk import Talk


@pytest.fixture
def talk(engine, workspace):
    """A conversation in which no error may be swallowed."""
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
    """Move the clock on by some seconds."""

    def skip(seconds):
        clock = time.time
        monkeypatch.setattr(time, "time", lambda: clock() + seconds)

    return skip
