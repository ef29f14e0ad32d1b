import time

import pytest

from capsule_plugins.advisor import database, ledger_writer
from tests.plugins.advisor.scripted_conversation import ScriptedConversation


@pytest.fixture
def chat(engine, workspace, monkeypatch):
    """A conversation in which no error may be swallowed, and no hook gives up for lack of time."""
    monkeypatch.setattr(database, "_WAIT_MS", 600_000)
    monkeypatch.setattr(ledger_writer, "_SCAN_SECONDS", 600)
    yield ScriptedConversation(engine, workspace)
    errors = engine.state.path / "errors.log"
    assert not errors.exists(), errors.read_text()


@pytest.fixture
def strict(monkeypatch):
    monkeypatch.setenv("CAPSULE_ADVISOR_STRICT", "1")


@pytest.fixture
def tight(chat, strict, monkeypatch):
    """A strict conversation whose task has four reads."""
    monkeypatch.setenv("CAPSULE_TOOL_CALL_BUDGET", "4")
    chat.prompt()
    return chat


@pytest.fixture
def wait(monkeypatch):
    """Move the clock on by some seconds, and stop it there."""

    def skip(seconds):
        then = time.time() + seconds
        monkeypatch.setattr(time, "time", lambda: then)

    return skip
