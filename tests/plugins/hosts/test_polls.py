"""Codex's polls: the setting that saves the `wait` after one, and the hook that holds one."""

import json
import re
import threading
import time
import tomllib

import pytest

from capsule_plugins.hosts.codex import waiting
from tests.plugins.hosts import log_rows as rows
from tests.plugins.hosts.driver import DIRECT_MODEL, Cell, Shell, Tool, Until

EVENT = {"kind": "sampling", "status": "completed", "session_id": "thread-1"}
RUNNING = rows.codex("world_state", state={"command_sessions": {"sessions": {"7": {"status": "Running"}}}})
ENDED = rows.codex("event_msg", type="item_completed", item={"type": "CommandExecution", "process_id": "7"})
POLL = rows.codex_item("function_call", name="write_stdin", call_id="p", arguments='{"session_id":7,"chars":""}')
LONG = 600


@pytest.mark.parametrize(
    ("name", "source", "polled"),
    [
        ("write_stdin", '{"session_id": 7}', {"7"}),
        ("write_stdin", '{"session_id": 7, "chars": "y\\n"}', set()),
        ("exec", "text(await tools.write_stdin({session_id: 7, chars: ''}))", {"7"}),
        ("exec", "text(await tools.write_stdin({session_id: 7, chars}))", set()),
        ("exec", "await tools.write_stdin({session_id: 7}); await tools.exec_command({cmd: 'ls'})", set()),
    ],
)
def test_only_a_call_that_does_nothing_but_poll_counts(name, source, polled):
    assert waiting.polled_by(name, source) == polled


@pytest.mark.parametrize(
    ("log", "is_held"),
    [
        ([RUNNING, POLL], True),
        ([POLL], False),
        ([RUNNING, ENDED, POLL], False),
        ([RUNNING, rows.codex("world_state", full=True, state={}), POLL], False),
        ([RUNNING, POLL, rows.codex_item("function_call_output", call_id="p", output="")], False),
        ([RUNNING, POLL, rows.codex_item("function_call", name="exec_command", call_id="q", arguments="{}")], False),
    ],
)
def test_a_turn_is_held_only_while_all_its_calls_poll_what_is_running(tmp_path, monkeypatch, log, is_held):
    path, naps = rows.append(tmp_path / "log", *log), []
    monkeypatch.setattr(time, "sleep", lambda _: naps.append(rows.append(path, ENDED)))
    waiting.hold({**EVENT, "transcript_path": str(path)}, tmp_path, LONG)
    assert len(naps) == is_held


def test_a_message_typed_in_this_conversation_ends_the_hold(tmp_path, monkeypatch):
    path, typists = rows.append(tmp_path / "log", RUNNING, POLL), ["thread-1", "thread-2"]
    history = rows.append(tmp_path / "history.jsonl", {"session_id": "thread-1", "text": "earlier"})
    monkeypatch.setattr(time, "sleep", lambda _: rows.append(history, {"session_id": typists.pop()}))
    waiting.hold({**EVENT, "transcript_path": str(path)}, tmp_path, LONG)
    assert not typists


@pytest.mark.host
@pytest.mark.parametrize(
    ("own", "after"),
    [
        ("", {"default_exec_yield_time_ms": 310_000}),
        ("[features.code_mode]\ndefault_exec_yield_time_ms = 5000\n", {"default_exec_yield_time_ms": 5000}),
        ("[features]\ncode_mode = true\n", True),
    ],
)
def test_cells_outlast_a_poll_unless_the_user_has_chosen(host_with, own, after):
    host = host_with("codex")
    (config := host.config / "config.toml").write_text(own)
    host.install("--wait")
    assert tomllib.loads(config.read_text())["features"]["code_mode"] == after
    host.install("--no-wait")
    assert "PostModelRequest" not in (host.config / "hooks.json").read_text()
    host.capsule("uninstall", "codex", "--yes")
    assert config.read_text() == own


@pytest.mark.host
def test_the_model_is_told_the_longer_yield_and_a_slow_command_still_arrives_short(host_with):
    host = host_with("codex")
    host.install()
    run = host.play([Shell("sleep 2; ./noisy 1")], "-s", "workspace-write")
    assert "Defaults to 310000 ms" in run.sent
    assert "capsule expand" in run.outputs[0] and "error: boom" in run.outputs[0]


@pytest.mark.host
@pytest.mark.parametrize("model", [None, DIRECT_MODEL])
def test_with_the_hook_a_held_poll_and_one_more_bring_the_end_of_a_command(host_with, model):
    host = host_with("codex", model=model)
    host.install("--wait")

    def poll(results):
        arguments = {"session_id": int(re.search(r'(?:session ID |session_id":)(\d+)', results[0].text)[1])}
        # The command outlasts two empty polls, which Codex ends after five seconds each.
        if len(results) == 1:
            threading.Timer(11, (host.project / "go").touch).start()
        cell = Cell(f"text(await tools.write_stdin({json.dumps(arguments)}))")
        return Tool("write_stdin", arguments) if model else cell

    job = Shell("until [ -e go ]; do sleep 0.1; done; ./noisy 3", {"yield_time_ms": 250})
    run = host.play([job, Until(lambda text: "error: boom" in text, poll)], "-s", "workspace-write")
    assert len(run.outputs) <= 3 and re.search(r'exited with code 3|"exit_code":3', run.outputs[-1])
    assert ("capsule expand" in run.outputs[-1]) == bool(model)
