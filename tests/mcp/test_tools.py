import json
import re
import threading

import pytest

from capsule_mcp.probe import check_server
from capsule_mcp.tools import Call, answer


@pytest.fixture
def ask(engine, workspace):
    return lambda tool="capsule", **arguments: answer(Call(tool, arguments, {}, ""), engine, threading.Event())


def test_a_payload_is_taken_in_the_forms_that_models_write(ask, engine):
    capsule_id = engine.store.put(b"kept")
    for arguments in (
        {"action": "expand", "payload": json.dumps({"capsule_id": capsule_id})},
        {"action": "expand", "payload": capsule_id},
        {"action": "Expand", "capsule_id": capsule_id},
        {"action": f"expand {capsule_id}", "payload": {}},
    ):
        assert ask("capsule_read", **arguments) == ("1\tkept", False)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({}, "action must be"),
        ({"action": 7}, "action must be"),
        ({"action": "rnu"}, "no action 'rnu'"),
        ({"action": "run", "payload": {"comand": "ls"}}, "did you mean command?"),
        ({"action": "run", "payload": "{"}, "not valid JSON"),
        ({"action": "run", "payload": '```json\n{"command": "ls"}\n```'}, "other text before its JSON"),
        ({"action": "run", "payload": [1]}, "expected"),
        ({"action": "run", "payload": {"command": "ls"}, "cwd": "."}, "inside payload"),
    ],
)
def test_an_error_names_the_cause_and_gives_a_call_that_works(ask, arguments, cause):
    text, is_error = ask(**arguments)
    assert is_error and cause in text
    suggested, _ = json.JSONDecoder().raw_decode(re.search("A call that works: (.*)", text)[1])
    assert not ask(**suggested).is_error


def test_a_shell_line_may_hold_json_of_its_own(ask):
    assert ask(action="run", payload="""echo '{"a": 1}'""") == ('{"a": 1}\n[exit 0]', False)


@pytest.mark.parametrize("settings", [b"[mcp]\nexecute = false", b"[mcp]\nexecute = flase"])
def test_one_setting_turns_off_execution_even_when_mistyped(ask, engine, workspace, settings):
    engine.state.write("settings.toml", settings)
    text, is_error = ask(action="run", payload={"command": "touch made"})
    assert is_error and "settings" in text and not (workspace / "made").exists()
    assert not ask(action="discover").is_error


def test_a_variable_turns_off_execution_too(ask, workspace, monkeypatch):
    monkeypatch.setenv("CAPSULE_MCP_EXECUTE", "0")
    assert ask(action="run", payload={"command": "touch made"}).is_error and not (workspace / "made").exists()


def test_call_prints_the_tool_s_text_and_exits_1_only_on_an_error(capsule):
    failed = capsule("call", "run", "-", input='\ufeff{"command": "exit 3"}\r\n')
    assert (failed.returncode, failed.stdout) == (0, "[exit 3]\n")
    wrong = capsule("call", '{"action":"expand","payload":{"capsule_id":"cap_0123456789abcdef"}}')
    assert wrong.returncode == 1 and "not in the store" in wrong.stdout


def test_doctor_s_check_passes_and_leaves_nothing_behind(engine):
    check = check_server(engine)
    assert not check.fix and "expands an id" in check.detail
    assert engine.store.usage().entries == 0


def test_doctor_sees_a_server_that_cannot_start(engine, tmp_path, monkeypatch):
    (tmp_path / "mcp.py").write_text("raise ImportError")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    check = check_server(engine)
    assert "does not start" in check.detail and "capsule mcp" in check.fix
