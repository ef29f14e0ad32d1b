import pytest

from capsule_core import Caller, Effect, PayloadError, Reader, recovery_id
from tests.cli.support import PAD, PRINT_PAD, timed_out_once_begun


@pytest.mark.parametrize(
    ("payload", "text"),
    [
        ({"command": "echo", "args": ["$HOME", "a|b"]}, "$HOME a|b\n[exit 0]"),
        ({"command": "printf a | tr a b"}, "b\n[exit 0]"),
        ({"command": "exit 3"}, "[exit 3]"),
        ({"command": "no-such-program"}, "no-such-program: command not found\n[exit 127]"),
        ({"command": "kill $$"}, "[exit 143]"),
        ({"command": "cat"}, "[exit 0]"),
    ],
)
def test_a_result_states_the_status_on_pass_through_too(engine, workspace, payload, text):
    assert engine.call("run", payload).text == text


@pytest.mark.parametrize("status", [0, 3])
def test_a_view_states_the_status_once_and_its_id_gives_the_original(engine, workspace, status):
    result = engine.call("run", {"command": f"{PRINT_PAD}; exit {status}", "max_chars": 500})
    assert result.text.count(f"exit {status}") == 1 and len(result.text) < 520
    assert (result.exit_code, result.data["route"]) == (status, "compressed")
    assert engine.expand(recovery_id(result.text)) == PAD.encode()


def test_a_time_out_shows_the_output_so_far_and_the_way_out(engine, workspace):
    line = "echo begun; touch begun; sleep 600"
    result = timed_out_once_begun(lambda ms: engine.call("run", {"command": line, "timeout_ms": ms}))
    assert result.text == "begun\n[exit 124; timed out, output is partial; raise timeout_ms]"


def test_endless_output_is_stopped_at_the_size_that_was_asked_for(engine, workspace):
    result = engine.call("run", {"command": "yes", "max_output_bytes": 1_000})
    assert "raise max_output_bytes" in result.text and result.data["original_bytes"] < 3 * 2**20


def test_cwd_is_relative_to_the_caller_s_workspace(engine, tmp_path, monkeypatch):
    monkeypatch.setenv("PWD", "/")
    (tmp_path / "sub").mkdir()
    result = engine.call("run", {"command": "printenv", "args": ["PWD"], "cwd": "sub"}, caller=Caller(cwd=tmp_path))
    assert result.data["output"] == f"{tmp_path / 'sub'}\n"


@pytest.mark.parametrize("fields", [{"profile": "RAW"}, {"passthrough_chars": 10_000}])
def test_output_can_be_asked_for_as_it_is(engine, workspace, fields):
    assert engine.call("run", {"command": PRINT_PAD, "max_chars": 500, **fields}).text == f"{PAD}[exit 0]"


def test_force_refresh_repeats_what_the_reader_has(engine, workspace):
    (workspace / "a.py").write_text("".join(f"value_{n} = compute({n * n})\n" for n in range(99)))
    caller, payload = Caller(reader=Reader("one")), {"command": "cat a.py"}
    first, second = (engine.call("run", payload, caller=caller).text for _ in range(2))
    assert "value_50" in first and "value_50" not in second
    assert "value_50" in engine.call("run", {**payload, "force_refresh": True}, caller=caller).text


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"cwd": "missing"}, "is not a folder"),
        ({"profile": "pytset"}, "no profile 'pytset'"),
        ({"timeout_ms": 1}, "timeout_ms must be at least 100"),
        ({"args": ["a\0"]}, "NUL"),
        ({"command": " "}, "command is empty"),
    ],
)
def test_a_bad_call_runs_nothing(engine, workspace, fields, cause):
    with pytest.raises(PayloadError, match=cause):
        engine.call("run", {"command": "touch made", **fields})
    assert not (workspace / "made").exists()


def test_pipe_only_reads_and_keeps_its_content(engine, workspace):
    payload = {"content": PAD, "command": "make", "exit_code": 2, "max_chars": 400}
    result = engine.call("pipe", payload, caller=Caller(allowed=Effect.READ))
    assert "[exit 2; capsule expand" in result.text and result.exit_code == 0
    assert engine.expand(result.capsule_id) == PAD.encode()
